//! The running controller: boot, reads, writes and shutdown.

use core::borrow::BorrowMut;
use core::ops::Range;

use crate::counters::{Counters, Majors};
use crate::frame::{Blocks, Frame};
use crate::keys::Keys;
use crate::layout::{BLOCK_BYTES, MAC_BYTES, Node, PAGE_BLOCKS, PAGE_BYTES, Page};
use crate::redo::Redo;
use crate::tree::{self, Stored, Tree};
use crate::{Address, Area, Entropy, Error, Media, Medium, Registers, Result, setup};

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

/// The controller's caches and buffers. At about 300 KiB they are too large for the fabric's
/// stack, so the caller decides where they live.
pub struct Workspace {
    tree: tree::Memory,
    frame: Frame,
    redo: Redo,
}

impl Workspace {
    #[expect(clippy::new_without_default, reason = "it has to be made in a constant")]
    pub const fn new() -> Self {
        Self { tree: tree::Memory::new(), frame: Frame::new(), redo: Redo::new() }
    }
}

/// What a boot found after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovery {
    /// How many segments of 128 MiB cannot be verified at all.
    pub lost_segments: u32,
}

/// The state of one page's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageHealth {
    /// Those that were written and can be read.
    pub verified: Blocks,
    pub damaged: Blocks,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Nothing persistent was written yet, so the stamp is still that of an earlier boot.
    Reading,
    Writing,
    Offline,
}

/// The part of an access that lies in one page.
struct Piece {
    address: Address,
    area: Area,
    page: Page,
    bytes: Range<usize>,
}

impl Piece {
    fn damaged(&self, block: usize) -> Error {
        let skipped = (block * BLOCK_BYTES).saturating_sub(self.bytes.start);
        Error::Damaged(self.address + skipped as u64)
    }
}

pub struct Controller<M, W> {
    media: M,
    workspace: W,
    registers: Registers,
    persistent_pages: u32,
    /// By [`Area`].
    keys: [Keys; 2],
    majors: Majors,
    /// What this boot puts in the stamp.
    boot: u64,
    phase: Phase,
    recovery: Option<Recovery>,
}

impl<M: Media, W: BorrowMut<Workspace>> Controller<M, W> {
    /// Checks that the media belong together, and recovers if the last boot did not shut down.
    /// Media that are refused are not changed.
    pub fn boot(mut media: M, mut workspace: W, entropy: Entropy) -> Result<Self> {
        let Workspace { tree, redo, .. } = workspace.borrow_mut();
        tree.clear();
        let registers = setup::open(&media, redo)?;
        redo.finish(&mut media)?;
        let (volatile_secret, random) = entropy.split();
        let mut controller = Self {
            media,
            workspace,
            persistent_pages: registers.table.persistent_pages(),
            keys: [registers.keys(), Keys::derive(&volatile_secret)],
            registers,
            majors: Majors::starting_at(random as u64),
            boot: (random >> 64) as u64,
            phase: Phase::Reading,
            recovery: None,
        };
        controller.recover()?;
        Ok(controller)
    }

    pub fn registers(&self) -> &Registers {
        &self.registers
    }

    /// `None` if the last boot shut down, or wrote nothing.
    pub fn recovery(&self) -> Option<Recovery> {
        self.recovery
    }

    /// How many damaged tree nodes this boot has rebuilt from their descendants.
    pub fn repairs(&self) -> u64 {
        self.workspace.borrow().tree.repairs
    }

    /// Fills `bytes` from one region. After an error, they hold no byte that was not verified.
    pub fn read(&mut self, address: Address, bytes: &mut [u8]) -> Result<()> {
        self.access(address, bytes.len(), |this, piece, part| {
            let health = this.open(piece)?;
            if let Some(block) = health.damaged.first() {
                return Err(piece.damaged(block));
            }
            let frame = &mut this.workspace.borrow_mut().frame;
            bytes[part].copy_from_slice(&frame.bytes()[piece.bytes.clone()]);
            Ok(())
        })
    }

