//! How a leased value lies in its extent, so that no crash or revocation can tear it.
//!
//! The extent starts with a header that says where the value is. A short value follows the header
//! in the same page, and both are written at once. A long one has two places: it is written to the
//! idle one, and then the header is.

use alloc::vec::Vec;
use core::ops::Range;

use crate::abi::PAGE_SIZE;

pub const HEADER_BYTES: usize = 8;

/// Where in its extent a value is.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    start: u32,
    len: u32,
}

impl Header {
    /// What a lease takes that has room for `capacity` bytes.
    pub fn extent_bytes(capacity: u32) -> usize {
        let places = if Self::is_short(capacity) { 1 } else { 2 };
        HEADER_BYTES + places * capacity as usize
    }

    pub fn is_short(capacity: u32) -> bool {
        u64::from(capacity) + HEADER_BYTES as u64 <= PAGE_SIZE
    }

    /// That of a value in the first place.
    pub fn first(len: usize) -> Self {
        Self { start: HEADER_BYTES as u32, len: len as u32 }
    }

    /// The start of an extent with `value` in the first place.
    pub fn first_with(value: &[u8]) -> Vec<u8> {
        [&Self::first(value.len()).to_bytes(), value].concat()
    }

    /// That of a value in the place that this one is not in.
    pub fn other(self, capacity: u32, len: usize) -> Self {
        let first = Self::first(len);
        if self.start == first.start {
            Self { start: first.start + capacity, ..first }
        } else {
            first
        }
    }

    pub fn start(self) -> u64 {
        self.start.into()
    }

    /// The value's bytes, if they lie within an extent of this length.
    pub fn value_in(self, extent_bytes: u32) -> Option<Range<u32>> {
        let end = self.start.checked_add(self.len).filter(|&end| end <= extent_bytes)?;
        (self.start >= HEADER_BYTES as u32).then_some(self.start..end)
    }

    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        (u64::from(self.len) << 32 | u64::from(self.start)).to_le_bytes()
    }
}

impl From<[u8; HEADER_BYTES]> for Header {
    fn from(bytes: [u8; HEADER_BYTES]) -> Self {
        let both = u64::from_le_bytes(bytes);
        Self { start: both as u32, len: (both >> 32) as u32 }
    }
}
