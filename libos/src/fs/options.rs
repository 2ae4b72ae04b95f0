//! The ways to open a file.

use super::namespace::Namespace;
use super::path::Follow;
use super::protocol::Opening;
use super::{File, Metadata};
use crate::{Error, Result};

/// How to open a file. The options mean what they do in `std`.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenOptions {
    opening: Opening,
    create: bool,
    mode: Option<u16>,
}

impl OpenOptions {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn read(&mut self, read: bool) -> &mut Self {
        self.opening.read = read;
        self
    }

    pub fn write(&mut self, write: bool) -> &mut Self {
        self.opening.write = write;
        self
    }

    /// Every write goes to the end of the file, whoever else appends to it.
    pub fn append(&mut self, append: bool) -> &mut Self {
        self.opening.append = append;
        self
    }

    pub fn truncate(&mut self, truncate: bool) -> &mut Self {
        self.opening.truncate = truncate;
        self
    }

    pub fn create(&mut self, create: bool) -> &mut Self {
        self.create = create;
        self
    }

    /// Creates the file, and fails if its name is taken.
    pub fn create_new(&mut self, create_new: bool) -> &mut Self {
        self.opening.exclusive = create_new;
        self
    }

    /// The permission bits of a file that is created. The default is `0o644`.
    pub fn mode(&mut self, mode: u16) -> &mut Self {
        self.mode = Some(mode);
        self
    }

    /// A directory cannot be opened: that is [`Error::IsADirectory`].
    #[inline]
    pub fn open(&self, path: &str) -> Result<File> {
        Namespace::programs(|namespace| self.open_in(namespace, path))
    }

    /// Like [`open`](Self::open) and then [`File::metadata`], in one request.
    pub fn open_with_metadata(&self, path: &str) -> Result<(File, Metadata)> {
        let (opening, follow) = self.checked()?;
        Namespace::programs(|namespace| {
            namespace.at(path, follow, |connection, path| {
                let (handle, stat) = connection.files.open_described(path, opening)?;
                Ok((File::opened(connection.clone(), handle, opening, stat.len), Metadata(stat)))
            })
        })
    }

    #[inline]
    fn checked(&self) -> Result<(Opening, Follow)> {
        let Opening { read, write, append, truncate, exclusive, .. } = self.opening;
        let create = (self.create || exclusive).then_some(self.mode.unwrap_or(0o644));
        let opening = Opening { write: write || append, create, ..self.opening };
        if !opening.write && (truncate || !read) {
            return Err(Error::InvalidInput);
        }
        Ok((opening, if exclusive { Follow::No } else { Follow::Yes }))
    }

    pub(super) fn open_in(&self, namespace: &Namespace, path: &str) -> Result<File> {
        let (opening, follow) = self.checked()?;
        namespace.at(path, follow, |connection, path| {
            let (handle, len) = connection.files.open(path, opening)?;
            Ok(File::opened(connection.clone(), handle, opening, len))
        })
    }
}