    /// Writes to one region, a page at a time and in order. Each page changes atomically.
    ///
    /// A damaged block, or a page with damaged counters, can only be overwritten whole.
    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        self.access(address, bytes.len(), |this, piece, part| this.write_piece(piece, &bytes[part]))
    }

    /// Writes `len` zeros. A whole page is only marked as unwritten, which costs no encryption.
    pub fn clear(&mut self, address: Address, len: usize) -> Result<()> {
        self.access(address, len, |this, piece, _| match piece.bytes.len() {
            PAGE_BYTES => this.discard(piece),
            len => this.write_piece(piece, &ZEROS[..len]),
        })
    }

    /// Verifies the page that holds `address`.
    pub fn examine(&mut self, address: Address) -> Result<PageHealth> {
        let mut health = PageHealth { verified: Blocks::NONE, damaged: Blocks::NONE };
        let start = Address(address.0 - address.0 % PAGE_BYTES as u64);
        self.access(start, PAGE_BYTES, |this, piece, _| this.open(piece).map(|it| health = it))?;
        Ok(health)
    }

    /// Stores what only the cache holds, so that the next boot need not recover, and goes offline.
    pub fn shut_down(&mut self) -> Result<()> {
        if core::mem::replace(&mut self.phase, Phase::Offline) == Phase::Offline {
            return Err(Error::Offline);
        }
        let Workspace { tree, redo, .. } = self.workspace.borrow_mut();
        if self.registers.unflushed.take().is_some() {
            tree.flush(&mut self.media)?;
            self.registers.commit(&mut self.media, redo)?;
        }
        Ok(())
    }

    fn recover(&mut self) -> Result<()> {
        let Some(persist) = self.registers.unflushed else { return Ok(()) };
        let mut lost_segments = 0;
        for top in Node::tops(self.persistent_pages) {
            let (mut tree, ..) = self.parts(Area::Persistent);
            lost_segments += u32::from(!tree.recover(top, persist.level())?);
        }
        self.recovery = Some(Recovery { lost_segments });
        Ok(())
    }

    /// Checks a range, then calls `each` with its pieces and their places in the caller's buffer.
    fn access(
        &mut self,
        start: Address,
        len: usize,
        mut each: impl FnMut(&mut Self, &Piece, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        if self.phase == Phase::Offline {
            return Err(Error::Offline);
        }
        if start.0 as usize % PAGE_BYTES + len > PAGE_BYTES {
            let last = Address(start.0.saturating_add(len as u64 - 1));
            let inside = last.offset() > start.offset() && (len as u64) <= crate::MAX_BYTES;
            self.registers.table.locate(last).filter(|_| inside).ok_or(Error::OutOfRange)?;
        }
        let mut done = 0;
        while done < len {
            let address = start + done as u64;
            let (area, page) = self.registers.table.locate(address).ok_or(Error::OutOfRange)?;
            let first = address.0 as usize % PAGE_BYTES;
            let count = (len - done).min(PAGE_BYTES - first);
            let piece = Piece { address, area, page, bytes: first..first + count };
            each(self, &piece, done..done + count).inspect_err(|error| {
                // When a medium fails, the cache may be ahead of it.
                if !matches!(error, Error::Damaged(_)) {
                    self.phase = Phase::Offline;
                }
            })?;
            done += count;
        }
        Ok(())
    }

    /// Leaves the plaintext of the piece's undamaged blocks in the frame.
    fn open(&mut self, piece: &Piece) -> Result<PageHealth> {
        let (mut tree, frame, ..) = self.parts(piece.area);
        let blocks = Blocks::touched_by(&piece.bytes);
        let Some(&mut counters) = tree.get(piece.page.counters(piece.area))? else {
            return Ok(PageHealth { verified: Blocks::NONE, damaged: blocks });
        };
        let counters = Counters(counters);
        let written = counters.written(blocks);
        frame.load(tree.stored.media, piece.page, written)?;
        let damaged = frame.open(tree.stored.keys, piece.page, &counters, blocks);
        Ok(PageHealth { verified: written - damaged, damaged })
    }

    fn write_piece(&mut self, piece: &Piece, bytes: &[u8]) -> Result<()> {
        let &Piece { area, page, .. } = piece;
        if area == Area::Persistent && self.phase == Phase::Reading {
            self.begin_writing()?;
        }
        let persist = self.registers.persist.level();
        let (mut tree, frame, redo, majors) = self.parts(area);
        let (keys, leaf) = (tree.stored.keys, page.counters(area));
        let (touched, filled) = (Blocks::touched_by(&piece.bytes), Blocks::filled_by(&piece.bytes));

        let mut counters = match (tree.hold_path(leaf)?, tree.get(leaf)?) {
            (true, Some(counters)) => Counters(*counters),
            (true, None) if filled == Blocks::ALL => Counters::UNTOUCHED,
            _ => return Err(piece.damaged(0)),
        };

        // A new major means encrypting again every block that the page has.
        let renew = filled == Blocks::ALL
            || !majors.contains(counters.major())
            || !counters.can_advance(touched);
        let changed =
            if renew { touched | counters.written(Blocks::ALL - touched) } else { touched };
        let kept = changed - filled;
        if kept != Blocks::NONE {
            frame.load(tree.stored.media, page, changed)?;
        }
        let damaged = frame.open(keys, page, &counters, kept);
        if let Some(block) = (damaged & touched).first() {
            return Err(piece.damaged(block));
        }

        frame.bytes()[piece.bytes.clone()].copy_from_slice(bytes);
        if renew {
            counters = Counters::new(majors.draw(), changed);
        } else {
            counters.advance(changed);
        }
        // A damaged block gets no new MAC, so it stays damaged.
        frame.seal(keys, page, &counters, changed - damaged);
        tree.update(leaf, &counters, persist, redo);

        let (media, stores) = (tree.stored.media, frame.stores(page, changed));
        if area == Area::Volatile {
            return stores
                .iter()
                .try_for_each(|(at, bytes)| media.store(Medium::Image, *at, bytes));
        }
        if renew {
            redo.push(Medium::Image, page.major_offset(), &counters.major().to_le_bytes());
        }
        stores.iter().for_each(|(at, bytes)| redo.push(Medium::Image, *at, bytes));
        redo.commit(media)
    }

    fn discard(&mut self, piece: &Piece) -> Result<()> {
        let &Piece { area, page, .. } = piece;
        let leaf = page.counters(area);
        let counters = self.parts(area).0.get(leaf)?.map(|counters| Counters(*counters));
        if counters.is_some_and(|counters| counters.is_blank()) {
            return Ok(());
        }
        if area == Area::Persistent && self.phase == Phase::Reading {
            self.begin_writing()?;
        }
        let persist = self.registers.persist.level();
        let (mut tree, _, redo, majors) = self.parts(area);
        if !tree.hold_path(leaf)? {
            return Err(piece.damaged(0));
        }
        // The minors start again, so the major must be new.
        let counters = Counters::new(majors.draw(), Blocks::NONE);
        tree.update(leaf, &counters, persist, redo);
        if area == Area::Volatile {
            return Ok(());
        }
        // Without their MACs, the old blocks do not come back in a salvage either.
        redo.push(Medium::Image, page.major_offset(), &counters.major().to_le_bytes());
        redo.push(Medium::Image, page.mac_offset(0), &ZEROS[..PAGE_BLOCKS * MAC_BYTES]);
        redo.commit(tree.stored.media)
    }

    /// Notes on the chip that a crash from now on needs recovery, and outdates copies of the image.
    #[cold]
    fn begin_writing(&mut self) -> Result<()> {
        self.phase = Phase::Writing;
        self.registers.unflushed = Some(self.registers.persist);
        self.registers.stamp.boot = self.boot;
        self.registers.commit(&mut self.media, &mut self.workspace.borrow_mut().redo)
    }

    fn parts(&mut self, area: Area) -> (Tree<'_, M>, &mut Frame, &mut Redo, &mut Majors) {
        let Workspace { tree: memory, frame, redo } = self.workspace.borrow_mut();
        let (media, keys) = (&mut self.media, &self.keys[area as usize]);
        let stored = Stored { media, keys, persistent_pages: self.persistent_pages };
        (Tree { stored, memory }, frame, redo, &mut self.majors)
    }
}
