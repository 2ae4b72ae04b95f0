//! The protocol between [`fs`](super) and a file service. Programs have no need of it.
//!
//! # Paths
//!
//! A path here is *plain*: names joined by single slashes, counted from the session's directory,
//! with perhaps a slash at the end. The service follows neither `..` nor symbolic links, so no path
//! leaves that directory. Where it would have to follow a link, it answers
//! [`SymlinkLoop`](crate::Error::SymlinkLoop), and the client asks for the [`Files::first_link`].
//!
//! A request with a `closed` handle closes that first, which saves the client a request of its own.
//!
//! # Data
//!
//! Bytes move through *windows*: memory capabilities to a part of one extent. The service may
//! revoke one at any time, and the client then asks again.
//!
//! A file grows through a *lease*: a window on zeroed space past its end. After each write the
//! client stores how much of the lease it has filled in its *ledger*, a page that the service reads
//! whenever anybody needs the file's size. So an append needs no message, is seen at once, and
//! outlasts its writer. A file has one lease at a time. To end it, the service revokes the window
//! and then reads the ledger, so a write counts if the window still works after the ledger's entry.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

pub use super::metadata::Stat;
use super::{Access, FileType, Lock, Usage};
use crate::cap::MemCap;
use crate::io::{Bytes, SeekFrom};
use crate::time::SystemTime;
use crate::{MAX_MESSAGE_BYTES, Result, protocol};

/// The longest path, and the longest target of a symbolic link. Two fit one message.
pub const MAX_PATH_BYTES: usize = 2000;
/// The most files that one session has open.
pub const MAX_OPEN_FILES: usize = 1024;
/// The windows that the service keeps for one open file. A new one replaces the oldest.
pub const WINDOWS: usize = 8;
/// The most that [`Files::write`] takes. An append of no more than this is never split.
pub const MAX_WRITE_BYTES: usize = MAX_MESSAGE_BYTES - 64;

/// The most that goes through a session's [tray](Files::tray) at a time.
pub const TRAY_BYTES: usize = 16 << 10;

#[protocol]
pub trait Files {
    /// Does not follow a link at the end of `path`.
    fn metadata(&mut self, path: &str) -> Result<Stat>;
    /// The length of the part of `path` that names its first symbolic link, and the link's target.
    fn first_link(&mut self, path: &str) -> Result<Option<(u16, String)>>;
    /// As many names from `position` on as fit a message. A listing starts at 0.
    fn list(&mut self, path: &str, position: u32) -> Result<Listing>;
    fn create_directory(&mut self, path: &str, mode: u16) -> Result<()>;
    fn symlink(&mut self, target: &str, path: &str) -> Result<()>;
    fn link(&mut self, existing: &str, path: &str) -> Result<()>;
    fn remove_file(&mut self, path: &str, closed: Option<Handle>) -> Result<()>;
    fn remove_directory(&mut self, path: &str) -> Result<()>;
    fn rename(&mut self, from: &str, to: &str) -> Result<()>;
    fn change(&mut self, path: &str, changes: Changes) -> Result<()>;
    /// The same, but of a symbolic link itself.
    fn change_link(&mut self, path: &str, changes: Changes) -> Result<()>;
    fn usage(&mut self) -> Result<Usage>;

    /// Returns the file's length too.
    fn open(&mut self, path: &str, opening: Opening) -> Result<(Handle, u64)>;
    /// Returns all its attributes too.
    fn open_described(
        &mut self,
        path: &str,
        opening: Opening,
        closed: Option<Handle>,
    ) -> Result<(Handle, Stat)>;
    /// `overwritten` says that the client has written through a window since it last said so.
    fn close(&mut self, handle: Handle, overwritten: bool) -> Result<()>;
    /// Makes the file's size durable. Its data is as soon as it is written.
    fn sync(&mut self, handle: Handle, overwritten: bool) -> Result<()>;
    /// The same for every file of the session.
    fn sync_all(&mut self) -> Result<()>;
    fn file_len(&mut self, handle: Handle) -> Result<u64>;
    fn file_metadata(&mut self, handle: Handle) -> Result<Stat>;
    fn change_file(&mut self, handle: Handle, changes: Changes) -> Result<()>;
    fn set_len(&mut self, handle: Handle, len: u64) -> Result<()>;

