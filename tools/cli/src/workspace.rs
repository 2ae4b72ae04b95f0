//! Finds the guest packages of the Cargo workspace and builds them for bare metal.
//!
//! A guest package says so in its manifest, under `[package.metadata.skerry]`. Guests build for
//! the stock Linux target, with flags that keep Linux out of them.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use skerry_abi::layout;

const TARGET: &str = "x86_64-unknown-linux-gnu";
const PROFILE: &str = "guest";

/// The workspace that this launcher was built from.
pub struct Workspace {
    root: PathBuf,
    target_dir: PathBuf,
    binaries: Vec<Binary>,
}

/// One binary of a guest package.
pub(crate) struct Binary {
    pub name: String,
    /// Where the build leaves it.
    pub file: PathBuf,
    pub manifest: GuestManifest,
    package: String,
}

/// A package's `[package.metadata.skerry]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GuestManifest {
    guest: Role,
    /// More names in /bin for a multi-call binary.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Left out unless it is asked for.
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Fabric,
    Kernel,
    #[serde(skip)]
    Init,
    Program,
}

/// A choice of guest binaries.
pub struct Guests<'a> {
    workspace: &'a Workspace,
    pub(crate) binaries: Vec<&'a Binary>,
}

/// The parts of `cargo metadata` that matter here.
#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    target_directory: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    targets: Vec<Target>,
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

impl Workspace {
    pub fn find() -> Result<Self> {
        let output = cargo_in(env!("CARGO_MANIFEST_DIR").as_ref())
            .args(["metadata", "--format-version=1", "--no-deps"])
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run cargo")?;
        ensure!(output.status.success(), "cargo cannot read the workspace");
        let metadata: Metadata = serde_json::from_slice(&output.stdout)?;

        let built = metadata.target_directory.join(TARGET).join(PROFILE);
        let mut binaries = Vec::new();
        for package in metadata.packages {
            let Some(table) = package.metadata.get("skerry") else { continue };
            let manifest = GuestManifest::deserialize(table)
                .with_context(|| format!("bad [package.metadata.skerry] in {}", package.name))?;
            let targets = package.targets.into_iter().filter(|target| target.kind == ["bin"]);
            binaries.extend(targets.map(|target| Binary {
                file: built.join(&target.name),
                name: target.name,
                manifest: manifest.clone(),
                package: package.name.clone(),
            }));
        }
        Ok(Self { root: metadata.workspace_root, target_dir: metadata.target_directory, binaries })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn target_dir(&self) -> &Path {
        &self.target_dir
    }

    /// A cargo command at the workspace's root.
    pub fn cargo(&self) -> Command {
        cargo_in(&self.root)
    }

    /// The programs that can be in /bin.
    pub(crate) fn programs(&self) -> impl Iterator<Item = &Binary> + Clone {
        self.binaries.iter().filter(|binary| binary.role() == Role::Program)
    }

    /// Every guest that is not optional, and the optional ones whose name is `wanted`.
    pub fn guests(&self, wanted: impl Fn(&str) -> bool) -> Guests<'_> {
        let chosen = |binary: &&Binary| !binary.manifest.optional || binary.names().any(&wanted);
        Guests { workspace: self, binaries: self.binaries.iter().filter(chosen).collect() }
    }
}

impl Binary {
    pub fn role(&self) -> Role {
        // init is built like any program, but the first kernel starts it and it is not in /bin.
        if self.name == "init" { Role::Init } else { self.manifest.guest }
    }

    /// Its name, then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        [&self.name].into_iter().chain(&self.manifest.aliases).map(String::as_str)
    }
}

impl Guests<'_> {
    /// Builds what changed. Cargo shows its progress only if a person is watching.
    pub fn build(&self) -> Result<()> {
        for (name, mut command) in self.cargo("build") {
            if !io::stderr().is_terminal() {
                command.arg("--quiet");
            }
            let status = command.status().context("cannot run cargo")?;
            ensure!(status.success(), "{name} did not build");
        }
        Ok(())
    }

    /// The commands that apply a cargo subcommand, such as `clippy`, to these guests, each with
    /// what it covers.
    ///
    /// The fabric has its own, since its flags differ and it must not share features with
    /// programs. Packages are named one by one, since `--workspace` would turn on `std` features.
    pub fn cargo(&self, subcommand: &str) -> Vec<(&'static str, Command)> {
        let (fabric, ring_3): (Vec<&Binary>, _) =
            self.binaries.iter().partition(|binary| binary.role() == Role::Fabric);
        let image_base = format!("-Clink-arg=--image-base={:#x}", layout::IMAGE.start);
        let ring_3_flags = [
            &image_base,
            // The build id makes a file's first bytes unique, which is how a crash finds symbols.
            "-Clink-arg=--build-id",
            "-Clink-arg=-zseparate-loadable-segments",
            "-Clink-arg=-znorelro",
        ];
        [
            ("the fabric", fabric, &["-Ccode-model=kernel"][..]),
            ("the kernel and programs", ring_3, &ring_3_flags),
        ]
        .into_iter()
        .filter(|(_, binaries, _)| !binaries.is_empty())
        .map(|(name, binaries, flags)| {
            let mut command = self.workspace.cargo();
            command.args([subcommand, "--profile", PROFILE, "--target", TARGET]);
            command.args(binaries.iter().flat_map(|binary| ["--package", &binary.package]));
            // This variable overrides every other source of flags, an inherited RUSTFLAGS too.
            command.env("CARGO_ENCODED_RUSTFLAGS", [BARE_METAL, flags].concat().join("\x1f"));
            (name, command)
        })
        .collect()
    }

    /// The built file of the fabric, the kernel or init.
    pub(crate) fn file(&self, role: Role) -> Result<&Path> {
        let binary = self.with_role(role).next();
        Ok(&binary.with_context(|| format!("the workspace has no {role:?} package"))?.file)
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = &Binary> {
        self.binaries.iter().copied().filter(move |binary| binary.role() == role)
    }
}

const BARE_METAL: &[&str] = &[
    "--cfg=guest",
    "-Crelocation-model=static",
    "-Clinker=rust-lld",
    "-Clinker-flavor=ld.lld",
    "-Cforce-frame-pointers=yes",
];

fn cargo_in(folder: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(folder).stdin(Stdio::null());
    command
}
