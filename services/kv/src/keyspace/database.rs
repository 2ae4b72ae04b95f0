//! One database. Its deadlines and totals follow its keys; nothing here is journalled.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::mem;

use super::{Entry, UnixMillis, Usage};
use crate::value::{Bytes, Table};

#[derive(Default)]
pub struct Database {
    pub keys: Table<Entry>,
    pub deadlines: BTreeSet<(UnixMillis, Bytes)>,
    pub usage: Usage,
    /// The lap has yet to visit the entries numbered below this.
    pub unvisited: usize,
    /// Keys that were given to entries before the lap came to them.
    pub stragglers: Vec<Bytes>,
}

impl Database {
    #[inline]
    pub fn insert(&mut self, key: &[u8], entry: Entry) {
        let deadline = entry.deadline;
        self.usage = self.usage + entry.usage(key);
        let old = self.keys.insert(key, entry);
        if let Some(old) = &old {
            self.usage = self.usage - old.usage(key);
        }
        self.move_deadline(key, old.and_then(|old| old.deadline), deadline);
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<Entry> {
        let entry = self.keys.remove(key)?;
        self.usage = self.usage - entry.usage(key);
        self.move_deadline(key, entry.deadline, None);
        Some(entry)
    }

    /// Returns whether the key exists.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<UnixMillis>) -> bool {
        let Some(entry) = self.keys.get_mut(key) else { return false };
        let old = mem::replace(&mut entry.deadline, deadline);
        self.move_deadline(key, old, deadline);
        true
    }

    /// Lets `edit` change a key's value.
    #[inline]
    pub fn edit<T>(&mut self, key: &[u8], edit: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let entry = self.keys.get_mut(key)?;
        let before = entry.usage(key);
        let result = edit(entry);
        self.usage = self.usage + entry.usage(key) - before;
        Some(result)
    }

    #[inline]
    fn move_deadline(&mut self, key: &[u8], old: Option<UnixMillis>, new: Option<UnixMillis>) {
        if old == new {
            return;
        }
        // The table's copy of a long key is shared.
        let position = self.keys.position(key);
        let key = position.map_or_else(|| key.into(), |index| self.keys.at(index).0.clone());
        if let Some(old) = old {
            self.deadlines.remove(&(old, key.clone()));
        }
        self.deadlines.extend(new.map(|new| (new, key)));
    }

    /// Frees about `count` keys and elements of a flushed database. Returns whether that was all.
    pub fn dismantle(&mut self, mut count: usize) -> bool {
        while count > 0 && !self.keys.is_empty() {
            let (_, entry) = self.keys.remove_at(self.keys.len() - 1);
            self.deadlines.pop_last();
            count = count.saturating_sub(1 + entry.size().1);
        }
        self.keys.is_empty()
    }
}
