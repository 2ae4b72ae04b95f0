//! Why an operation or a mount failed.

pub type Result<T> = core::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotFound,
    AlreadyExists,
    NotADirectory,
    IsADirectory,
    DirectoryNotEmpty,
    PermissionDenied,
    ReadOnly,
    StorageFull,
    FileTooLarge,
    NameTooLong,
    TooManyLinks,
    SymlinkLoop,
    InvalidInput,
    Busy,
    Damaged,
    Corrupt,
}

impl From<alloc::collections::TryReserveError> for Error {
    fn from(_: alloc::collections::TryReserveError) -> Self {
        Self::StorageFull
    }
}

/// Why storage was not mounted. It is left as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MountError {
    /// It has never been formatted.
    Blank,
    /// It holds something other than an m3fs.
    Foreign,
    /// A newer m3fs wrote it.
    Version(u32),
    /// It is smaller than the file system in it, or than any can be.
    TooSmall { has_bytes: u64, needs_bytes: u64 },
    /// Its superblock, journal, bitmap or root cannot be read.
    Unreadable(Error),
}

impl From<Error> for MountError {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}
