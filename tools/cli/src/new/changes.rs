//! One new folder and some edited files, written all or not at all.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempDir};

use super::template::File;

pub struct Changes {
    folder: PathBuf,
    files: Vec<File>,
    replaced: Vec<(PathBuf, String)>,
}

impl Changes {
    /// `folder` is not there yet, or is empty.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, files: Vec::new(), replaced: Vec::new() }
    }

    pub fn add_all(&mut self, files: impl IntoIterator<Item = File>) {
        self.files.extend(files);
    }

    pub fn replace(&mut self, file: PathBuf, text: String) {
        self.replaced.push((file, text));
    }

    /// Drafts everything, lets `complete` add to the folder, and only then renames the drafts.
    pub fn apply(self, complete: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let Self { folder, files, replaced } = self;
        let is_empty = fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
        let is_free = is_empty || fs::symlink_metadata(&folder).is_err();
        ensure!(is_free, "{} already exists; choose another name", folder.display());
        let edits = replaced.iter().map(|(file, text)| {
            draft(file, text).with_context(|| format!("cannot edit {}", file.display()))
        });
        let edits = edits.collect::<Result<Vec<_>>>()?;

        let create = || -> Result<()> {
            let parent = folder.parent().context("it has no parent")?;
            fs::create_dir_all(parent)?;
            let scratch = TempDir::new_in(parent)?;
            let draft = scratch.path().join("draft");
            fs::create_dir_all(draft.join("src"))?;
            files.iter().try_for_each(|(path, text)| fs::write(draft.join(path), text))?;
            complete(&draft)?;
            Ok(fs::rename(draft, &folder)?)
        };
        create().with_context(|| format!("cannot create {}", folder.display()))?;
        for (draft, file) in edits {
            draft.persist(&file).with_context(|| format!("cannot edit {}", file.display()))?;
        }
        Ok(folder)
    }
}

/// The new text in a file next to the old one, and the old one's path without symbolic links.
fn draft(file: &Path, text: &str) -> Result<(NamedTempFile, PathBuf)> {
    let file = file.canonicalize()?;
    let permissions = file.metadata()?.permissions();
    ensure!(!permissions.readonly(), "it is read-only");
    let mut draft = NamedTempFile::new_in(file.parent().context("it has no folder")?)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions)?;
    Ok((draft, file))
}