    /// What is at `offset`, unless the file ends before it.
    fn for_reading(
        &mut self,
        handle: Handle,
        offset: u64,
    ) -> Result<Option<(Range<u64>, Option<MemCap>)>>;
    /// Where to write `len` bytes. The capability is for a window or a lease.
    fn for_writing(&mut self, handle: Handle, at: At, len: u32)
    -> Result<Option<(Target, MemCap)>>;
    /// The whole pages that hold `offset`, if they can be mapped. They stay until the file closes.
    fn for_mapping(
        &mut self,
        handle: Handle,
        offset: u64,
        access: Access,
    ) -> Result<Option<(Range<u64>, MemCap)>>;
    /// Reads by message, which for a few bytes is cheaper than a window. It returns at most
    /// [`MAX_WRITE_BYTES`], and the file's length.
    fn read(&mut self, handle: Handle, offset: u64, len: u32) -> Result<(Bytes, u64)>;
    /// Writes by message, for when there is no lease to be had. Returns the bytes that it wrote.
    fn write(&mut self, handle: Handle, at: At, bytes: &[u8]) -> Result<Range<u64>>;
    /// The session's memory for reads and writes that are too long for a message, and too short to
    /// be worth a window.
    fn tray(&mut self) -> Result<MemCap>;
    /// Like [`Files::read`], into the start of the tray. It returns how much that was.
    fn read_to_tray(&mut self, handle: Handle, offset: u64, len: u32) -> Result<(u32, u64)>;
    /// Like [`Files::write`], from the start of the tray.
    fn write_from_tray(&mut self, handle: Handle, at: At, len: u32) -> Result<Range<u64>>;
    /// The session's ledger: a little-endian `u32` for each handle.
    fn ledger(&mut self) -> Result<MemCap>;
    /// Ends the handle's last lease, if it has not ended, and says how many of its bytes counted.
    fn end_lease(&mut self, handle: Handle) -> Result<u32>;

    /// Sets or clears a lock, or only tests whether it could. Returns a lock that is in the way.
    fn lock(&mut self, handle: Handle, lock: Lock, only_test: bool) -> Result<Option<Lock>>;
    /// Moves a shared position.
    fn seek(&mut self, handle: Handle, to: SeekFrom) -> Result<u64>;
    /// Moves a shared position over at most `len` bytes of the file, and says which they are.
    fn advance(&mut self, handle: Handle, len: u64) -> Result<Range<u64>>;
    /// A session that has this file open. From now on the service keeps the handle's position,
    /// which starts as `position` unless it did so already.
    fn share_file(&mut self, handle: Handle, position: u64) -> Result<FilesClient>;
    /// A session that has `range` of this file open, as if that were all of it.
    fn lend_file(
        &mut self,
        handle: Handle,
        range: Range<u64>,
        access: Access,
    ) -> Result<(FilesClient, LoanId)>;
    /// A session whose directory is `path`.
    fn share_directory(&mut self, path: &str, access: Access) -> Result<FilesClient>;
    fn lend_directory(&mut self, path: &str, access: Access) -> Result<(FilesClient, LoanId)>;
    /// Ends every session that stems from the loan, and revokes their windows. Closing the
    /// lender's session does so too.
    fn take_back(&mut self, loan: LoanId) -> Result<()>;
    /// A session for the caller alone, with this one's directory or its one file, which is then
    /// [`Handle::SHARED`]. Returns how that file was opened.
    fn join(&mut self) -> Result<(FilesClient, Opening)>;
}

/// An open file of one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handle(pub u16);

impl Handle {
    /// The file that a session was made for.
    pub const SHARED: Self = Self(0);

    /// Where its entry in the ledger is.
    pub const fn ledger_offset(self) -> u64 {
        self.0 as u64 * size_of::<u32>() as u64
    }
}

