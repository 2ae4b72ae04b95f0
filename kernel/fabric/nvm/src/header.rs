//! The image's header, by which a wrong image is refused with its cause before anything is stored.
//!
//! | Bytes | Field |
//! |---|---|
//! | 0..8, 8..12 | magic and version, as on the chip |
//! | 16..32 | id |
//! | 32..40, 40..48 | the stamp's epoch and boot |
//! | 48..52 | size in pages |
//! | 56..64 | MAC |
//!
//! The header only explains. It is the tree that keeps stale bytes from being read.

use core::cmp::Ordering;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use crate::layout::{BLOCK_BYTES, Block, VERSION, image_bytes};
use crate::redo::Redo;
use crate::{Error, Media, Medium, Registers, Result};

const ID: Range<usize> = 16..32;
const EPOCH: Range<usize> = 32..40;
const BOOT: Range<usize> = 40..48;
const PAGES: Range<usize> = 48..52;
const MAC: Range<usize> = 56..64;

/// Names a moment in the life of an NVM. Both media carry it, and it changes with a boot's first
/// write and with its shutdown.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub epoch: u64,
    /// Random, to tell apart copies that have reached the same epoch.
    pub boot: u64,
}

/// The magic and version with which a medium starts.
pub fn signature(medium: Medium) -> [u8; 12] {
    let mut signature = match medium {
        Medium::Image => *b"SKERRYNV....",
        Medium::Chip => *b"SKERRYCH....",
    };
    signature[8..].copy_from_slice(&VERSION.to_le_bytes());
    signature
}

pub fn check_size(media: &impl Media, medium: Medium, expected: u64) -> Result<()> {
    let found = media.size(medium);
    if found < expected { Err(Error::Truncated { medium, found, expected }) } else { Ok(()) }
}

/// Checks the magic and version of a medium that should have `expected` bytes.
pub fn check_format(media: &impl Media, medium: Medium, expected: u64) -> Result<()> {
    if media.size(medium) < BLOCK_BYTES as u64 {
        return check_size(media, medium, expected);
    }
    if media.fetch::<8>(medium, 0)? != signature(medium)[..8] {
        return Err(Error::Unrecognised(medium));
    }
    match u32::from_le_bytes(media.fetch(medium, 8)?) {
        VERSION => Ok(()),
        0 => Err(Error::DamagedHeader(medium)),
        version => Err(Error::NewerVersion(medium, version)),
    }
}

/// Checks that the image, once `redo` is finished, is the one that the chip expects.
pub fn check(media: &impl Media, redo: &Redo, registers: &Registers) -> Result<()> {
    let bytes = image_bytes(registers.bytes());
    check_format(media, Medium::Image, bytes)?;
    let found: Block = redo.preview(media, Medium::Image, 0)?;
    let expected = expected(registers);
    if found[ID] != expected[ID] {
        return Err(Error::Foreign);
    }
    if found == expected {
        return check_size(media, Medium::Image, bytes);
    }
    if found != authenticated(found, registers) {
        return Err(Error::DamagedHeader(Medium::Image));
    }
    // The epoch is little-endian, so its bytes compare from the last.
    Err(match found[EPOCH].iter().rev().cmp(expected[EPOCH].iter().rev()) {
        Ordering::Less => Error::RolledBack(Medium::Image),
        Ordering::Greater => Error::RolledBack(Medium::Chip),
        Ordering::Equal => Error::Diverged,
    })
}

/// Stores the part that never changes. No redo record holds it, so none can disguise a foreign image.
pub fn store_identity(media: &mut impl Media, registers: &Registers) -> Result<()> {
    media.store(Medium::Image, 0, &expected(registers)[..ID.end])
}

/// Adds the rest to a redo record.
pub fn push(registers: &Registers, redo: &mut Redo) {
    redo.push(Medium::Image, ID.end as u64, &expected(registers)[ID.end..]);
}

fn expected(registers: &Registers) -> Block {
    let mut header = [0; BLOCK_BYTES];
    let signature = signature(Medium::Image);
    header[..signature.len()].copy_from_slice(&signature);
    header[ID].copy_from_slice(&registers.id);
    header[EPOCH].copy_from_slice(&registers.stamp.epoch.to_le_bytes());
    header[BOOT].copy_from_slice(&registers.stamp.boot.to_le_bytes());
    header[PAGES].copy_from_slice(&registers.table.pages.to_le_bytes());
    authenticated(header, registers)
}

fn authenticated(mut header: Block, registers: &Registers) -> Block {
    header[MAC].fill(0);
    let mac = registers.keys().header_mac(&header);
    header[MAC].copy_from_slice(&mac);
    header
}
