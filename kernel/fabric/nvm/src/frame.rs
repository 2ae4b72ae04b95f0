//! A private copy of a page's blocks and MACs. The image can change under the controller, so
//! bytes are verified here and used from here.

use core::ops::{BitAnd, BitOr, Range, Sub};

use crate::counters::{Counter, Counters};
use crate::keys::{Keys, Mac, Pad, pad_seed};
use crate::layout::{BLOCK_BYTES, Block, MAC_BYTES, PAGE_BLOCKS, Page};
use crate::{Media, Medium, Result};

/// Some of the blocks of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks(u64);

impl Blocks {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);

    /// The blocks that hold any of these bytes of a page.
    pub(crate) fn touched_by(bytes: &Range<usize>) -> Self {
        Self::below(bytes.end.div_ceil(BLOCK_BYTES)) - Self::below(bytes.start / BLOCK_BYTES)
    }

    /// The blocks that hold only these bytes of a page.
    pub(crate) fn filled_by(bytes: &Range<usize>) -> Self {
        Self::below(bytes.end / BLOCK_BYTES) - Self::below(bytes.start.div_ceil(BLOCK_BYTES))
    }

    fn below(end: usize) -> Self {
        Self(!u64::MAX.unbounded_shl(end as u32))
    }

    pub fn count(self) -> u64 {
        self.0.count_ones().into()
    }

    pub fn first(self) -> Option<usize> {
        (self != Self::NONE).then(|| self.0.trailing_zeros() as usize)
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        core::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
    }

    /// From the first to the last, with any gaps.
    fn span(self) -> Range<usize> {
        self.first().unwrap_or(0)..PAGE_BLOCKS - self.0.leading_zeros() as usize
    }
}

impl FromIterator<usize> for Blocks {
    fn from_iter<I: IntoIterator<Item = usize>>(blocks: I) -> Self {
        Self(blocks.into_iter().fold(0, |set, block| set | 1 << block))
    }
}

impl BitOr for Blocks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Blocks {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Blocks {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

pub struct Frame {
    macs: [Mac; PAGE_BLOCKS],
    blocks: [Block; PAGE_BLOCKS],
    pads: [Pad; PAGE_BLOCKS],
}

impl Frame {
    pub const fn new() -> Self {
        Self { macs: [[0; _]; _], blocks: [[0; _]; _], pads: [[[0; _]; _]; _] }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.blocks.as_flattened_mut()
    }

    /// Loads `blocks`, and those between them.
    pub fn load(&mut self, media: &impl Media, page: Page, blocks: Blocks) -> Result<()> {
        let span = blocks.span();
        if span.is_empty() {
            return Ok(());
        }
        let macs = self.macs[span.clone()].as_flattened_mut();
        media.load(Medium::Image, page.mac_offset(span.start), macs)?;
        let offset = page.block_offset(span.start);
        media.load(Medium::Image, offset, self.blocks[span].as_flattened_mut())
    }

    /// What to store in the image, and where, for `blocks` and those between them.
    pub fn stores(&self, page: Page, blocks: Blocks) -> [(u64, &[u8]); 2] {
        let span = blocks.span();
        [
            (page.mac_offset(span.start), self.macs[span.clone()].as_flattened()),
            (page.block_offset(span.start), self.blocks[span].as_flattened()),
        ]
    }

    /// Whether a loaded block has a MAC at all.
    pub fn has_mac(&self, block: usize) -> bool {
        self.macs[block] != [0; MAC_BYTES]
    }

    /// Decrypts a loaded block if its MAC holds for `counter`, and otherwise leaves it as it is.
    pub fn open_block(&mut self, keys: &Keys, page: Page, block: usize, counter: Counter) -> bool {
        let holds = self.holds(keys, page, block, counter);
        if holds {
            self.apply_pads(keys, page, Blocks::from_iter([block]), |_| counter);
        }
        holds
    }

    /// Turns `blocks` into plaintext, and returns those that are damaged. All that were ever
    /// written must be loaded.
    pub fn open(&mut self, keys: &Keys, page: Page, counters: &Counters, blocks: Blocks) -> Blocks {
        let written = counters.written(blocks);
        let verified = written.iter().filter(|&it| self.holds(keys, page, it, counters.of(it)));
        let verified = verified.collect();
        self.apply_pads(keys, page, verified, |block| counters.of(block));
        (blocks - written).iter().for_each(|block| self.blocks[block] = [0; BLOCK_BYTES]);
        written - verified
    }

    /// Encrypts and authenticates `blocks`, whose counters must be new.
    pub fn seal(&mut self, keys: &Keys, page: Page, counters: &Counters, blocks: Blocks) {
        self.apply_pads(keys, page, blocks, |block| counters.of(block));
        for block in blocks.iter() {
            self.macs[block] = keys.data_mac(page, block, counters.of(block), &self.blocks[block]);
        }
    }

    fn holds(&self, keys: &Keys, page: Page, block: usize, counter: Counter) -> bool {
        let mac = keys.data_mac(page, block, counter, &self.blocks[block]);
        // One comparison of whole words takes the same time wherever they differ.
        u64::from_ne_bytes(mac) == u64::from_ne_bytes(self.macs[block])
    }

    /// Encrypts or decrypts.
    fn apply_pads(
        &mut self,
        keys: &Keys,
        page: Page,
        blocks: Blocks,
        counter: impl Fn(usize) -> Counter,
    ) {
        if blocks == Blocks::NONE {
            return;
        }
        let pads = &mut self.pads[..blocks.count() as usize];
        for (pad, block) in pads.iter_mut().zip(blocks.iter()) {
            *pad = pad_seed(page, block, counter(block));
        }
        keys.make_pads(pads);
        for (pad, block) in pads.iter().zip(blocks.iter()) {
            for (part, pad) in self.blocks[block].as_chunks_mut().0.iter_mut().zip(pad) {
                *part = (u128::from_ne_bytes(*part) ^ u128::from_ne_bytes(*pad)).to_ne_bytes();
            }
        }
    }
}