/// A loan of one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoanId(pub u64);

/// How a file is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub truncate: bool,
    pub exclusive: bool,
    /// The mode to create it with, if it is not there.
    pub create: Option<u16>,
}

/// Where a write goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum At {
    Offset(u64),
    /// At the shared position, which moves past it.
    Position,
    /// At the end of the file. A shared position moves past it.
    End,
}

/// What a capability for writing is to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// These bytes of the file. The write starts at `offset`.
    Window { range: Range<u64>, offset: u64 },
    /// Space for these bytes of the file. The write starts with the first.
    Lease(Range<u64>),
}

/// Attributes to set. Those that are `None` stay as they are.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub mode: Option<u16>,
    pub accessed: Option<SystemTime>,
    pub modified: Option<SystemTime>,
}

/// A part of a directory, packed so that the service spends little on each name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    /// For each entry: its inode, its type, the length of its name, and the name.
    packed: Bytes,
    /// Where it goes on, if it does.
    pub next: Option<u32>,
}

impl Listing {
    const MAX_PACKED_BYTES: usize = MAX_MESSAGE_BYTES - 16;
    const HEADER_BYTES: usize = size_of::<u64>() + 2;

    /// As many `entries` as fit a message. Each comes with the position that follows it, and the
    /// first is at `position`.
    #[inline]
    pub fn of<'a>(
        mut position: u32,
        entries: impl Iterator<Item = (Listed<&'a str>, u32)>,
    ) -> Self {
        let mut packed = Vec::with_capacity(Self::MAX_PACKED_BYTES);
        for (Listed { name, file_type, inode }, next) in entries {
            if packed.len() + Self::HEADER_BYTES + name.len() > Self::MAX_PACKED_BYTES {
                return Self { packed: packed.into(), next: Some(position) };
            }
            packed.extend_from_slice(&inode.to_le_bytes());
            packed.extend_from_slice(&[file_type as u8, name.len() as u8]);
            packed.extend_from_slice(name.as_bytes());
            position = next;
        }
        Self { packed: packed.into(), next: None }
    }

    /// Adds its entries to `entries`. `None` if it is malformed.
    pub fn unpack(&self, entries: &mut Vec<Listed>) -> Option<()> {
        let mut rest = &self.packed[..];
        while !rest.is_empty() {
            let (&[inode @ .., file_type, len], after) =
                rest.split_first_chunk::<{ Self::HEADER_BYTES }>()?;
            let name;
            (name, rest) = after.split_at_checked(len.into())?;
            entries.push(Listed {
                name: str::from_utf8(name).ok()?.into(),
                file_type: *FileType::ALL.get(usize::from(file_type))?,
                inode: u64::from_le_bytes(inode),
            });
        }
        Some(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed<Name = String> {
    /// Of at most 255 bytes.
    pub name: Name,
    pub file_type: FileType,
    pub inode: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::wire;

    #[test]
    fn a_long_listing_fits_messages_and_loses_no_name() {
        let entry = |n: usize| Listed {
            name: "é".repeat(n % 128) + "x",
            file_type: FileType::ALL[n % 3],
            inode: u64::MAX - n as u64,
        };
        let all: Vec<_> = (0..300).map(entry).collect();
        let (mut found, mut next) = (Vec::new(), Some(0));
        while let Some(position) = next {
            let borrowed = all.iter().map(|it| Listed {
                name: &*it.name,
                file_type: it.file_type,
                inode: it.inode,
            });
            let mut listing = Listing::of(position, borrowed.zip(1..).skip(position as usize));
            let reply = Result::<_>::Ok(&listing);
            assert!(wire::encode(&reply, &mut [0; MAX_MESSAGE_BYTES]).is_ok());
            assert_eq!(listing.unpack(&mut found), Some(()));
            listing.packed.pop();
            assert_eq!(listing.unpack(&mut Vec::new()), None);
            next = listing.next;
        }
        assert_eq!(found, all);
    }
}
