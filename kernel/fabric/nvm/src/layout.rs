//! Where things are in the image and on the chip.
//!
//! ```text
//! image    header | segment | segment | ...
//! segment  persistent tree | volatile tree | up to 32,768 frames
//! tree     counter blocks | level 1 | ... | level 5
//! frame    a copy of the major counter | 64 MACs | 64 blocks
//! chip     magic and version | registers | roots | ready bit | redo record
//! ```
//!
//! No offset depends on the NVM's size, so growing it moves nothing.

use crate::Area;

/// The format of both media.
pub const VERSION: u32 = 1;
/// The unit that is encrypted and authenticated, and the size of a tree node.
pub const BLOCK_BYTES: usize = 64;
/// The unit that is written atomically, and that shares a major counter.
pub const PAGE_BYTES: usize = 4096;
/// The largest NVM.
pub const MAX_BYTES: u64 = MAX_SEGMENTS as u64 * SEGMENT_PAGES as u64 * PAGE_BYTES as u64;
/// The size of the chip.
pub const CHIP_BYTES: u64 = 16 << 10;

pub const PAGE_BLOCKS: usize = PAGE_BYTES / BLOCK_BYTES;
pub const MAC_BYTES: usize = 8;
pub const ARITY: u32 = (BLOCK_BYTES / MAC_BYTES) as u32;
pub const MAX_SEGMENTS: u32 = 512;
pub const SEGMENT_PAGES: u32 = ARITY.pow(Level::TOP.0 as u32);

pub const REGISTERS_OFFSET: u64 = 64;
pub const ROOTS_OFFSET: u64 = 4096;
pub const READY_OFFSET: u64 = 8192;
pub const REDO_OFFSET: u64 = READY_OFFSET + 64;

const HEADER_BYTES: u64 = 4096;
const FRAME_BYTES: u64 = (BLOCK_BYTES + PAGE_BLOCKS * MAC_BYTES + PAGE_BYTES) as u64;
const TREE_BYTES: u64 = LEVEL_OFFSETS[Level::COUNT].next_multiple_of(4096);
const SEGMENT_BYTES: u64 = 2 * TREE_BYTES + SEGMENT_PAGES as u64 * FRAME_BYTES;
/// Where each level starts in a tree, and where the last one ends.
const LEVEL_OFFSETS: [u64; Level::COUNT + 1] = {
    let mut offsets = [0; Level::COUNT + 1];
    let mut level = 0;
    while level < Level::COUNT {
        let nodes = Level(level as u8).nodes_per_segment();
        offsets[level + 1] = offsets[level] + nodes as u64 * BLOCK_BYTES as u64;
        level += 1;
    }
    offsets
};

/// The bytes of a data block, a counter block or a tree node.
pub type Block = [u8; BLOCK_BYTES];

/// The size of the image of an NVM that holds `bytes`. It is whole 2 MiB pages, for mapping.
pub fn image_bytes(bytes: u64) -> u64 {
    let pages = bytes.clamp(1, MAX_BYTES).div_ceil(PAGE_BYTES as u64) as u32;
    Page(pages - 1).end_offset().next_multiple_of(2 << 20)
}

/// A height in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level(pub u8);

impl Level {
    pub const COUNTERS: Self = Self(0);
    /// One node here covers a segment, and the chip holds its MAC.
    pub const TOP: Self = Self(5);
    pub const COUNT: usize = Self::TOP.0 as usize + 1;

    /// How many pages one node covers.
    pub const fn pages(self) -> u32 {
        1 << (ARITY.ilog2() * self.0 as u32)
    }

    const fn nodes_per_segment(self) -> u32 {
        SEGMENT_PAGES / self.pages()
    }
}

/// A page by its place in the image, whichever region it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Page(pub u32);

impl Page {
    pub fn major_offset(self) -> u64 {
        let frames = segment_offset(self.0 / SEGMENT_PAGES) + 2 * TREE_BYTES;
        frames + u64::from(self.0 % SEGMENT_PAGES) * FRAME_BYTES
    }

    pub fn mac_offset(self, block: usize) -> u64 {
        self.major_offset() + (BLOCK_BYTES + block * MAC_BYTES) as u64
    }

    pub fn block_offset(self, block: usize) -> u64 {
        self.mac_offset(PAGE_BLOCKS) + (block * BLOCK_BYTES) as u64
    }

    pub fn end_offset(self) -> u64 {
        self.block_offset(PAGE_BLOCKS)
    }

    /// The page and block whose data lie at this offset of the image.
    #[cfg(feature = "host")]
    pub fn with_block_at(offset: u64) -> Option<(Self, usize)> {
        let offset = offset.checked_sub(HEADER_BYTES)?;
        let frame = (offset % SEGMENT_BYTES).checked_sub(2 * TREE_BYTES)? / FRAME_BYTES;
        let page = Self((offset / SEGMENT_BYTES) as u32 * SEGMENT_PAGES + frame as u32);
        let inside = (HEADER_BYTES + offset).checked_sub(page.block_offset(0))?;
        Some((page, inside as usize / BLOCK_BYTES))
    }

    /// Its counter block in the tree of `area`.
    pub fn counters(self, area: Area) -> Node {
        Node { area, level: Level::COUNTERS, index: self.0 }
    }
}

/// A counter block or a tree node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub area: Area,
    pub level: Level,
    /// Counts through all segments.
    pub index: u32,
}

impl Node {
    /// The top nodes of the persistent tree over the first `pages` pages.
    pub fn tops(pages: u32) -> impl Iterator<Item = Self> {
        let top = |index| Self { area: Area::Persistent, level: Level::TOP, index };
        (0..pages.div_ceil(SEGMENT_PAGES)).map(top)
    }

    pub fn parent(self) -> Option<Self> {
        let level = Level(self.level.0 + 1);
        (level <= Level::TOP).then_some(Self { level, index: self.index / ARITY, ..self })
    }

    /// Only for nodes above the counters.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let level = Level(self.level.0 - 1);
        (0..ARITY).map(move |slot| Self { level, index: self.index * ARITY + slot, ..self })
    }

    /// Which of its parent's MACs is its own.
    pub fn slot(self) -> usize {
        (self.index % ARITY) as usize
    }

    pub fn first_page(self) -> Page {
        Page(self.index * self.level.pages())
    }

    pub fn offset(self) -> u64 {
        let first = self.first_page().0;
        let tree = segment_offset(first / SEGMENT_PAGES) + self.area as u64 * TREE_BYTES;
        let position = self.index & (self.level.nodes_per_segment() - 1);
        tree + LEVEL_OFFSETS[usize::from(self.level.0)] + u64::from(position) * BLOCK_BYTES as u64
    }

    /// Where the chip holds the MAC of this top node.
    pub fn root_offset(self) -> u64 {
        ROOTS_OFFSET + u64::from(self.index) * MAC_BYTES as u64
    }
}

fn segment_offset(segment: u32) -> u64 {
    HEADER_BYTES + u64::from(segment) * SEGMENT_BYTES
}
