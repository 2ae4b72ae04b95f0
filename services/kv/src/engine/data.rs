//! One database as commands see it: a key that is due is gone, a key has a type, and others hear
//! of what happens to it.

use super::events::Events;
use super::server::Server;
use crate::commands::Result;
use crate::commands::error::{OUT_OF_MEMORY, WRONG_TYPE};
use crate::keyspace::{Db, Entry, Found, Keyspace, Marks, UnixMillis, Value};
use crate::value::{Hash, List, Set, SortedSet};

pub struct Data<'a> {
    pub keyspace: &'a mut Keyspace,
    pub server: &'a mut Server,
    pub db: Db,
    /// Whether lookups count as hits and misses.
    pub is_reading: bool,
}

impl<'a> Data<'a> {
    #[inline]
    pub fn new(keyspace: &'a mut Keyspace, server: &'a mut Server, db: Db) -> Self {
        Self { keyspace, server, db, is_reading: false }
    }

    #[inline]
    pub fn reborrow(&mut self, db: Db) -> Data<'_> {
        Data::new(self.keyspace, self.server, db)
    }

    /// Makes sure of room for so many more keys or elements, with `bytes` in them all.
    #[inline]
    pub fn admit(&mut self, bytes: usize, elements: usize) -> Result {
        let limit = self.server.config.max_memory_bytes as u64;
        if limit > 0 && self.keyspace.usage().memory_bytes.saturating_add(bytes as u64) > limit {
            return Err(OUT_OF_MEMORY);
        }
        Ok(self.keyspace.admit(bytes, elements)?)
    }

    pub fn is_due(&self, entry: &Entry) -> bool {
        entry.deadline().is_some_and(|deadline| deadline < self.server.now)
    }

    /// Removes a key if it is due.
    #[inline]
    pub fn expire(&mut self, key: &[u8]) {
        if self.keyspace.expiring(self.db) > 0
            && self.keyspace.peek(self.db, key).is_some_and(|entry| self.is_due(entry))
        {
            self.keyspace.remove(self.db, key);
            self.server.stats.expired_keys += 1;
            self.announce(Events::EXPIRED, "expired", key);
        }
    }

    /// Looks at a key without that counting as a use.
    #[inline]
    pub fn peek(&mut self, key: &[u8]) -> Option<&Entry> {
        self.expire(key);
        let entry = self.keyspace.peek(self.db, key);
        if self.is_reading {
            self.server.count_read(self.db, key, entry.is_some());
        }
        entry
    }

    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Option<Found<'_>> {
        self.expire(key);
        let found = self.keyspace.get(self.db, key);
        if let Some(Found { entry: Entry { marks, .. }, .. }) = found {
            marks.set(Marks { used: self.server.seconds, ..marks.get() });
        }
        if self.is_reading {
            self.server.count_read(self.db, key, found.is_some());
        }
        found
    }

    /// A key that this command has looked up before.
    #[inline]
    pub fn again(&self, key: &[u8]) -> Option<&Entry> {
        self.keyspace.peek(self.db, key)
    }

    #[inline]
    pub fn string(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        match self.find(key).map(|found| found.value) {
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(WRONG_TYPE),
            None => Ok(None),
        }
    }

    pub fn hash(&mut self, key: &[u8]) -> Result<Option<&Hash>> {
        self.typed(key, Entry::as_hash)
    }

    pub fn list(&mut self, key: &[u8]) -> Result<Option<&List>> {
        self.typed(key, Entry::as_list)
    }

    pub fn set(&mut self, key: &[u8]) -> Result<Option<&Set>> {
        self.typed(key, Entry::as_set)
    }

    pub fn sorted_set(&mut self, key: &[u8]) -> Result<Option<&SortedSet>> {
        self.typed(key, Entry::as_sorted_set)
    }

    #[inline]
    fn typed<T>(&mut self, key: &[u8], cast: fn(&Entry) -> Option<&T>) -> Result<Option<&T>> {
        self.find(key).map(|found| cast(found.entry).ok_or(WRONG_TYPE)).transpose()
    }

    /// Comes before a change that makes the key if it is missing.
    #[inline]
    pub fn prepare(&mut self, key: &[u8]) {
        let matters =
            self.server.config.events.contains(Events::NEW) || self.server.waiters.any_in(self.db);
        if matters && self.again(key).is_none() {
            self.announce_new(key);
        }
    }

    /// As in Redis 7.0, only a new key wakes those who wait for it, and not one whose value is
    /// replaced.
    pub fn announce_new(&mut self, key: &[u8]) {
        self.server.waiters.signal(self.db, key);
        self.notify(Events::NEW, "new", key);
    }

    #[inline]
    pub fn set_string(&mut self, key: &[u8], bytes: &[u8], deadline: Option<UnixMillis>) {
        self.prepare(key);
        self.keyspace.set_string(self.db, key, bytes, deadline);
    }

    /// Changes a string and keeps its deadline.
    pub fn replace_string(&mut self, key: &[u8], bytes: &[u8]) {
        self.set_string(key, bytes, self.again(key).and_then(Entry::deadline));
    }

    /// Removes a key as `DEL` does. Returns whether it existed.
    pub fn delete(&mut self, key: &[u8]) -> bool {
        self.expire(key);
        let existed = self.keyspace.remove(self.db, key);
        if existed {
            self.announce(Events::GENERIC, "del", key);
        }
        existed
    }

    /// Puts a command's result in a key, or removes the key if the result is empty.
    pub fn store(&mut self, key: &[u8], value: Value, class: Events, event: &str) {
        if value.count() == 0 {
            self.delete(key);
        } else {
            self.expire(key);
            self.prepare(key);
            self.keyspace.put(self.db, key, value, None);
            self.announce(class, event, key);
        }
    }

    /// Tells those who watch or subscribe to a key that it has changed.
    #[inline]
    pub fn announce(&mut self, class: Events, event: &str, key: &[u8]) {
        self.server.touch(self.db, key);
        self.notify(class, event, key);
    }

    /// As [`announce`](Self::announce), for a change that may have emptied a collection.
    pub fn announce_removal(&mut self, class: Events, event: &str, key: &[u8]) {
        self.announce(class, event, key);
        if self.server.config.events.contains(Events::GENERIC) && self.again(key).is_none() {
            self.notify(Events::GENERIC, "del", key);
        }
    }

    #[inline]
    pub fn notify(&mut self, class: Events, event: &str, key: &[u8]) {
        self.server.notify(class, event, self.db, key);
    }
}
