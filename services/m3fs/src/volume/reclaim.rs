//! Giving back what inodes no longer need.
//!
//! An inode is *unfinished* while it has no name but is still open, and while it has more blocks
//! past its size than one transaction can free. Unfinished inodes are on a stored list, and a mount
//! finishes them.

use super::Volume;
use crate::{Error, FileType, InodeId, Result, Storage};

/// How many steps of trimming are sure to fit the transaction that called for them.
const QUICK_STEPS: usize = 2;

impl<S: Storage> Volume<S> {
    /// Keeps an inode in being, even without a name, until [`Self::unpin`].
    pub fn pin(&mut self, id: InodeId) -> Result<()> {
        self.node(id)?.pins += 1;
        Ok(())
    }

    pub fn unpin(&mut self, id: InodeId) -> Result<()> {
        let node = self.node(id)?;
        node.pins = node.pins.saturating_sub(1);
        if node.pins > 0 || node.links > 0 {
            return Ok(());
        }
        self.change(|volume| volume.reclaim(id))
    }

    /// Carries out the journal's transaction, and finishes the unfinished.
    pub(super) fn recover(&mut self) -> Result<()> {
        self.store.journal.commit()?;
        while let Some(id) = self.store.unfinished {
            // It leaves the list with no successor, so a list that loops ends too.
            self.unfinished.push(id);
            self.change(|volume| volume.reclaim(id))?;
        }
        Ok(())
    }

    /// Gives back the blocks past an inode's size, and the inode itself if nobody can reach it.
    /// It may commit, so it comes last in an operation.
    pub(super) fn reclaim(&mut self, id: InodeId) -> Result<()> {
        let node = self.cache.get(&mut self.store, id)?;
        let (nameless, dead) = (node.links == 0, node.links == 0 && node.pins == 0);
        if dead || (nameless && node.kind == FileType::Directory) {
            node.size = 0;
            node.save(&mut self.store);
        }
        let trimmed = (0..QUICK_STEPS).any(|_| !node.trim_step(&mut self.store));
        if !trimmed {
            self.set_unfinished(id, true)?;
            let node = self.cache.get(&mut self.store, id)?;
            loop {
                self.store.journal.commit_if_large()?;
                if !node.trim_step(&mut self.store) {
                    break;
                }
            }
        }
        self.set_unfinished(id, nameless && !dead)?;
        if dead {
            self.cache.remove(id);
            self.store.give_back_record(id);
        }
        Ok(())
    }

    /// Puts an inode on the list or takes it off.
    fn set_unfinished(&mut self, id: InodeId, unfinished: bool) -> Result<()> {
        if !self.store.journal.persistent {
            return Ok(());
        }
        match (self.unfinished.iter().rposition(|&listed| listed == id), unfinished) {
            (None, true) => {
                self.set_next(Some(id), self.store.unfinished)?;
                self.unfinished.push(id);
                self.set_next(None, Some(id))
            }
            (Some(position), false) => {
                let next = self.node(id)?.next;
                if next == Some(id) {
                    return Err(Error::Corrupt);
                }
                self.unfinished.remove(position);
                self.set_next(self.unfinished.get(position).copied(), next)?;
                self.set_next(Some(id), None)
            }
            _ => Ok(()),
        }
    }

    /// Sets what follows `before` in the list, or else the list's head.
    fn set_next(&mut self, before: Option<InodeId>, next: Option<InodeId>) -> Result<()> {
        if let Some(before) = before {
            let node = self.cache.get(&mut self.store, before)?;
            node.next = next;
            node.save(&mut self.store);
        } else {
            self.store.unfinished = next;
            self.store.save_superblock();
        }
        Ok(())
    }
}
