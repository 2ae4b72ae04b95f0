//! What is stored where. docs/cep.md describes this version, and a test opens an image of it.
//!
//! The header stands for the root capability, which covers the whole region. Every other durable
//! node of the derivation tree is a [`Record`] that names its parent's.

use core::num::NonZeroU32;

use skerry::cep::MAX_NAME_BYTES;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::medium::{Address, Extent, LINE_BYTES, PAGE_BYTES};

pub const MAGIC: [u8; 8] = *b"SkerryCE";
pub const VERSION: u32 = 1;

pub const HEADER: Address = Address(0);
/// A [`Name`] for each realm.
pub const REALMS: Address = Address(LINE_BYTES);
pub const MAX_REALMS: usize = 32;
/// For each chunk of records but the first, the number of its first page, or 0.
pub const DIRECTORY: Address = Address(PAGE_BYTES);
pub const MAX_CHUNKS: usize = 4096;
pub const JOURNAL: Extent = Extent { start: Address(5 * PAGE_BYTES), len: 256 << 10 };
/// It is always there, so that memory can be named even if it fills the region.
pub const FIRST_CHUNK: Address = Address(JOURNAL.start.0 + JOURNAL.len);
/// From here on, bytes are allocated to clients and to further chunks.
pub const DATA: Address = Address(FIRST_CHUNK.0 + CHUNK_BYTES);

pub const RECORD_BYTES: u64 = LINE_BYTES;
pub const CHUNK_RECORDS: usize = 1024;
pub const CHUNK_BYTES: u64 = CHUNK_RECORDS as u64 * RECORD_BYTES;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    pub version: U32,
    zeros: U32,
    /// No byte from here on has ever been allocated.
    pub untouched: U64,
    /// No object type from this one on has ever been given out.
    pub unused_type: U64,
    padding: [u8; 32],
}

impl Header {
    pub fn new() -> Self {
        Self {
            magic: MAGIC,
            version: VERSION.into(),
            untouched: DATA.0.into(),
            unused_type: 1.into(),
            ..Self::new_zeroed()
        }
    }
}

/// The clients of one service name. They share named roots, and limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RealmId(pub(crate) u8);

/// A place in the table of records, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordId(pub NonZeroU32);

impl RecordId {
    pub fn new(chunk: usize, position: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add((chunk * CHUNK_RECORDS + position) as u32))
    }

    /// Its chunk, and its position there.
    pub fn split(self) -> (usize, usize) {
        let index = self.0.get() as usize - 1;
        (index / CHUNK_RECORDS, index % CHUNK_RECORDS)
    }
}

/// The first byte of a record.
pub mod kind {
    pub const FREE: u8 = 0;
    /// The first capability to an allocation.
    pub const MEMORY: u8 = 1;
    /// The first capability to an object type.
    pub const TYPE: u8 = 2;
    /// A capability that is here only because its descendants are.
    pub const ANCESTOR: u8 = 3;
    /// A capability in the slot whose address is its `place`.
    pub const SLOT: u8 = 4;
    /// A capability under the name whose record is its `place`.
    pub const ROOT: u8 = 5;
    /// Not a capability, but a [`Name`](super::Name).
    pub const NAME: u8 = 6;
}

/// A durable capability.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Record {
    pub kind: u8,
    /// A [`State`](crate::tree::State).
    pub state: u8,
    /// The realm that pays for the record, and for the allocation if it stands for one.
    pub realm: u8,
    pub zero: u8,
    pub permissions: U32,
    pub parent: U32,
    pub zeros: U32,
    pub base: U64,
    pub len: U64,
    /// The object type, or 0.
    pub sealed: U64,
    pub place: U64,
    pub padding: [u8; 16],
}

/// The name of a root, or of a realm.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Name {
    pub kind: u8,
    len: u8,
    pub realm: u8,
    zeros: [u8; 5],
    bytes: [u8; MAX_NAME_BYTES],
}

impl Name {
    /// `text` has at most [`MAX_NAME_BYTES`].
    pub fn new(realm: RealmId, text: &str) -> Self {
        let mut name =
            Self { kind: kind::NAME, len: text.len() as u8, realm: realm.0, ..Self::new_zeroed() };
        name.bytes[..text.len()].copy_from_slice(text.as_bytes());
        name
    }

    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes.get(..self.len.into())?).ok()
    }
}
