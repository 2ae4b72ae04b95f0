//! Where the guests of a run come from.
//!
//! | Run in | The system's guests | Other guests |
//! |---|---|---|
//! | Skerry's checkout | built there | built there |
//! | a stand-alone project | the command's [`Bundle`] | built there, against the bundle's libos |
//! | any other folder | the bundle | none, so cargo is not needed |
//!
//! It is a crate of its own because the command's build script uses it to make the bundle.

mod binary;
mod build;
mod bundle;
mod metadata;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result};

pub use self::binary::{Binary, GuestManifest, Role};
pub use self::build::{Guests, Profile};
pub use self::bundle::{Bundle, SDK_FOLDER};
use self::metadata::{Metadata, Package};

/// The table that marks the root manifest of the checkout or of a project.
const MARKER: &str = "workspace.metadata.skerry";

static ORIGIN: OnceLock<Origin> = OnceLock::new();

/// Where this program's own copy of Skerry is.
#[derive(Clone, Copy)]
pub enum Origin {
    /// In the checkout that has this folder, wherever the program is run.
    Checkout(&'static str),
    /// In these bytes, an encoded [`Bundle`]. A debug build may have none.
    Bundle(&'static [u8]),
}

impl Origin {
    /// Call this first thing in `main`.
    pub fn declare(self) {
        ORIGIN.get_or_init(|| self);
    }
}

/// A folder, and the guests that a system in it can use.
pub struct Workspace {
    root: PathBuf,
    target_dir: PathBuf,
    profile: Profile,
    packages: Vec<Package>,
    binaries: Vec<Binary>,
    /// Where the system's guests come from, unless this is the checkout.
    bundle: Option<Bundle<'static>>,
}

impl Workspace {
    /// The checkout or project that the program runs in, or else the current folder.
    pub fn find() -> Result<Self> {
        let mut workspace = match Self::find_root()? {
            (root, Some(manifest)) => {
                if manifest.contains(SDK_FOLDER) {
                    Bundle::own()?.write_sdk(&root)?;
                }
                Self::read(&root)?
            }
            (folder, None) => Self::empty(folder),
        };
        if !workspace.binaries.iter().any(|binary| binary.role() == Role::Fabric) {
            workspace.add_prebuilt(Bundle::own()?)?;
        }
        Ok(workspace)
    }

    /// The root that [`find`](Self::find) would give, found without cargo.
    pub fn locate() -> Result<PathBuf> {
        Ok(Self::find_root()?.0)
    }

    /// With the text of its manifest, if it is the checkout or a project.
    fn find_root() -> Result<(PathBuf, Option<String>)> {
        let start = match ORIGIN.get() {
            Some(Origin::Checkout(folder)) => folder.into(),
            _ => env::current_dir().context("cannot find the current folder")?,
        };
        let marked = start.ancestors().find_map(|folder| {
            let manifest = fs::read_to_string(folder.join("Cargo.toml")).ok()?;
            manifest.contains(MARKER).then(|| (folder.to_owned(), Some(manifest)))
        });
        Ok(marked.unwrap_or((start, None)))
    }

    /// The Cargo workspace that has `folder`, with its own guests only.
    pub fn read(folder: &Path) -> Result<Self> {
        let Metadata { workspace_root, target_directory, packages } = Metadata::read(folder)?;
        let binaries = packages.iter().map(Package::binaries).collect::<Result<Vec<_>>>()?;
        let binaries = binaries.into_iter().flatten().collect();
        let mut workspace = Self { packages, binaries, ..Self::empty(workspace_root) };
        workspace.set_target_dir(&target_directory);
        Ok(workspace)
    }

    fn empty(root: PathBuf) -> Self {
        let (packages, binaries, bundle) = Default::default();
        let target_dir = root.join("target");
        Self { root, target_dir, profile: Profile::Guest, packages, binaries, bundle }
    }

    /// Changes where its guests are built. A relative path starts at its root.
    pub fn set_target_dir(&mut self, folder: &Path) {
        self.target_dir = self.root.join(folder);
        self.set_profile(self.profile);
    }

    /// Changes how its guests are built.
    pub fn set_profile(&mut self, profile: Profile) {
        self.profile = profile;
        for binary in self.binaries.iter_mut().filter(|binary| binary.package.is_some()) {
            binary.file = profile.of(binary.role()).folder(&self.target_dir).join(&binary.name);
        }
    }

    /// A project's program takes the place of a prebuilt one with the same name.
    fn add_prebuilt(&mut self, bundle: Bundle<'static>) -> Result<()> {
        let mut prebuilt = bundle.unpack_guests()?;
        let is_free = |name: &str| !self.binaries.iter().flat_map(Binary::names).any(|n| n == name);
        prebuilt.retain(|binary| is_free(&binary.name));
        prebuilt.iter_mut().for_each(|it| it.manifest.aliases.retain(|alias| is_free(alias)));
        self.binaries.extend(prebuilt);
        self.bundle = Some(bundle);
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn target_dir(&self) -> &Path {
        &self.target_dir
    }

    /// `None` in the checkout.
    pub fn bundle(&self) -> Option<&Bundle<'static>> {
        self.bundle.as_ref()
    }

    /// Whether it is the checkout or a project, and not just a folder.
    pub fn has_packages(&self) -> bool {
        !self.packages.is_empty()
    }

    /// The name and the folder of each package, guest or not.
    pub fn packages(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.packages.iter().map(|package| (&*package.name, package.folder()))
    }

    /// The folders that the paths in its guests' debug information start with.
    pub fn source_roots(&self) -> Vec<PathBuf> {
        let bundled = self.bundle.iter().map(|bundle| bundle.source_root.into());
        bundled.chain([self.root.join(SDK_FOLDER), self.root.clone()]).collect()
    }

    /// A cargo command at the workspace's root.
    pub fn cargo(&self) -> Command {
        cargo_in(&self.root)
    }

    /// Every guest, optional or not.
    pub fn binaries(&self) -> &[Binary] {
        &self.binaries
    }

    /// The programs that can be in /bin.
    pub fn programs(&self) -> impl Iterator<Item = &Binary> + Clone {
        self.binaries.iter().filter(|binary| binary.role() == Role::Program)
    }

    /// The guests that go into a [`Bundle`].
    pub fn bundled_guests(&self) -> Guests<'_> {
        let chosen = |binary: &&Binary| !binary.manifest.optional || binary.manifest.bundled;
        Guests { workspace: self, binaries: self.binaries.iter().filter(chosen).collect() }
    }

    /// Every guest that is not optional, and the optional ones whose name is `wanted`.
    pub fn guests(&self, wanted: impl Fn(&str) -> bool) -> Guests<'_> {
        let chosen = |binary: &&Binary| !binary.manifest.optional || binary.names().any(&wanted);
        Guests { workspace: self, binaries: self.binaries.iter().filter(chosen).collect() }
    }
}

fn cargo_in(folder: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(folder).stdin(Stdio::null());
    // Cargo sets both for a build script, and a guest's dependency is rebuilt when RUSTC changes.
    if env::var_os("CARGO_CFG_TARGET_OS").is_some() {
        command.env_remove("RUSTC");
    }
    command
}
