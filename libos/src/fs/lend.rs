//! Handing on a directory or a part of a file, and taking it back.

use alloc::rc::Rc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::connection::Connection;
use super::namespace::{Namespace, Source};
use super::path::Follow;
use super::protocol::{FilesClient, LoanId};
use super::{File, Metadata, OpenOptions, ReadDir};
use crate::abi::GroupId;
use crate::abi::system::Mount;
use crate::cap::{Name, Session};
use crate::{Error, Result};

/// What a borrower may do. It never gets more than its lender has.
///
/// ```no_run
/// # use skerry::{fs, fs::Access, prelude::*};
/// # fn example() -> Result<()> {
/// let (inbox, loan) = fs::lend("/data/inbox", Access::ReadWrite)?;
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Read and list.
    ReadOnly,
    /// Also write, create and remove.
    ReadWrite,
}

/// The means to take back a directory or a part of a file. Dropping it does so, and so does the
/// end of the lender.
///
/// By the time that returns, nothing that stems from the loan works any more: not the capability
/// or its copies, not the files opened through it or their extents, and not what was lent on.
///
/// ```no_run
/// # use skerry::{fs, fs::Access, prelude::*};
/// # fn example() -> Result<()> {
/// let (documents, loan) = fs::lend("/data/documents", Access::ReadOnly)?;
/// drop(loan);
/// assert!(documents.read_dir("/").is_err());
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "dropping a loan takes it back"]
pub struct Loan {
    pub(super) lender: Rc<Connection>,
    pub(super) id: LoanId,
}

impl Loan {
    /// The same as dropping it.
    ///
    /// ```no_run
    /// # use skerry::{fs, fs::Access, prelude::*};
    /// # fn example() -> Result<()> {
    /// let (documents, loan) = fs::lend("/data/documents", Access::ReadOnly)?;
    /// loan.take_back();
    /// # Ok(()) }
    /// ```
    pub fn take_back(self) {}
}

impl Drop for Loan {
    fn drop(&mut self) {
        // It fails only if the lender's session has ended, and the loan with it.
        let _ = self.lender.files.take_back(self.id);
    }
}

/// A directory and all below it, as a capability that can be passed through any protocol.
///
/// To its methods it is the root: `..` stops there, and so do absolute paths and symbolic links.
///
/// ```no_run
/// use skerry::fs::{self, Access, DirCap};
/// use skerry::prelude::*;
///
/// #[skerry::protocol]
/// pub trait Indexer {
///     fn index(&mut self, documents: DirCap) -> Result<u64>;
/// }
///
/// # fn client(indexer: IndexerClient) -> Result<()> {
/// let (documents, loan) = fs::lend("/data/documents", Access::ReadOnly)?;
/// indexer.index(&documents)?;
/// loan.take_back();
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct DirCap(Namespace);

impl DirCap {
    fn new(files: FilesClient) -> Self {
        Self(Namespace::of(Source::Shared(files)))
    }

    pub(super) fn lent(namespace: &Namespace, path: &str, access: Access) -> Result<(Self, Loan)> {
        namespace.at(path, Follow::Yes, |connection, path| {
            let (files, id) = connection.files.lend_directory(path, access)?;
            Ok((Self::new(files), Loan { lender: connection.clone(), id }))
        })
    }

    /// Lends on a directory below this one, or with `"/"` the whole.
    ///
    /// ```no_run
    /// # use skerry::{fs::*, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// let (photos, loan) = directory.lend("photos", Access::ReadOnly)?;
    /// # Ok(()) }
    /// ```
    pub fn lend(&self, path: &str, access: Access) -> Result<(Self, Loan)> {
        Self::lent(&self.0, path, access)
    }

    /// Opens a file below it.
    ///
    /// ```no_run
    /// # use skerry::{fs::*, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// let notes = directory.open("notes.txt", File::options().read(true))?;
    /// # Ok(()) }
    /// ```
    pub fn open(&self, path: &str, options: &OpenOptions) -> Result<File> {
        options.open_in(&self.0, path)
    }

    /// Like [`metadata`](super::metadata()), below it.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// let len = directory.metadata("notes.txt")?.len();
    /// # Ok(()) }
    /// ```
    pub fn metadata(&self, path: &str) -> Result<Metadata> {
        self.0.metadata(path, Follow::Yes)
    }

    /// Like [`symlink_metadata`](super::symlink_metadata), below it.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// let is_link = directory.symlink_metadata("latest")?.is_symlink();
    /// # Ok(()) }
    /// ```
    pub fn symlink_metadata(&self, path: &str) -> Result<Metadata> {
        self.0.metadata(path, Follow::No)
    }

    /// Lists a directory below it, or with `"/"` itself.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// let count = directory.read_dir("/")?.count();
    /// # Ok(()) }
    /// ```
    pub fn read_dir(&self, path: &str) -> Result<ReadDir> {
        ReadDir::new(&self.0, path)
    }

    /// Creates a directory below it.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// directory.create_dir("drafts")?;
    /// # Ok(()) }
    /// ```
    pub fn create_dir(&self, path: &str) -> Result<()> {
        self.0.create_dir(path)
    }

    /// Removes a name below it.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// directory.remove_file("drafts/old.txt")?;
    /// # Ok(()) }
    /// ```
    pub fn remove_file(&self, path: &str) -> Result<()> {
        self.0.remove_file(path)
    }

    /// Removes an empty directory below it.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// directory.remove_dir("drafts")?;
    /// # Ok(()) }
    /// ```
    pub fn remove_dir(&self, path: &str) -> Result<()> {
        self.0.remove_dir(path)
    }

    /// Moves a name below it in one step, replacing what `to` named.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// directory.rename("notes.new", "notes.txt")?;
    /// # Ok(()) }
    /// ```
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.0.rename(from, to)
    }

    /// Makes `path`, below it, a symbolic link to `target`.
    ///
    /// ```no_run
    /// # use skerry::{fs::DirCap, prelude::*};
    /// # fn example(directory: DirCap) -> Result<()> {
    /// directory.symlink("notes.txt", "latest")?;
    /// # Ok(()) }
    /// ```
    pub fn symlink(&self, target: &str, path: &str) -> Result<()> {
        self.0.symlink(target, path)
    }
}

impl Serialize for DirCap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.source() {
            Some(Source::Shared(files)) => files.serialize(serializer),
            _ => Err(ser::Error::custom("a directory capability has a session")),
        }
    }
}

impl<'de> Deserialize<'de> for DirCap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        FilesClient::deserialize(deserializer).map(Self::new)
    }
}

/// For a loader: the session behind a mount of a program in `group`. The directory is made if it
/// is not there. No symbolic link is followed, because the program may have made it.
pub fn directory_for(mount: &Mount, service: &Name, group: GroupId) -> Result<Session> {
    let files = service.connect(Some(group)).or_else(|_| service.connect(None))?;
    let (files, path) = (FilesClient::from(files), mount.directory.trim_matches('/'));
    let access = if mount.read_only { Access::ReadOnly } else { Access::ReadWrite };
    if files.metadata(path) == Err(Error::NotFound) {
        for end in path.match_indices('/').map(|(end, _)| end).chain([path.len()]) {
            match files.create_directory(&path[..end], 0o755) {
                Err(Error::AlreadyExists) => {}
                created => created?,
            }
        }
    }
    files.share_directory(path, access).map(Session::from)
}
