//! What the server needs from the memory that it lives in.

use core::ops::{Add, Range};

use crate::Result;

/// The unit within which a write is atomic.
pub(crate) const PAGE_BYTES: u64 = 4096;
/// The unit in which memory is allocated and cached, and in which the NVM can be damaged.
pub(crate) const LINE_BYTES: u64 = 64;

/// A byte of the medium, by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub u64);

impl Add<u64> for Address {
    type Output = Self;

    #[inline]
    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

/// Consecutive bytes that lie within the medium.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: Address,
    pub len: u64,
}

impl Extent {
    pub(crate) fn of(start: Address, bytes: &[u8]) -> Self {
        Self { start, len: bytes.len() as u64 }
    }

    #[inline]
    pub fn end(self) -> Address {
        self.start + self.len
    }

    /// The starts of the aligned units of `unit` bytes that it touches lie in this range.
    pub(crate) fn units(self, unit: u64) -> Range<Address> {
        let first = if self.len == 0 { self.start.0 } else { self.start.0 / unit * unit };
        Address(first)..self.end()
    }

    pub(crate) fn is_within_a_page(self) -> bool {
        self.start.0 % PAGE_BYTES + self.len <= PAGE_BYTES
    }
}

/// A region of NVM. A write within one page is atomic, writes persist in order, and bytes that
/// were never written read as zeros.
pub trait Medium {
    /// A client's way to read part of it directly. Dropping it takes that away.
    type Window;

    fn size(&self) -> u64;

    fn read(&mut self, address: Address, buffer: &mut [u8]) -> Result<()>;

    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()>;

    /// Writes zeros.
    fn clear(&mut self, extent: Extent) -> Result<()>;

    fn window(&mut self, extent: Extent) -> Result<Self::Window>;
}
