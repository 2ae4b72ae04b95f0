//! Recently read lines, so that a short load seldom has to decrypt and verify.
//!
//! It is always right, because windows cannot write and every write passes through the store.

use alloc::vec;
use alloc::vec::Vec;

use crate::Result;
use crate::medium::{Address, Extent, LINE_BYTES, Medium};

const LINES: usize = 4096;
/// A longer read is quicker in one piece, and would push out more than it is worth.
const MAX_CACHED_BYTES: usize = 256;
const LINE: usize = LINE_BYTES as usize;
const EMPTY: u64 = u64::MAX;

pub struct Cache {
    /// The number of the line that each place holds.
    numbers: Vec<u64>,
    lines: Vec<[u8; LINE]>,
}

/// Mixing in the higher bits keeps lines apart that have the same offset in their pages.
#[inline]
fn place_of(number: u64) -> usize {
    (number ^ number >> LINES.ilog2()) as usize % LINES
}

impl Cache {
    pub fn new() -> Self {
        Self { numbers: vec![EMPTY; LINES], lines: vec![[0; LINE]; LINES] }
    }

    #[inline]
    pub fn read(
        &mut self,
        medium: &mut impl Medium,
        mut address: Address,
        mut buffer: &mut [u8],
    ) -> Result<()> {
        if buffer.len() > MAX_CACHED_BYTES {
            return medium.read(address, buffer);
        }
        while !buffer.is_empty() {
            let (number, skipped) = (address.0 / LINE_BYTES, address.0 as usize % LINE);
            let place = place_of(number);
            let (held, line) = (&mut self.numbers[place], &mut self.lines[place]);
            if *held != number {
                *held = EMPTY;
                medium.read(Address(number * LINE_BYTES), line)?;
                *held = number;
            }
            let (part, rest) = buffer.split_at_mut(buffer.len().min(LINE - skipped));
            part.copy_from_slice(&line[skipped..][..part.len()]);
            (address, buffer) = (address + part.len() as u64, rest);
        }
        Ok(())
    }

    pub fn forget(&mut self, extent: Extent) {
        for number in extent.start.0 / LINE_BYTES..extent.end().0.div_ceil(LINE_BYTES) {
            let held = &mut self.numbers[place_of(number)];
            if *held == number {
                *held = EMPTY;
            }
        }
    }
}
