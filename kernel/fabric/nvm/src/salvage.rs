//! The last resort, for media that no longer agree: after a crash of the host, or when an old or
//! truncated image is all there is.
//!
//! Every block whose own MAC holds is kept, and a new tree is built over them. Such a block was
//! once written at its address, but nothing proves that it is the latest. Any other block that
//! was written stays damaged. A salvage that is cut short can be run again.

use crate::counters::{Counter, Counters, MAX_MINOR, Majors};
use crate::frame::{Blocks, Frame};
use crate::keys::UNTOUCHED;
use crate::layout::{Level, Node, Page, image_bytes};
use crate::redo::Redo;
use crate::tree::{Stored, slot};
use crate::{Area, Entropy, Error, Media, Medium, Registers, Result, header};

/// What a salvage found, in blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Salvaged {
    pub kept: u64,
    pub lost: u64,
}

/// Salvages the persistent regions.
///
/// `extend` is asked to lengthen a truncated image with zeros. `progress` is told how many pages
/// are done, and of how many.
pub fn salvage<M: Media>(
    media: &mut M,
    entropy: Entropy,
    extend: impl FnOnce(&mut M, u64) -> Result<()>,
    mut progress: impl FnMut(u64, u64),
) -> Result<Salvaged> {
    let mut redo = Redo::new();
    let mut registers = Registers::load(media, &mut redo)?;
    let (keys, persistent_pages) = (registers.keys(), registers.table.persistent_pages());
    let mut stored = Stored { media, keys: &keys, persistent_pages };
    match header::check(stored.media, &redo, &registers) {
        Err(Error::Foreign | Error::Unrecognised(_)) if matches_a_root(&mut stored)? => {}
        Err(error) if !error.is_salvageable() => return Err(error),
        _ => {}
    }
    let intact_bytes = stored.media.size(Medium::Image);
    if intact_bytes < image_bytes(registers.bytes()) {
        extend(stored.media, image_bytes(registers.bytes()))?;
    }
    redo.check(stored.media)?;
    redo.finish(stored.media)?;

    let (_, random) = entropy.split();
    let majors = Majors::starting_at(random as u64);
    let mut salvager = Salvager { stored, redo, frame: Frame::new(), majors, intact_bytes };
    let mut salvaged = Salvaged::default();
    for page in 0..persistent_pages {
        let (kept, lost) = salvager.salvage_page(Page(page))?;
        salvaged.kept += kept.count();
        salvaged.lost += lost.count();
        progress(u64::from(page) + 1, persistent_pages.into());
    }

    let Salvager { mut stored, mut redo, .. } = salvager;
    for top in Node::tops(persistent_pages) {
        let root = stored.rebuild(top, Level::COUNTERS)?;
        redo.push(Medium::Chip, top.root_offset(), &root);
        redo.commit(stored.media)?;
    }
    header::store_identity(media, &registers)?;
    registers.unflushed = None;
    registers.stamp.boot = (random >> 64) as u64;
    registers.commit(media, &mut redo)?;
    Ok(salvaged)
}

/// Whether the tree proves that an image with no usable header belongs to this chip.
fn matches_a_root(stored: &mut Stored<impl Media>) -> Result<bool> {
    for top in Node::tops(stored.persistent_pages) {
        let root = stored.media.fetch(Medium::Chip, top.root_offset())?;
        let present = top.first_page().major_offset() <= stored.media.size(Medium::Image);
        if present && root != UNTOUCHED && stored.derive(top, Level::COUNTERS)? == root {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Salvager<'a, M> {
    stored: Stored<'a, M>,
    redo: Redo,
    frame: Frame,
    majors: Majors,
    /// How much of the image there was before it was extended.
    intact_bytes: u64,
}

impl<M: Media> Salvager<'_, M> {
    /// Makes a page's counters agree with its blocks. Returns the blocks kept, and those lost.
    fn salvage_page(&mut self, page: Page) -> Result<(Blocks, Blocks)> {
        let leaf = page.counters(Area::Persistent);
        let counters = Counters(self.stored.media.fetch(Medium::Image, leaf.offset())?);
        let copy = u64::from_le_bytes(self.stored.media.fetch(Medium::Image, page.major_offset())?);
        let vanished = counters == Counters::UNTOUCHED && self.was_written(leaf)?;
        if counters == Counters::UNTOUCHED && copy == 0 && !vanished {
            return Ok((Blocks::NONE, Blocks::NONE));
        }

        let (keys, frame) = (self.stored.keys, &mut self.frame);
        frame.load(self.stored.media, page, Blocks::ALL)?;
        let written = counters.written(Blocks::ALL);
        let current = written - frame.open(keys, page, &counters, written);
        // The others may be older or newer than the counters: try every version that is possible.
        let majors = [Some(copy), Some(counters.major()).filter(|&major| major != copy)];
        let versions = |major| (1..=MAX_MINOR).map(move |minor| Counter { major, minor });
        let found = (Blocks::ALL - current).iter().filter(|&block| {
            let mut versions = majors.into_iter().flatten().flat_map(versions);
            frame.has_mac(block) && versions.any(|it| frame.open_block(keys, page, block, it))
        });
        let found: Blocks = found.collect();
        let kept = current | found;
        let lost = if vanished && kept == Blocks::NONE { Blocks::ALL } else { written - kept };

        if found != Blocks::NONE || vanished {
            let counters = Counters::new(self.majors.draw(), kept | lost);
            frame.seal(keys, page, &counters, kept);
            self.redo.push(Medium::Image, leaf.offset(), &counters.0);
            if kept != Blocks::NONE {
                self.redo.push(Medium::Image, page.major_offset(), &counters.major().to_le_bytes());
            }
            for (offset, bytes) in frame.stores(page, kept) {
                self.redo.push(Medium::Image, offset, bytes);
            }
            self.redo.commit(self.stored.media)?;
        }
        Ok((kept, lost))
    }

    /// Whether a page whose counters are zeros may have been written, and so must not read as zeros.
    fn was_written(&self, leaf: Node) -> Result<bool> {
        let mut node = leaf;
        // The lowest ancestor that the image still had decides.
        while let Some(parent) = node.parent() {
            if parent.offset() < self.intact_bytes {
                let mut bytes = self.stored.media.fetch(Medium::Image, parent.offset())?;
                return Ok(*slot(&mut bytes, node) != UNTOUCHED);
            }
            node = parent;
        }
        let root = self.stored.media.fetch(Medium::Chip, node.root_offset())?;
        Ok(leaf.offset() >= self.intact_bytes && root != UNTOUCHED)
    }
}
