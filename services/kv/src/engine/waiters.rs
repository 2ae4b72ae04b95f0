//! The clients that are blocked, by the keys that they wait for and by their timeouts.

use alloc::collections::{BTreeSet, VecDeque};
use core::mem;
use core::ops::Range;

use super::client::ClientId;
use crate::commands::Saved;
use crate::keyspace::{Db, Kind, UnixMillis};
use crate::value::{Bytes, Table};

/// What a client waits for.
pub struct Blocked {
    pub command: Saved,
    pub db: Db,
    /// Which of the command's words are keys, and what one must hold. `WAIT` has none.
    pub keys: Range<usize>,
    pub kind: Kind,
    pub deadline: Option<UnixMillis>,
}

#[derive(Default)]
struct Queue {
    clients: VecDeque<(ClientId, Kind)>,
    is_signalled: bool,
}

#[derive(Default)]
pub struct Waiters {
    queues: [Table<Queue>; Db::COUNT],
    deadlines: BTreeSet<(UnixMillis, ClientId)>,
    /// Keys with waiters that have changed.
    signals: VecDeque<(Db, Bytes)>,
}

impl Waiters {
    pub fn add(&mut self, id: ClientId, blocked: &Blocked) {
        for key in &blocked.command.words[blocked.keys.clone()] {
            let queue = self.queues[blocked.db.index()].get_or_insert_with(key, Queue::default);
            if queue.clients.back().is_none_or(|&(last, _)| last != id) {
                queue.clients.push_back((id, blocked.kind));
            }
        }
        self.deadlines.extend(blocked.deadline.map(|deadline| (deadline, id)));
    }

    pub fn remove(&mut self, id: ClientId, blocked: &Blocked) {
        let queues = &mut self.queues[blocked.db.index()];
        for key in &blocked.command.words[blocked.keys.clone()] {
            let Some(Queue { clients, .. }) = queues.get_mut(key) else { continue };
            if let Some(place) = clients.iter().position(|&(other, _)| other == id) {
                clients.remove(place);
            }
            if clients.is_empty() {
                queues.remove(key);
            }
        }
        if let Some(deadline) = blocked.deadline {
            self.deadlines.remove(&(deadline, id));
        }
    }

    /// Who has waited longest for a key to hold this kind of value.
    pub fn first(&self, db: Db, key: &[u8], kind: Kind) -> Option<ClientId> {
        let clients = &self.queues[db.index()].get(key)?.clients;
        clients.iter().find(|&&(_, wanted)| wanted == kind).map(|&(id, _)| id)
    }

    #[inline]
    pub fn any_in(&self, db: Db) -> bool {
        !self.queues[db.index()].is_empty()
    }

    pub fn signal(&mut self, db: Db, key: &[u8]) {
        if let Some(index) = self.queues[db.index()].position(key) {
            self.signal_at(db, index);
        }
    }

    pub fn signal_all(&mut self, db: Db) {
        (0..self.queues[db.index()].len()).for_each(|index| self.signal_at(db, index));
    }

    fn signal_at(&mut self, db: Db, index: usize) {
        let (key, queue) = self.queues[db.index()].at_mut(index);
        if !mem::replace(&mut queue.is_signalled, true) {
            self.signals.push_back((db, key.clone()));
        }
    }

    #[inline]
    pub fn has_signals(&self) -> bool {
        !self.signals.is_empty()
    }

    pub fn next_signal(&mut self) -> Option<(Db, Bytes)> {
        let (db, key) = self.signals.pop_front()?;
        if let Some(queue) = self.queues[db.index()].get_mut(&key) {
            queue.is_signalled = false;
        }
        Some((db, key))
    }

    pub fn next_deadline(&self) -> Option<UnixMillis> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub fn first_due(&self, now: UnixMillis) -> Option<ClientId> {
        self.deadlines.first().filter(|&&(deadline, _)| deadline <= now).map(|&(_, id)| id)
    }
}
