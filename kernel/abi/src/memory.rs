//! Addresses and ranges.

use serde::{Deserialize, Serialize};

use crate::packed::Packed;
use crate::{Error, Result};

/// The unit of allocation and mapping, in bytes.
pub const PAGE_SIZE: u64 = 4096;

macro_rules! addresses {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, Packed)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        impl core::ops::Add<u64> for $name {
            type Output = Self;

            #[inline]
            fn add(self, bytes: u64) -> Self {
                Self(self.0 + bytes)
            }
        }
    )*};
}

addresses! {
    /// An address in DRAM.
    PhysAddr;
    /// An address in one PE's address space.
    VirtAddr;
}

/// A run of bytes, ports, names or groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub struct Span {
    pub start: u64,
    pub len: u64,
}

impl Span {
    pub const fn new(start: u64, len: u64) -> Self {
        Self { start, len }
    }

    /// One past the last element. Only for spans known not to wrap.
    pub const fn end(self) -> u64 {
        self.start + self.len
    }

    pub const fn contains(self, element: u64) -> bool {
        element >= self.start && element - self.start < self.len
    }

    /// The elements that `part` names, counting from this span's start.
    ///
    /// This is the one checked way from a range that a program supplies to one that is safe to use.
    #[inline]
    pub const fn narrow(self, part: Span) -> Result<Span> {
        if part.start > self.len || part.len > self.len - part.start {
            return Err(Error::OutOfRange);
        }
        Ok(Span::new(self.start + part.start, part.len))
    }

    /// The address of each page, for a span of DRAM.
    pub fn pages(self) -> impl Iterator<Item = PhysAddr> {
        (self.start..self.end()).step_by(PAGE_SIZE as usize).map(PhysAddr)
    }

    /// Whether this is one or more whole pages.
    pub const fn is_pages(self) -> bool {
        self.len > 0 && (self.start | self.len).is_multiple_of(PAGE_SIZE)
    }
}

/// What lies behind a memory address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub enum Space {
    Dram,
    /// A device's registers: mapped uncached, or accessed 1, 2, 4 or 8 aligned bytes at a time.
    Registers,
    /// Reached only by reads and writes, which the NVM controller encrypts and verifies.
    Nvm,
}

/// Bytes in one [`Space`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub struct Region {
    pub space: Space,
    pub span: Span,
}

impl Region {
    pub const fn dram(span: Span) -> Self {
        Self { space: Space::Dram, span }
    }

    /// See [`Span::narrow`].
    #[inline]
    pub fn narrow(self, part: Span) -> Result<Self> {
        Ok(Self { span: self.span.narrow(part)?, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrowing_stays_inside_and_never_wraps() {
        let span = Span::new(100, 10);
        assert_eq!(span.narrow(Span::new(4, 6)), Ok(Span::new(104, 6)));
        assert_eq!(span.narrow(Span::new(10, 0)), Ok(Span::new(110, 0)));
        for (start, len) in [(4, 7), (11, 0), (u64::MAX, 2), (2, u64::MAX)] {
            assert_eq!(span.narrow(Span::new(start, len)), Err(Error::OutOfRange));
        }
    }
}
