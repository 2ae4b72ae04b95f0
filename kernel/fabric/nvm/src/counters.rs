//! Split counters: a 64-bit major for each page, and a 7-bit minor for each of its blocks.
//!
//! A pad must never repeat, even when the state is copied or restored from a backup. So a boot
//! encrypts only under majors that it drew itself, from a random starting point.

use crate::frame::Blocks;
use crate::layout::{BLOCK_BYTES, Block};

const MINOR_BITS: usize = 7;
pub const MAX_MINOR: u8 = (1 << MINOR_BITS) - 1;

/// One version of one block. A minor of zero means that the block was never written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub major: u64,
    pub minor: u8,
}

/// A counter block: the major, then the minors packed from the lowest bit up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counters(pub Block);

impl Counters {
    pub const UNTOUCHED: Self = Self([0; BLOCK_BYTES]);

    /// The first version of the `written` blocks under a new major.
    pub fn new(major: u64, written: Blocks) -> Self {
        let mut counters = Self::UNTOUCHED;
        counters.0[..8].copy_from_slice(&major.to_le_bytes());
        counters.advance(written);
        counters
    }

    pub fn major(&self) -> u64 {
        self.word(0)
    }

    pub fn of(&self, block: usize) -> Counter {
        let (offset, shift) = Self::place(block);
        Counter { major: self.major(), minor: (self.word(offset) >> shift) as u8 & MAX_MINOR }
    }

    /// Those of `blocks` that were ever written.
    pub fn written(&self, blocks: Blocks) -> Blocks {
        blocks.iter().filter(|&block| self.of(block).minor != 0).collect()
    }

    /// Whether no block is written.
    pub fn is_blank(&self) -> bool {
        self.0[8..] == Self::UNTOUCHED.0[8..]
    }

    pub fn can_advance(&self, blocks: Blocks) -> bool {
        blocks.iter().all(|block| self.of(block).minor < MAX_MINOR)
    }

    /// Only if it [can](Self::can_advance).
    pub fn advance(&mut self, blocks: Blocks) {
        for (offset, shift) in blocks.iter().map(Self::place) {
            let word = self.word(offset) + (1 << shift);
            self.0[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
        }
    }

    /// The word that holds a minor, and the minor's place in it. Eight minors fill seven bytes,
    /// and the word starts one byte before them so that the last does not overrun the block.
    fn place(block: usize) -> (usize, usize) {
        (7 + block / 8 * MINOR_BITS, 8 + block % 8 * MINOR_BITS)
    }

    fn word(&self, offset: usize) -> u64 {
        let mut word = [0; 8];
        word.copy_from_slice(&self.0[offset..offset + 8]);
        u64::from_le_bytes(word)
    }
}

/// The majors of one boot.
pub struct Majors {
    first: u64,
    drawn: u64,
}

impl Majors {
    pub fn starting_at(random: u64) -> Self {
        Self { first: random, drawn: 0 }
    }

    pub fn draw(&mut self) -> u64 {
        self.drawn += 1;
        self.first.wrapping_add(self.drawn - 1)
    }

    pub fn contains(&self, major: u64) -> bool {
        major.wrapping_sub(self.first) < self.drawn
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::PAGE_BLOCKS;

    #[test]
    fn each_minor_counts_to_its_limit_and_disturbs_no_other() {
        for block in 0..PAGE_BLOCKS {
            let one = Blocks::from_iter([block]);
            let mut counters = Counters::new(u64::MAX, Blocks::NONE);
            for minor in 1..=MAX_MINOR {
                assert!(counters.can_advance(one));
                counters.advance(one);
                assert_eq!(counters.of(block), Counter { major: u64::MAX, minor });
                assert_eq!(counters.written(Blocks::ALL), one);
            }
            assert!(!counters.can_advance(one));
        }
    }
}
