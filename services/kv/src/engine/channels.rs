//! Who subscribes to what.

use alloc::vec::Vec;
use core::mem;

use super::client::{ClientId, Session};
use super::server::Server;
use crate::glob;
use crate::resp::Aggregate;
use crate::value::{Bytes, Set, Table};

/// The three kinds of subscription, each with names of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Channel,
    Pattern,
    Shard,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

/// One client's.
#[derive(Default)]
pub struct Subscriptions {
    names: [Set; 3],
    total: usize,
}

impl Subscriptions {
    #[inline]
    pub fn any(&self) -> bool {
        self.total > 0
    }

    pub fn names(&self, scope: Scope) -> &Set {
        &self.names[scope as usize]
    }

    pub fn first(&self, scope: Scope) -> Option<Bytes> {
        self.names(scope).keys().next().cloned()
    }

    /// The number that confirms a change of this kind. Shard channels are counted apart.
    pub fn count(&self, scope: Scope) -> usize {
        let shards = self.names(Scope::Shard).len();
        if scope == Scope::Shard { shards } else { self.total - shards }
    }
}

/// Everyone's.
#[derive(Default)]
pub struct Channels([Table<Vec<ClientId>>; 3]);

impl Channels {
    pub fn subscribers(&self, scope: Scope) -> &Table<Vec<ClientId>> {
        &self.0[scope as usize]
    }

    pub fn subscribe(&mut self, session: &mut Session, scope: Scope, name: &[u8]) {
        if session.subscriptions.names[scope as usize].insert(name, ()).is_none() {
            session.subscriptions.total += 1;
            self.0[scope as usize].get_or_insert_with(name, Vec::new).push(session.id);
        }
    }

    pub fn unsubscribe(&mut self, session: &mut Session, scope: Scope, name: &[u8]) {
        let table = &mut self.0[scope as usize];
        if session.subscriptions.names[scope as usize].remove(name).is_some()
            && let Some(subscribers) = table.get_mut(name)
        {
            session.subscriptions.total -= 1;
            subscribers.retain(|&id| id != session.id);
            if subscribers.is_empty() {
                table.remove(name);
            }
        }
    }

    pub fn unsubscribe_all(&mut self, session: &mut Session) {
        for scope in Scope::ALL {
            while let Some(name) = session.subscriptions.first(scope) {
                self.unsubscribe(session, scope, &name);
            }
        }
    }
}

impl Server {
    /// Returns how many subscriptions the message went to.
    pub fn publish(&mut self, scope: Scope, channel: &[u8], message: &[u8]) -> usize {
        let channels = mem::take(&mut self.channels);
        let mut count = 0;
        let mut send = |subscribers: &[ClientId], words: &[&[u8]]| {
            count += subscribers.len();
            for &id in subscribers {
                self.deliver(id, |reply| reply.bulks(Aggregate::Push, words.iter().copied()));
            }
        };
        if let Some(subscribers) = channels.subscribers(scope).get(channel) {
            let kind = if scope == Scope::Shard { "smessage" } else { "message" };
            send(subscribers, &[kind.as_bytes(), channel, message]);
        }
        for (pattern, subscribers) in channels.subscribers(Scope::Pattern).iter() {
            if scope == Scope::Channel && glob::matches(pattern, channel) {
                send(subscribers, &[b"pmessage", pattern, channel, message]);
            }
        }
        self.channels = channels;
        count
    }
}
