//! Listing a directory.

use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec;

use super::FileType;
use super::namespace::Namespace;
use super::protocol::Listed;
use crate::Result;

/// The names in a directory, without `.` and `..`, in no particular order.
///
/// ```no_run
/// # use skerry::{fs, prelude::*};
/// # fn example() -> Result<()> {
/// let count = fs::read_dir("/bin")?.count();
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ReadDir {
    directory: Rc<str>,
    entries: vec::IntoIter<Listed>,
}

impl ReadDir {
    pub(super) fn new(namespace: &Namespace, path: &str) -> Result<Self> {
        let entries = namespace.list(path)?.into_iter();
        Ok(Self { directory: path.trim_end_matches('/').into(), entries })
    }
}

impl Iterator for ReadDir {
    type Item = Result<DirEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.entries.next().map(|listed| Ok(DirEntry { directory: self.directory.clone(), listed }))
    }
}

/// One name in a directory.
///
/// ```no_run
/// # use skerry::{fs, prelude::*};
/// # fn example() -> Result<()> {
/// for entry in fs::read_dir("/bin")? {
///     println!("{}", entry?.path());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct DirEntry {
    directory: Rc<str>,
    listed: Listed,
}

impl DirEntry {
    /// The name alone.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirEntry, prelude::*};
    /// # fn example(entry: DirEntry) -> Result<()> {
    /// let is_hidden = entry.file_name().starts_with('.');
    /// # Ok(()) }
    /// ```
    pub fn file_name(&self) -> &str {
        &self.listed.name
    }

    /// The path that was listed, with the name added.
    ///
    /// ```no_run
    /// # use skerry::{fs, fs::DirEntry, prelude::*};
    /// # fn example(entry: DirEntry) -> Result<()> {
    /// let bytes = fs::read(&entry.path())?;
    /// # Ok(()) }
    /// ```
    pub fn path(&self) -> String {
        [&*self.directory, "/", &self.listed.name].concat()
    }

    /// A symbolic link is not followed.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirEntry, prelude::*};
    /// # fn example(entry: DirEntry) -> Result<()> {
    /// let can_enter = entry.file_type().is_dir();
    /// # Ok(()) }
    /// ```
    pub fn file_type(&self) -> FileType {
        self.listed.file_type
    }

    /// The same as [`Metadata::inode`](super::Metadata::inode).
    ///
    /// ```no_run
    /// # use skerry::{fs::DirEntry, prelude::*};
    /// # fn example(entry: DirEntry) -> Result<()> {
    /// println!("{} {}", entry.inode(), entry.file_name());
    /// # Ok(()) }
    /// ```
    pub fn inode(&self) -> u64 {
        self.listed.inode
    }
}
