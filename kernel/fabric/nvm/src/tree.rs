//! The Bonsai Merkle trees, which prove that a counter block is the latest.
//!
//! A node holds the MACs of its eight children, and a root is the MAC of a segment's top node.
//! Persistent roots are on the chip. Volatile roots start each boot as [`UNTOUCHED`], which
//! empties that area without a walk.
//!
//! A write updates its whole path in the cache, and the root. Only the persistent tree's levels
//! up to the persist level are stored with it; other nodes reach the image when they are evicted.

use crate::cache::{Cache, Line, State};
use crate::counters::Counters;
use crate::keys::{Keys, Mac, UNTOUCHED};
use crate::layout::{BLOCK_BYTES, Block, Level, MAC_BYTES, MAX_SEGMENTS, Node};
use crate::redo::Redo;
use crate::{Area, Media, Medium, Result};

/// What the trees keep between accesses, and lose with the power.
pub struct Memory {
    cache: Cache,
    volatile_roots: [Mac; MAX_SEGMENTS as usize],
    /// How many nodes failed verification and were rebuilt from their descendants.
    pub repairs: u64,
}

impl Memory {
    pub const fn new() -> Self {
        Self { cache: Cache::new(), volatile_roots: [UNTOUCHED; _], repairs: 0 }
    }

    pub fn clear(&mut self) {
        self.cache.clear();
        self.volatile_roots.fill(UNTOUCHED);
        self.repairs = 0;
    }

    /// Stores the persistent nodes that are newer than the image.
    pub fn flush(&mut self, media: &mut impl Media) -> Result<()> {
        let mut lines = self.cache.lines.iter_mut();
        lines.try_for_each(|line| match line.node.area {
            Area::Persistent => write_back(line, media),
            Area::Volatile => Ok(()),
        })
    }
}

/// The nodes of one area as the image holds them, unverified.
pub struct Stored<'a, M> {
    pub media: &'a mut M,
    pub keys: &'a Keys,
    /// No page from this one on was ever written in the persistent area.
    pub persistent_pages: u32,
}

impl<M: Media> Stored<'_, M> {
    /// The MAC that `node` has if its descendants at `base` are right.
    pub fn derive(&mut self, node: Node, base: Level) -> Result<Mac> {
        self.climb(node, base, &mut |_, _, _| Ok(()))
    }

    /// Like [`derive`](Self::derive), and makes the nodes above `base` agree.
    pub fn rebuild(&mut self, node: Node, base: Level) -> Result<Mac> {
        self.climb(node, base, &mut |media, node, bytes| {
            // Storing only what differs keeps the image sparse.
            if media.fetch(Medium::Image, node.offset())? == *bytes {
                return Ok(());
            }
            media.store(Medium::Image, node.offset(), bytes)
        })
    }

    /// Rebuilds `node` from the highest level, `highest` or lower, that gives the `expected` MAC.
    /// If none does, it stores nothing.
    fn repair(&mut self, node: Node, expected: Mac, highest: Level) -> Result<bool> {
        for base in (0..=highest.0).rev().map(Level) {
            if self.derive(node, base)? == expected {
                return self.rebuild(node, base).map(|_| true);
            }
        }
        Ok(false)
    }

    fn climb(
        &mut self,
        node: Node,
        base: Level,
        derived: &mut impl FnMut(&mut M, Node, &Block) -> Result<()>,
    ) -> Result<Mac> {
        if node.first_page().0 >= self.persistent_pages {
            return Ok(UNTOUCHED);
        }
        let mut bytes = [0; BLOCK_BYTES];
        if node.level == base {
            self.media.load(Medium::Image, node.offset(), &mut bytes)?;
        } else {
            for child in node.children() {
                *slot(&mut bytes, child) = self.climb(child, base, derived)?;
            }
            derived(self.media, node, &bytes)?;
        }
        Ok(self.keys.node_mac(node, &bytes))
    }
}

/// The verified tree of one area.
pub struct Tree<'a, M> {
    pub stored: Stored<'a, M>,
    pub memory: &'a mut Memory,
}

