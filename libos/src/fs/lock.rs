//! Advisory locks on files.

use core::ops::Range;

use serde::{Deserialize, Serialize};

use crate::abi::VpeId;

/// A claim on bytes of a file. It hinders only other locks, never a read or a write, and replaces
/// what its owner held of the same bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub kind: LockKind,
    /// It may reach past the end of the file.
    pub range: Range<u64>,
    pub owner: LockOwner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockKind {
    Unlocked,
    Shared,
    Exclusive,
}

/// Whose a lock is. One owner's locks never conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockOwner {
    /// The open file, with all who [share](super::File::share) it, until the last has closed it.
    OpenFile,
    /// The same, but apart from the two other kinds, as `flock` is from `fcntl` in Linux.
    Flock,
    /// A process, until it closes the file that it took the lock through.
    Process(VpeId),
}
