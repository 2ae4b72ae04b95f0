//! Counter blocks and tree nodes that have been verified, and so need not be again.
//!
//! Each level has direct-mapped lines of its own, so the nodes of one path never evict each other.

use crate::Area;
use crate::layout::{BLOCK_BYTES, Block, Level, Node};

/// How many lines each level has: 128 KiB of counters and 128 KiB of nodes, as in the paper.
const LINES: [usize; Level::COUNT] = [2048, 1024, 512, 256, 128, 128];
const FIRST_LINES: [usize; Level::COUNT + 1] = {
    let mut first = [0; Level::COUNT + 1];
    let mut level = 0;
    while level < Level::COUNT {
        first[level + 1] = first[level] + LINES[level];
        level += 1;
    }
    first
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Empty,
    /// The image needs no update.
    Clean,
    /// Newer than the image.
    Dirty,
    /// It failed verification and cannot be rebuilt, which is slow to find out again.
    Lost,
}

#[derive(Clone, Copy)]
pub struct Line {
    pub bytes: Block,
    pub node: Node,
    pub state: State,
}

impl Line {
    const EMPTY: Self = Self {
        bytes: [0; BLOCK_BYTES],
        node: Node { area: Area::Persistent, level: Level::COUNTERS, index: 0 },
        state: State::Empty,
    };

    pub fn holds(&self, node: Node) -> bool {
        self.node == node && self.state != State::Empty
    }
}

pub struct Cache {
    pub lines: [Line; FIRST_LINES[Level::COUNT]],
}

impl Cache {
    pub const fn new() -> Self {
        Self { lines: [Line::EMPTY; _] }
    }

    pub fn clear(&mut self) {
        self.lines.iter_mut().for_each(|line| line.state = State::Empty);
    }

    /// The one line in which `node` can be.
    #[inline]
    pub fn line(&mut self, node: Node) -> &mut Line {
        let level = usize::from(node.level.0);
        // The two trees have upper nodes of the same index, which should not compete.
        let position = node.index as usize + node.area as usize * LINES[level] / 2;
        &mut self.lines[FIRST_LINES[level] + (position & (LINES[level] - 1))]
    }
}