impl<M: Media> Tree<'_, M> {
    /// A node or counter block, verified, or `None` if it is lost.
    #[inline]
    pub fn get(&mut self, node: Node) -> Result<Option<&mut Block>> {
        if !self.memory.cache.line(node).holds(node) {
            self.fill(node)?;
        }
        let line = self.memory.cache.line(node);
        Ok((line.state != State::Lost).then_some(&mut line.bytes))
    }

    /// Caches all the ancestors of `leaf`, and tells whether none is lost.
    pub fn hold_path(&mut self, leaf: Node) -> Result<bool> {
        for node in core::iter::successors(leaf.parent(), |node| node.parent()) {
            if self.get(node)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Replaces a counter block that is cached with its path. The stores that have to persist
    /// with it go to `redo`.
    pub fn update(&mut self, leaf: Node, counters: &Counters, persist: Level, redo: &mut Redo) {
        let persistent = leaf.area == Area::Persistent;
        let mut line = self.memory.cache.line(leaf);
        line.bytes = counters.0;
        let (top, root) = loop {
            let node = line.node;
            line.state = State::Dirty;
            if persistent && node.level <= persist {
                redo.push(Medium::Image, node.offset(), &line.bytes);
                line.state = State::Clean;
            }
            let mac = self.stored.keys.node_mac(node, &line.bytes);
            let Some(parent) = node.parent() else { break (node, mac) };
            line = self.memory.cache.line(parent);
            *slot(&mut line.bytes, node) = mac;
        };
        if persistent {
            redo.push(Medium::Chip, top.root_offset(), &root);
        } else {
            self.memory.volatile_roots[top.index as usize] = root;
        }
    }

    /// Rebuilds a segment's levels above `persist` after a crash, and tells whether its top node
    /// can be verified.
    pub fn recover(&mut self, top: Node, persist: Level) -> Result<bool> {
        let root = self.root(top)?;
        Ok(root == UNTOUCHED || self.stored.repair(top, root, persist)? || self.get(top)?.is_some())
    }

    fn root(&self, top: Node) -> Result<Mac> {
        match top.area {
            Area::Persistent => self.stored.media.fetch(Medium::Chip, top.root_offset()),
            Area::Volatile => Ok(self.memory.volatile_roots[top.index as usize]),
        }
    }

    #[inline(never)]
    fn fill(&mut self, node: Node) -> Result<()> {
        let expected = match node.parent() {
            Some(parent) => self.get(parent)?.map(|bytes| *slot(bytes, node)),
            None => Some(self.root(node)?),
        };
        let verified = match expected {
            None => None,
            Some(UNTOUCHED) => Some([0; BLOCK_BYTES]),
            Some(mac) => match self.verify(node, mac)? {
                None if self.repair(node, mac)? => self.verify(node, mac)?,
                verified => verified,
            },
        };
        let line = self.memory.cache.line(node);
        write_back(line, self.stored.media)?;
        *line = match verified {
            Some(bytes) => Line { bytes, node, state: State::Clean },
            None => Line { bytes: [0; BLOCK_BYTES], node, state: State::Lost },
        };
        Ok(())
    }

    fn verify(&self, node: Node, expected: Mac) -> Result<Option<Block>> {
        let bytes = self.stored.media.fetch(Medium::Image, node.offset())?;
        Ok((self.stored.keys.node_mac(node, &bytes) == expected).then_some(bytes))
    }

    /// Counters have nothing to be rebuilt from, and under a volatile node lie earlier boots' bytes.
    #[cold]
    fn repair(&mut self, node: Node, expected: Mac) -> Result<bool> {
        if node.level == Level::COUNTERS || node.area == Area::Volatile {
            return Ok(false);
        }
        self.memory.flush(self.stored.media)?;
        let repaired = self.stored.repair(node, expected, Level(node.level.0 - 1))?;
        self.memory.repairs += u64::from(repaired);
        Ok(repaired)
    }
}

/// The MAC of `child` within its parent's bytes.
pub fn slot(parent: &mut Block, child: Node) -> &mut Mac {
    &mut parent.as_chunks_mut::<MAC_BYTES>().0[child.slot()]
}

fn write_back(line: &mut Line, media: &mut impl Media) -> Result<()> {
    if line.state == State::Dirty {
        media.store(Medium::Image, line.node.offset(), &line.bytes)?;
        line.state = State::Clean;
    }
    Ok(())
}
