//! Keeps what each run printed, so that a sweep goes on where it stopped.
//!
//! A run's files are named after its system file and options. They count for as long as the
//! launcher, the guests and the host's files that went into the run stay as they were.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use skerry_cli::Workspace;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::boot::Boot;

/// Changes when one of some files does, as far as sizes and times tell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64);

impl Stamp {
    /// A folder stands for all that is in it.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        for entry in paths.into_iter().flat_map(|path| WalkDir::new(path).sort_by_file_name()) {
            let entry = entry?;
            let metadata = fs::metadata(entry.path()).or(entry.metadata())?;
            (entry.path(), metadata.len(), metadata.modified()?).hash(&mut hasher);
        }
        Ok(Self(hasher.finish()))
    }
}

/// What a run that succeeded printed.
#[derive(Default, Serialize, Deserialize)]
pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

/// The place of one run.
pub struct Slot {
    /// The run's system file. What it printed is beside that.
    pub system_file: PathBuf,
    stamps: [Stamp; 2],
}

impl Slot {
    /// The guests have been built.
    pub fn new(boot: &Boot, workspace: &Workspace, launcher: &Path) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        (&boot.system, &boot.options).hash(&mut hasher);
        let folder = workspace.target_dir().join("sweeps/runs");
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let system_file = folder.join(format!("{:016x}.toml", hasher.finish()));
        replace(&system_file, boot.system.as_bytes())?;

        let guests = workspace.guests(|name| boot.binaries.contains(name));
        let built = Stamp::of(guests.binaries.iter().map(|it| &*it.file).chain([launcher]))?;
        Ok(Self { system_file, stamps: [built, boot.inputs.clone()] })
    }

    pub fn load(&self) -> Option<Output> {
        let kept = fs::read(self.system_file.with_extension("json")).ok()?;
        let (stamps, output): ([Stamp; 2], _) = serde_json::from_slice(&kept).ok()?;
        (stamps == self.stamps).then_some(output)
    }

    pub fn keep(&self, output: &Output) -> Result<()> {
        let kept = serde_json::to_vec(&(&self.stamps, output))?;
        replace(&self.system_file.with_extension("json"), &kept)
    }
}

/// In one step, since another sweep may be reading the file.
fn replace(file: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let new = NamedTempFile::new_in(file.with_file_name(""))?;
        fs::write(&new, content)?;
        anyhow::Ok(new.persist(file).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}
