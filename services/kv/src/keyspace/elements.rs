//! Changes to part of a value.
//!
//! Adding to a missing key makes it, and a collection goes with its last element. A key of another
//! kind, or a position that does not exist, is left alone.

use core::ops::Range;

use super::change::{Change, Outline};
use super::{Db, Entry, Full, Keyspace, Kind, Value};
use crate::memory;
use crate::value::Score;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    None,
    Added,
    Replaced,
    Removed,
}

impl Keyspace {
    /// Writes into a string, after filling any gap with zeros. It admits its own growth.
    pub fn write_string(
        &mut self,
        db: Db,
        key: &[u8],
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Full> {
        let end = offset.checked_add(bytes.len()).ok_or(Full)?;
        self.end_loan(db, key);
        let len = self.peek(db, key).map_or(0, |entry| entry.content_bytes);
        self.admit(key.len() + end.saturating_sub(len).max(bytes.len()), 0)?;
        if let Some(Entry { value: Value::String(text), .. }) =
            self.databases[db.index()].keys.get_mut(key)
        {
            text.reserve(end, memory::has_room)?;
        }
        self.add(db, key, Kind::String, Change::Write { offset, bytes });
        Ok(())
    }

    /// Returns whether the field is new.
    pub fn hash_set(&mut self, db: Db, key: &[u8], field: &[u8], value: &[u8]) -> bool {
        self.add(db, key, Kind::Hash, Change::HashSet { field, value })
    }

    /// Returns whether the field existed.
    pub fn hash_remove(&mut self, db: Db, key: &[u8], field: &[u8]) -> bool {
        self.take(db, key, Change::HashRemove(field))
    }

    /// Returns whether the member is new.
    pub fn set_add(&mut self, db: Db, key: &[u8], member: &[u8]) -> bool {
        self.add(db, key, Kind::Set, Change::SetAdd(member))
    }

    /// Returns whether the member existed.
    pub fn set_remove(&mut self, db: Db, key: &[u8], member: &[u8]) -> bool {
        self.take(db, key, Change::SetRemove(member))
    }

    /// Returns whether the member is new.
    pub fn zset_set(&mut self, db: Db, key: &[u8], member: &[u8], score: Score) -> bool {
        self.add(db, key, Kind::SortedSet, Change::SortedSet { member, score: score.get() })
    }

    /// Returns whether the member existed.
    pub fn zset_remove(&mut self, db: Db, key: &[u8], member: &[u8]) -> bool {
        self.take(db, key, Change::SortedRemove(member))
    }

    /// Puts an element at `index`, or at the end if the list is shorter.
    pub fn list_insert(&mut self, db: Db, key: &[u8], index: usize, element: &[u8]) {
        self.add(db, key, Kind::List, Change::ListInsert { index, element });
    }

    pub fn list_set(&mut self, db: Db, key: &[u8], index: usize, element: &[u8]) {
        self.edit(db, key, Change::ListSet { index, element });
    }

    pub fn list_remove(&mut self, db: Db, key: &[u8], positions: Range<usize>) {
        self.take(db, key, Change::ListRemove { start: positions.start, count: positions.len() });
    }

    fn add(&mut self, db: Db, key: &[u8], kind: Kind, change: Change) -> bool {
        let edited = self.edit(db, key, change).or_else(|| {
            let outline = Outline { kind, count: 0, deadline: None };
            self.journal.record(db, key, &Change::Create(outline));
            let entry = self.new_entry(Value::empty(kind), None);
            self.databases[db.index()].insert(key, entry);
            self.edit(db, key, change)
        });
        edited.is_some_and(|(effect, _)| effect == Effect::Added)
    }

    fn take(&mut self, db: Db, key: &[u8], change: Change) -> bool {
        let Some((effect, is_emptied)) = self.edit(db, key, change) else { return false };
        if is_emptied {
            self.remove(db, key);
        }
        effect == Effect::Removed
    }

    /// Changes a key if it exists. Also tells whether that left a collection empty.
    pub(super) fn edit(&mut self, db: Db, key: &[u8], change: Change) -> Option<(Effect, bool)> {
        let (effect, is_emptied) = self.databases[db.index()]
            .edit(key, |entry| (entry.apply(change), entry.is_emptied()))?;
        if effect != Effect::None {
            self.journal.record(db, key, &change);
            if let Some(piece) = &mut self.piece {
                piece.follow_edit(db, key, change);
            }
        }
        Some((effect, is_emptied))
    }
}

impl Entry {
    fn apply(&mut self, change: Change) -> Effect {
        use Effect::{Added, Removed, Replaced};
        let (effect, gained, lost) = match (&mut self.value, change) {
            (Value::String(text), Change::Write { offset, bytes }) => {
                let before = text.len();
                text.write(offset, bytes);
                (Replaced, text.len(), before)
            }
            (Value::Hash(hash), Change::HashSet { field, value }) => {
                match hash.insert(field, value.into()) {
                    Some(old) => (Replaced, value.len(), old.len()),
                    None => (Added, field.len() + value.len(), 0),
                }
            }
            (Value::Hash(hash), Change::HashRemove(field)) => {
                let Some(old) = hash.remove(field) else { return Effect::None };
                (Removed, 0, field.len() + old.len())
            }
            (Value::Set(set), Change::SetAdd(member)) => match set.insert(member, ()) {
                Some(()) => return Effect::None,
                None => (Added, member.len(), 0),
            },
            (Value::Set(set), Change::SetRemove(member)) => {
                let Some(()) = set.remove(member) else { return Effect::None };
                (Removed, 0, member.len())
            }
            (Value::SortedSet(set), Change::SortedSet { member, score }) => {
                let Some(score) = Score::new(score) else { return Effect::None };
                match set.insert(member, score) {
                    Some(_) => (Replaced, 0, 0),
                    None => (Added, member.len(), 0),
                }
            }
            (Value::SortedSet(set), Change::SortedRemove(member)) => {
                let Some(_) = set.remove(member) else { return Effect::None };
                (Removed, 0, member.len())
            }
            (Value::List(list), Change::ListInsert { index, element }) => {
                list.insert(index.min(list.len()), element.into());
                (Added, element.len(), 0)
            }
            (Value::List(list), Change::ListSet { index, element }) if index < list.len() => {
                (Replaced, element.len(), list.set(index, element.into()).len())
            }
            (Value::List(list), Change::ListRemove { start, count })
                if start < list.len() && count > 0 =>
            {
                let positions = start..start.saturating_add(count);
                let lost = list.range(positions.clone()).map(|element| element.len()).sum();
                list.remove(positions);
                (Removed, 0, lost)
            }
            _ => return Effect::None,
        };
        self.content_bytes = self.content_bytes + gained - lost;
        effect
    }
}
