//! What an installed command carries in place of a checkout.
//!
//! Nothing in Skerry is compatible across builds, so a bundle's guests and its libos are always
//! used together. Whatever is unpacked is compared at every use, and mended.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::{Binary, GuestManifest, ORIGIN, Origin, Workspace};

/// Where a project has the sources of libos.
pub const SDK_FOLDER: &str = ".skerry-sdk";
/// The file there that says which bundle they came from.
const STAMP: &str = "version";

#[derive(Deserialize, Serialize)]
pub struct Bundle<'a> {
    /// The version, and a hash of the contents.
    id: &'a str,
    /// Where the guests were built.
    pub(crate) source_root: &'a str,
    /// ELF files, with their symbols.
    guests: Vec<(&'a str, GuestManifest, &'a [u8])>,
    /// The packages that make up libos, and the files at the checkout's root that they and new
    /// projects need, by path.
    sdk: BTreeMap<&'a str, &'a [u8]>,
}

impl Bundle<'static> {
    /// The bundle of this program.
    pub fn own() -> Result<Self> {
        let Some(Origin::Bundle(bytes @ [_, ..])) = ORIGIN.get() else {
            bail!(
                "this is a debug build, which has no prebuilt guests and so works only in \
                 Skerry's checkout; build it for release, or with `--features bundle`"
            );
        };
        postcard::from_bytes(bytes).context("the command's bundle is damaged")
    }
}

impl<'a> Bundle<'a> {
    /// The files at the checkout's root that go in.
    pub const ROOT_FILES: [&'static str; 5] =
        ["Cargo.toml", "Cargo.lock", "rust-toolchain.toml", "rustfmt.toml", "system.toml"];

    /// Builds the checkout's guests, and returns an encoded bundle.
    pub fn pack(checkout: &Workspace) -> Result<Vec<u8>> {
        let guests = checkout.bundled_guests();
        guests.build()?;
        let read = |file: &Path| {
            fs::read(checkout.root.join(file))
                .with_context(|| format!("cannot read {}", file.display()))
        };
        let files = guests.binaries.iter().map(|it| read(&it.file)).collect::<Result<Vec<_>>>()?;
        let paths = sdk_files(checkout)?;
        let sources = paths.iter().map(|path| read(path.as_ref())).collect::<Result<Vec<_>>>()?;

        let mut hasher = DefaultHasher::new();
        files.iter().chain(&sources).for_each(|bytes| hasher.write(bytes));
        let guests = guests.binaries.iter().zip(&files);
        Ok(postcard::to_stdvec(&Bundle {
            id: &format!("{}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish()),
            source_root: &checkout.root.to_string_lossy(),
            guests: guests.map(|(it, file)| (&*it.name, it.manifest.clone(), &**file)).collect(),
            sdk: paths.iter().zip(&sources).map(|(path, bytes)| (&**path, &**bytes)).collect(),
        })?)
    }

    /// One of [`ROOT_FILES`](Self::ROOT_FILES).
    pub fn root_file(&self, name: &str) -> Result<&'a str> {
        let bytes = self.sdk.get(name).with_context(|| format!("the bundle has no {name}"))?;
        Ok(str::from_utf8(bytes)?)
    }

    /// QEMU and gdb need files, so the guests are kept in the user's cache.
    pub(crate) fn unpack_guests(&self) -> Result<Vec<Binary>> {
        const ADVICE: &str = "set XDG_CACHE_HOME to a folder that you can write to";
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context(ADVICE)?;
        let folder = cache.join("skerry").join(self.id);
        let unpack = |(name, manifest, bytes): &(&str, GuestManifest, &[u8])| {
            let (file, manifest) = (folder.join(name), manifest.clone());
            mend(&file, bytes).with_context(|| format!("cannot unpack the guests; {ADVICE}"))?;
            Ok(Binary { name: (*name).into(), file, manifest, package: None, has_tests: false })
        };
        self.guests.iter().map(unpack).collect()
    }

    /// Makes the project's [`SDK_FOLDER`] this bundle's.
    pub fn write_sdk(&self, project: &Path) -> Result<()> {
        let folder = project.join(SDK_FOLDER);
        let stamp = folder.join(STAMP);
        // A file that only the other version has could change the meaning of this one.
        if fs::read(&stamp).is_ok_and(|id| id != self.id.as_bytes()) {
            match fs::remove_dir_all(&folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.with_context(|| format!("cannot replace {}", folder.display()))?,
            }
        }
        mend(&stamp, self.id.as_bytes())?;
        self.sdk.iter().try_for_each(|(path, bytes)| mend(&folder.join(path), bytes))
    }
}

/// The root's files, and the manifest and sources of libos and of each package that it builds on.
fn sdk_files(checkout: &Workspace) -> Result<Vec<String>> {
    let mut paths = Vec::from(Bundle::ROOT_FILES.map(String::from));
    let (mut wanted, mut rest) = (vec!["skerry"], Vec::from_iter(&checkout.packages));
    while let Some(name) = wanted.pop() {
        let Some(package) = rest.extract_if(.., |it| it.name == name).next() else { continue };
        let needed = package.dependencies.iter().filter(|it| it.kind.as_deref() != Some("dev"));
        wanted.extend(needed.map(|dependency| &*dependency.name));
        let parts = ["Cargo.toml", "build.rs", "src"].map(|part| package.folder().join(part));
        for entry in parts.into_iter().filter(|part| part.exists()).flat_map(WalkDir::new) {
            let entry = entry?;
            if entry.file_type().is_file() {
                paths.push(entry.path().strip_prefix(&checkout.root)?.to_string_lossy().into());
            }
        }
    }
    paths.sort();
    Ok(paths)
}

/// Makes `file` hold `bytes`, in one step. A file that does keeps its time, so cargo stays idle.
fn mend(file: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(file).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    let draft = file.with_added_extension(process::id().to_string());
    let write = || {
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&draft, bytes)?;
        fs::rename(&draft, file)
    };
    write()
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .with_context(|| format!("cannot write {}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle<'a>(id: &'a str, path: &'a str) -> Bundle<'a> {
        Bundle { id, source_root: "", guests: Vec::new(), sdk: [(path, id.as_bytes())].into() }
    }

    #[test]
    fn a_project_gets_the_libos_of_the_command_that_runs_it() {
        let project = tempfile::tempdir().unwrap();
        let sdk = project.path().join(SDK_FOLDER);
        bundle("old", "src/fs.rs").write_sdk(project.path()).unwrap();
        bundle("new", "src/fs/mod.rs").write_sdk(project.path()).unwrap();
        assert!(!sdk.join("src/fs.rs").exists());

        let file = sdk.join("src/fs/mod.rs");
        fs::write(&file, "edited").unwrap();
        bundle("new", "src/fs/mod.rs").write_sdk(project.path()).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");

        let written = || fs::metadata(&file).unwrap().modified().unwrap();
        fs::File::open(&file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        bundle("new", "src/fs/mod.rs").write_sdk(project.path()).unwrap();
        assert_eq!(written(), std::time::UNIX_EPOCH);
    }
}
