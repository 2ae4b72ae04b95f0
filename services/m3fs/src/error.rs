//! Why a mount failed. Operations fail with the library OS's [`Error`].

use core::fmt;

pub use skerry::{Error, Result};

use crate::format::VERSION;

/// To a file system, a heap that cannot grow is one more way to be full.
pub(crate) fn full<E>(_: E) -> Error {
    Error::StorageFull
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

impl fmt::Display for MountError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Blank => f.write_str("it is blank: no m3fs has run on it yet"),
            Self::Foreign => f.write_str("it holds something that is not an m3fs"),
            Self::Version(version) => {
                write!(f, "it has format version {version}, but this m3fs reads only {VERSION}")
            }
            Self::TooSmall { has_bytes, needs_bytes } => {
                let (has, needs) = (has_bytes >> 10, needs_bytes >> 10);
                write!(f, "it has {has} KiB, and the file system needs {needs} KiB")
            }
            Self::Unreadable(error) => write!(f, "its first blocks cannot be read: {error}"),
        }
    }
}

impl core::error::Error for MountError {}
