//! The stored format. Numbers are little-endian.
//!
//! An *inode* is a [`Header`], then a slot for each *extent*. Extents double in size, and never
//! move, so a capability to a part of one stays good while the file grows. A file's extents hold
//! its bytes, and a directory's its [table](super::table). The inode of a *part* has capabilities to
//! just those bytes of another file's extents that it shows.

use core::ops::Range;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::cep::{Batch, Cep, Fault, Handle, SLOT_BYTES};
use crate::{Error, Result};

const MAGIC: [u8; 8] = *b"SKYCAPFS";
const VERSION: u16 = 1;
const HEADER_BYTES: u64 = size_of::<Header>() as u64;
pub const MAX_EXTENTS: u32 = 30;
pub const INODE_BYTES: u64 = slot(MAX_EXTENTS);
/// The size of a file's first extent, and of its second.
const FIRST_EXTENT_BYTES: u64 = 512;
pub const MAX_FILE_BYTES: u64 = extent_bounds(MAX_EXTENTS).start;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory = 1,
    File = 2,
    Part = 3,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    pub version: U16,
    pub kind: U16,
    /// How many slots are in use. A part leaves empty those that lie before its start.
    pub extents: U32,
    /// The size of a file or a part. For a directory, a count of its changes.
    pub len: U64,
    /// Where a part begins in its file.
    pub start: U64,
}

impl Header {
    pub fn new(kind: Kind) -> Self {
        Self {
            magic: MAGIC,
            version: VERSION.into(),
            kind: (kind as u16).into(),
            ..Self::new_zeroed()
        }
    }

    /// Makes an inode that starts with it.
    pub fn allocate(&self, cep: &Cep) -> Result<Handle> {
        let inode = cep.allocate(INODE_BYTES)?;
        inode.store(0, self.as_bytes()).map(|()| inode)
    }

    /// Whoever can write to an inode can put anything there, so this checks all of it.
    pub fn load(inode: &Handle) -> Result<Self> {
        let mut header = Self::new_zeroed();
        match inode.load(0, header.as_mut_bytes()) {
            Err(Error::Cep(Fault::OutOfBounds)) => {}
            loaded => loaded?,
        }
        if header.magic != MAGIC {
            return Err(Error::other("not a capfs file or directory"));
        }
        if header.version != VERSION {
            return Err(Error::other(format_args!(
                "it has version {} of capfs's format, and this is version {VERSION}",
                header.version
            )));
        }
        let extents = header.extents.get();
        let end = header.start.get().saturating_add(header.len.get());
        let is_sound = extents <= MAX_EXTENTS
            && (header.kind()? == Kind::Directory || end <= extent_bounds(extents).start);
        if is_sound { Ok(header) } else { Err(Error::Corrupt) }
    }

    pub fn kind(&self) -> Result<Kind> {
        let mut kinds = [Kind::Directory, Kind::File, Kind::Part].into_iter();
        kinds.find(|&kind| self.kind == kind as u16).ok_or(Error::Corrupt)
    }

    /// Makes `batch` put `new` in this header's place, and fail if that has changed.
    pub fn replace(&self, new: &Self, inode: &Handle, batch: &mut Batch) {
        batch.expect(inode, 0, self.as_bytes()).store(inode, 0, new.as_bytes());
    }

    /// Gives the inode another extent, of `bytes` zeros.
    pub fn add_extent(&mut self, inode: &Handle, bytes: u64) -> Result<()> {
        let (cep, index) = (inode.cep(), self.extents.get());
        let (extent, mut batch) = (cep.allocate(bytes)?, cep.batch());
        let grown = Self { extents: (index + 1).into(), ..*self };
        self.replace(&grown, inode, &mut batch);
        batch.store_cap(inode, slot(index), &extent).commit().map(|()| *self = grown)
    }
}

/// Where in an inode the capability to an extent is.
pub const fn slot(extent: u32) -> u64 {
    HEADER_BYTES + extent as u64 * SLOT_BYTES
}

/// The bytes of a file that an extent holds.
pub const fn extent_bounds(extent: u32) -> Range<u64> {
    let end = FIRST_EXTENT_BYTES << extent;
    if extent == 0 { 0..end } else { end / 2..end }
}

/// The extent that holds a file's byte at `position`.
pub const fn extent_at(position: u64) -> u32 {
    u64::BITS - (position / FIRST_EXTENT_BYTES).leading_zeros()
}
