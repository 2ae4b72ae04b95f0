//! Where things lie on the medium. docs/kv.md describes the format.

use core::ops::Range;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{Fault, Medium, PAGE_BYTES};

const MAGIC: [u8; 8] = *b"SKERRYKV";
const VERSION: u32 = 1;
/// The smallest medium that can be formatted.
pub const LEAST_BYTES: u64 = 64 << 10;
const SEGMENT_BYTES: Range<u64> = 256..1 << 20;
/// A segment ends with the number of the next one.
pub const LINK_BYTES: u64 = 8;

/// The number of a segment of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment(pub u32);

/// The first bytes of the medium.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Superblock {
    magic: [u8; 8],
    version: U32,
    segment_bytes: U32,
    /// The lending area lies between the first page and this.
    first_segment: U64,
    tail_segment: U32,
    tail_offset: U32,
}

impl Superblock {
    /// That of the medium, or else a new one, which is not written yet.
    pub fn read(medium: &dyn Medium) -> Result<(Self, bool), Fault> {
        if medium.size() < LEAST_BYTES {
            return Err(Fault::TooSmall);
        }
        let mut block = Self::new_zeroed();
        medium.read(0, block.as_mut_bytes())?;
        if block.as_bytes().iter().all(|&byte| byte == 0) {
            return Ok((Self::new(medium.size()), false));
        }
        if block.magic != MAGIC {
            return Err(Fault::Foreign);
        }
        if block.version != VERSION {
            return Err(Fault::Version(block.version.get()));
        }
        let segment_bytes = u64::from(block.segment_bytes.get());
        let is_sound = (SEGMENT_BYTES.start..=SEGMENT_BYTES.end).contains(&segment_bytes)
            && segment_bytes.is_power_of_two()
            && block.first_segment.get().is_multiple_of(PAGE_BYTES)
            && (2 * PAGE_BYTES..medium.size() / 2).contains(&block.first_segment.get())
            && block.tail_offset.get().is_multiple_of(8)
            && u64::from(block.tail_offset.get()) < block.body_bytes();
        if is_sound { Ok((block, true)) } else { Err(Fault::Malformed) }
    }

    fn new(size: u64) -> Self {
        let segment_bytes = (1 << (size / 256).ilog2()).min(SEGMENT_BYTES.end);
        let lending_bytes = (size / 64).next_multiple_of(PAGE_BYTES).max(3 * PAGE_BYTES);
        Self {
            magic: MAGIC,
            version: VERSION.into(),
            segment_bytes: (segment_bytes as u32).into(),
            first_segment: (PAGE_BYTES + lending_bytes).into(),
            tail_segment: 0.into(),
            tail_offset: 0.into(),
        }
    }

    pub fn write(&self, medium: &dyn Medium) -> Result<(), Fault> {
        medium.write(0, self.as_bytes())
    }

    pub fn lending_area(&self) -> Range<u64> {
        PAGE_BYTES..self.first_segment.get()
    }

    /// How many segments a medium of this size has.
    pub fn segments(&self, size: u64) -> u32 {
        let count = (size - self.first_segment.get()) / u64::from(self.segment_bytes.get());
        count.try_into().unwrap_or(u32::MAX)
    }

    /// What a segment holds before its link.
    #[inline]
    pub fn body_bytes(&self) -> u64 {
        u64::from(self.segment_bytes.get()) - LINK_BYTES
    }

    #[inline]
    pub fn address(&self, segment: Segment, offset: u64) -> u64 {
        self.first_segment.get()
            + u64::from(segment.0) * u64::from(self.segment_bytes.get())
            + offset
    }

    /// Where the log starts.
    pub fn tail(&self) -> (Segment, u64) {
        (Segment(self.tail_segment.get()), self.tail_offset.get().into())
    }

    pub fn set_tail(&mut self, segment: Segment, offset: u64) {
        (self.tail_segment, self.tail_offset) = (segment.0.into(), (offset as u32).into());
    }
}

/// What precedes the changes of one commit. A header of zeros ends the log.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FrameHeader {
    pub len: U32,
    checksum: U32,
}

impl FrameHeader {
    pub const BYTES: usize = size_of::<Self>();
    pub const END: Self = Self { len: U32::ZERO, checksum: U32::ZERO };

    /// The NVM verifies each block. The checksum tells blocks of different ages apart, as a salvage
    /// may leave them.
    #[inline]
    pub fn of(changes: &[u8]) -> Self {
        let mix = |sum: u64, word: [u8; 8]| {
            (sum ^ u64::from_le_bytes(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
        };
        let (words, rest) = changes.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let sum = mix(words.iter().copied().fold(changes.len() as u64, mix), last);
        Self { len: (changes.len() as u32).into(), checksum: (sum as u32).into() }
    }

    /// What a frame with so many bytes of changes takes, up to the next header.
    #[inline]
    pub fn frame_bytes(len: usize) -> u64 {
        (Self::BYTES + len.next_multiple_of(Self::BYTES)) as u64
    }
}
