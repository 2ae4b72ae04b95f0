//! Restating every key, in steps between which the keys go on changing.
//!
//! When a *lap* is over, the journal from its start on is enough to rebuild the keyspace. A replay
//! from there ignores changes to a key that it does not know yet, because the key's restatement
//! comes later and includes them. A key that is written whole during the lap needs none.
//!
//! A large value is restated in pieces: first its outline, to which all later changes apply, and
//! then its elements as they are at each step. For a replay that started earlier, and so knows the
//! value already, none of this changes anything.

use super::change::{Change, Outline};
use super::{Db, Keyspace, Kind};
use crate::value::Bytes;

/// What passing over a key that needs no restating counts as.
const SKIP_BYTES: usize = 4;

/// Tells one lap from the one before.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Lap(u32);

impl Lap {
    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

/// The value that is being restated in pieces.
pub struct Piece {
    db: Db,
    key: Bytes,
    /// Its bytes or elements numbered below this are still to come. They are taken from the top,
    /// because those of a table only ever move down.
    left: usize,
}

impl Piece {
    fn is(&self, db: Db, key: &[u8]) -> bool {
        self.db == db && *self.key == *key
    }

    pub fn follow_swap(&mut self, one: Db, other: Db) {
        if self.db == one || self.db == other {
            self.db = if self.db == one { other } else { one };
        }
    }

    /// A list's elements move with each insertion or removal before them.
    #[inline]
    pub fn follow_edit(&mut self, db: Db, key: &[u8], change: Change) {
        match change {
            Change::ListInsert { index, .. } if index < self.left && self.is(db, key) => {
                self.left += 1;
            }
            Change::ListRemove { start, count } if self.is(db, key) => {
                self.left -= count.min(self.left.saturating_sub(start));
            }
            _ => {}
        }
    }
}

impl Keyspace {
    /// Starts a lap, and abandons any that is in progress.
    pub(crate) fn start_lap(&mut self) {
        self.lap = self.lap.next();
        self.piece = None;
        for database in &mut self.databases {
            database.unvisited = database.keys.len();
            database.stragglers.clear();
        }
    }

    /// Journals about `bytes` more of the lap. Returns whether it is over.
    pub(crate) fn continue_lap(&mut self, bytes: usize) -> bool {
        let mut goal = self.journal.len() + bytes;
        while self.journal.len() < goal && self.journal().is_some() {
            if let Some(piece) = self.piece.take() {
                self.piece = self.restate_piece(piece, goal);
                continue;
            }
            let Some((db, key)) = self.next_stale(&mut goal) else {
                let is_over =
                    self.databases.iter().all(|it| it.unvisited + it.stragglers.len() == 0);
                if is_over {
                    self.journal.end_lap();
                }
                return is_over;
            };
            self.restate(db, key, bytes);
        }
        false
    }

    /// Called when an entry that the lap has yet to finish gets another key.
    pub(super) fn follow_rename(&mut self, db: Db, key: &[u8], new_db: Db, new_key: &[u8]) {
        self.piece.take_if(|piece| piece.is(new_db, new_key));
        match &mut self.piece {
            Some(piece) if piece.is(db, key) => (piece.db, piece.key) = (new_db, new_key.into()),
            _ => self.databases[new_db.index()].stragglers.push(new_key.into()),
        }
    }

    /// The next key to restate, unless passing over the others uses up `goal`.
    fn next_stale(&mut self, goal: &mut usize) -> Option<(Db, Bytes)> {
        for (db, database) in Db::all().zip(&mut self.databases) {
            database.unvisited = database.unvisited.min(database.keys.len());
            while let Some(key) = database.stragglers.pop() {
                if database.keys.get(&key).is_some_and(|entry| entry.lap != self.lap) {
                    return Some((db, key));
                }
            }
            while database.unvisited > 0 {
                database.unvisited -= 1;
                let (key, entry) = database.keys.at(database.unvisited);
                if entry.lap != self.lap {
                    return Some((db, key.clone()));
                }
                *goal = goal.saturating_sub(SKIP_BYTES);
                if *goal <= self.journal.len() {
                    return None;
                }
            }
        }
        None
    }

    /// Restates a key whole if that takes no more than `step_bytes`, and else begins to.
    fn restate(&mut self, db: Db, key: Bytes, step_bytes: usize) {
        self.end_lease(db, &key);
        let entry = self.databases[db.index()].keys.get_mut(&key);
        let Some(entry) = entry.filter(|entry| entry.lap != self.lap) else { return };
        if entry.usage(&[]).stored_bytes <= step_bytes as u64 {
            entry.lap = self.lap;
            self.journal.record_entry(db, &key, entry);
        } else {
            self.journal.record(db, &key, &Change::Restate(Outline::of(entry)));
            self.piece = Some(Piece { db, left: entry.value.count(), key });
        }
    }

    /// Returns the piece if there is more of it.
    fn restate_piece(&mut self, mut piece: Piece, goal: usize) -> Option<Piece> {
        self.end_lease(piece.db, &piece.key);
        let entry = self.databases[piece.db.index()].keys.get_mut(&piece.key);
        let entry = entry.filter(|entry| entry.lap != self.lap)?;
        piece.left = piece.left.min(entry.value.count());
        // Each step names the key again, so under a long key it has to be longer too.
        let goal = goal + 8 * piece.key.len();
        while piece.left > 0 && self.journal.len() < goal {
            let count = if entry.kind() == Kind::String { goal - self.journal.len() } else { 1 };
            let count = count.min(piece.left);
            piece.left -= count;
            if let Some(change) = Change::filling(&entry.value, piece.left, count) {
                self.journal.record(piece.db, &piece.key, &change);
            }
        }
        if piece.left == 0 {
            self.journal.record(piece.db, &piece.key, &Change::Restated);
            entry.lap = self.lap;
        }
        (piece.left > 0).then_some(piece)
    }
}
