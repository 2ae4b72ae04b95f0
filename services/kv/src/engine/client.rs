//! What is kept for each client, and the list of them all.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::mem;
use core::net::SocketAddr;

use super::channels::Subscriptions;
use super::input::Input;
use super::waiters::Blocked;
use super::watches::Version;
use crate::commands::{CommandId, Saved};
use crate::keyspace::{Db, UnixMillis};
use crate::resp::Reply;
use crate::value::Bytes;

/// A client's commands wait while it has this much unread output.
const CONGESTED_BYTES: usize = 4 << 20;

/// A client, for as long as it is connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(u32);

impl ClientId {
    /// A small number that no other connected client has.
    pub fn slot(self) -> usize {
        self.0 as usize
    }
}

/// What `CLIENT ID` gives. It is never used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Serial(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Tcp {
        remote: SocketAddr,
        local: SocketAddr,
    },
    /// A program that holds a capability for the service, and so needs no password.
    Native,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Open,
    Closing,
}

/// What `CLIENT REPLY` chose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    On,
    Off,
    SkipNext,
    SkipThis,
}

/// The commands since `MULTI`.
#[derive(Default)]
pub struct Transaction {
    pub queue: Vec<Saved>,
    pub bytes: usize,
    /// One of them was refused, so none will run.
    pub is_doomed: bool,
}

/// What a client's commands have set up.
pub struct Session {
    pub id: ClientId,
    pub serial: Serial,
    pub peer: Peer,
    pub life: Life,
    pub authenticated: bool,
    pub db: Db,
    pub name: Bytes,
    pub replies: Replies,
    pub transaction: Option<Transaction>,
    pub watched: BTreeMap<(Db, Bytes), Version>,
    pub subscriptions: Subscriptions,
    pub blocked: Option<Blocked>,
    /// A command that waits for the end of `CLIENT PAUSE`.
    pub postponed: Option<Saved>,
    pub is_monitor: bool,
    pub no_evict: bool,
    pub connected: UnixMillis,
    pub active: UnixMillis,
    /// Since when its output has been over the soft limit.
    pub lagging: Option<UnixMillis>,
    pub last_command: Option<CommandId>,
}

impl Session {
    /// Whether its next command may run.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.life == Life::Open && self.blocked.is_none() && self.postponed.is_none()
    }
}

pub struct Client {
    pub session: Session,
    pub input: Input,
    pub reply: Reply,
}

impl Client {
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.reply.unsent().len() >= CONGESTED_BYTES
    }

    /// Closes the connection without sending any more.
    pub fn cut_off(&mut self) {
        self.session.life = Life::Closing;
        self.reply.clear();
    }
}

#[derive(Default)]
struct Slot {
    /// `None` too while the client's own command runs.
    client: Option<Box<Client>>,
    is_ready: bool,
    is_scheduled: bool,
}

#[derive(Default)]
pub struct Clients {
    slots: Vec<Slot>,
    vacant: Vec<ClientId>,
    /// Those with new output.
    ready: VecDeque<ClientId>,
    /// Those with input that may be able to run.
    scheduled: VecDeque<ClientId>,
    last_serial: Serial,
}

impl Clients {
    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    pub fn add(&mut self, peer: Peer, authenticated: bool, now: UnixMillis) -> ClientId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            ClientId(self.slots.len() as u32 - 1)
        });
        self.last_serial.0 += 1;
        let session = Session {
            id,
            serial: self.last_serial,
            peer,
            life: Life::Open,
            authenticated,
            db: Db::FIRST,
            name: Bytes::default(),
            replies: Replies::On,
            transaction: None,
            watched: BTreeMap::new(),
            subscriptions: Subscriptions::default(),
            blocked: None,
            postponed: None,
            is_monitor: false,
            no_evict: false,
            connected: now,
            active: now,
            lagging: None,
            last_command: None,
        };
        self.put_back(Box::new(Client {
            session,
            input: Input::default(),
            reply: Reply::default(),
        }));
        id
    }

    pub fn remove(&mut self, id: ClientId) {
        if self.take(id).is_some() {
            self.slots[id.slot()] = Slot::default();
            self.ready.retain(|&other| other != id);
            self.scheduled.retain(|&other| other != id);
            self.vacant.push(id);
        }
    }

    #[inline]
    pub fn get(&self, id: ClientId) -> Option<&Client> {
        self.slots.get(id.slot())?.client.as_deref()
    }

    #[inline]
    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.slots.get_mut(id.slot())?.client.as_deref_mut()
    }

    /// All that are open, but for the one whose command is running.
    pub fn others(&self) -> impl Iterator<Item = &Client> {
        let all = self.slots.iter().filter_map(|slot| slot.client.as_deref());
        all.filter(|client| client.session.life == Life::Open)
    }

    #[inline]
    pub fn take(&mut self, id: ClientId) -> Option<Box<Client>> {
        self.slots.get_mut(id.slot())?.client.take()
    }

    #[inline]
    pub fn put_back(&mut self, client: Box<Client>) {
        let id = client.session.id;
        let has_news = !client.reply.unsent().is_empty() || client.session.life == Life::Closing;
        let slot = &mut self.slots[id.slot()];
        slot.client = Some(client);
        if has_news && !mem::replace(&mut slot.is_ready, true) {
            self.ready.push_back(id);
        }
    }

    #[inline]
    pub fn next_ready(&mut self) -> Option<ClientId> {
        self.ready.pop_front().inspect(|id| self.slots[id.slot()].is_ready = false)
    }

    pub fn schedule(&mut self, id: ClientId) {
        if !mem::replace(&mut self.slots[id.slot()].is_scheduled, true) {
            self.scheduled.push_back(id);
        }
    }

    pub fn scheduled(&self) -> usize {
        self.scheduled.len()
    }

    pub fn is_scheduled(&self, id: ClientId) -> bool {
        self.slots.get(id.slot()).is_some_and(|slot| slot.is_scheduled)
    }

    pub fn next_scheduled(&mut self) -> Option<ClientId> {
        self.scheduled.pop_front().inspect(|id| self.slots[id.slot()].is_scheduled = false)
    }
}
