//! The redo record, which makes several stores happen together or not at all.
//!
//! The stores are copied to the chip, the ready bit is set, they are made, and the bit is cleared.
//! A boot that finds the bit set makes them again.
//!
//! A record is a run of entries, ended by an empty one. An entry is a little-endian `u64` (16 bits
//! of length, one bit that is set for the chip, and the offset), followed by its bytes.

use crate::layout::{CHIP_BYTES, READY_OFFSET, REDO_OFFSET};
use crate::{Error, Media, Medium, Result};

const CAPACITY: usize = (CHIP_BYTES - REDO_OFFSET) as usize;
const HEAD_BYTES: usize = 8;

pub struct Redo {
    bytes: [u8; CAPACITY],
    len: usize,
}

struct Entry<'a> {
    medium: Medium,
    offset: u64,
    bytes: &'a [u8],
}

impl Redo {
    pub const fn new() -> Self {
        Self { bytes: [0; CAPACITY], len: 0 }
    }

    /// Adds a store. There is room for a whole frame, with its path through the tree.
    #[inline]
    pub fn push(&mut self, medium: Medium, offset: u64, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let head = bytes.len() as u64 | u64::from(medium == Medium::Chip) << 16 | offset << 17;
        let entry = &mut self.bytes[self.len..][..HEAD_BYTES + bytes.len()];
        entry[..HEAD_BYTES].copy_from_slice(&head.to_le_bytes());
        entry[HEAD_BYTES..].copy_from_slice(bytes);
        self.len += entry.len();
    }

    /// Makes the stores that were pushed, atomically.
    pub fn commit(&mut self, media: &mut impl Media) -> Result<()> {
        let end = self.len + HEAD_BYTES;
        self.bytes[self.len..end].fill(0);
        media.store(Medium::Chip, REDO_OFFSET, &self.bytes[..end])?;
        media.store(Medium::Chip, READY_OFFSET, &[1])?;
        self.finish(media)
    }

    /// Takes over the record on the chip if it is ready, and is otherwise left empty.
    pub fn resume(&mut self, media: &impl Media) -> Result<()> {
        self.len = 0;
        if media.fetch(Medium::Chip, READY_OFFSET)? != [0] {
            media.load(Medium::Chip, REDO_OFFSET, &mut self.bytes)?;
            self.len = CAPACITY;
        }
        Ok(())
    }

    /// Checks that a record which was taken over stays within the media.
    pub fn check(&self, media: &impl Media) -> Result<()> {
        let fits =
            |entry: Entry| entry.offset + entry.bytes.len() as u64 <= media.size(entry.medium);
        if self.entries().all(fits) { Ok(()) } else { Err(Error::DamagedHeader(Medium::Chip)) }
    }

    /// Makes the stores of a record that is ready, if there is one.
    pub fn finish(&mut self, media: &mut impl Media) -> Result<()> {
        if self.len == 0 {
            return Ok(());
        }
        for Entry { medium, offset, bytes } in self.entries() {
            media.store(medium, offset, bytes)?;
        }
        self.len = 0;
        media.store(Medium::Chip, READY_OFFSET, &[0])
    }

    /// Loads bytes as they will be when the record is finished. Its stores must lie wholly inside
    /// or outside them.
    pub fn preview<const N: usize>(
        &self,
        media: &impl Media,
        medium: Medium,
        offset: u64,
    ) -> Result<[u8; N]> {
        let mut bytes = media.fetch(medium, offset)?;
        for entry in self.entries().filter(|entry| entry.medium == medium) {
            let start = entry.offset.checked_sub(offset).map(|start| start as usize);
            let place = start.and_then(|start| bytes.get_mut(start..start + entry.bytes.len()));
            if let Some(place) = place {
                place.copy_from_slice(entry.bytes);
            }
        }
        Ok(bytes)
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = &self.bytes[..self.len];
        core::iter::from_fn(move || {
            let (head, tail) = rest.split_first_chunk()?;
            let head = u64::from_le_bytes(*head);
            let bytes;
            (bytes, rest) = tail.split_at_checked(usize::from(head as u16))?;
            let medium = if head >> 16 & 1 == 1 { Medium::Chip } else { Medium::Image };
            (!bytes.is_empty()).then_some(Entry { medium, offset: head >> 17, bytes })
        })
    }
}
