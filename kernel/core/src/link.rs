//! The FIFO to each other kernel: a window of messages in the DTU, and a backlog behind it.
//!
//! The backlog is bounded. A key's entry belongs to a node that stays charged until the key has
//! entered the window, and each VPE in the system accounts for at most a few other entries.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;
use core::mem::discriminant;

use skerry_abi::{GroupId, Key};

use crate::ddl::Groups;
use crate::tree::{NodeId, Role, State};
use crate::vpe::Stage;
use crate::{Fabric, Kernel, Keys, Message};

/// An emptied backlog keeps room for this many entries.
const RESTING_CAPACITY: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    /// The request for a marked edge. It is dropped if the edge goes first.
    Revoke(NodeId),
    /// The completion for a deleted node.
    Unlink(NodeId),
    /// The same for a VPE's life, which travels alone.
    Exited(NodeId),
    Message(Box<Message>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Links {
    backlogs: Vec<VecDeque<Entry>>,
    /// The links with a backlog.
    pending: Groups,
    /// The links whose window was full when last tried.
    blocked: Groups,
}

impl Links {
    pub fn new(groups: u8) -> Self {
        Self {
            backlogs: vec![VecDeque::new(); groups.into()],
            pending: Groups::NONE,
            blocked: Groups::NONE,
        }
    }

    pub fn push(&mut self, to: GroupId, entry: Entry) {
        self.backlogs[to.index()].push_back(entry);
        self.pending = self.pending.with(to);
    }

    pub fn unblock(&mut self) {
        self.blocked = Groups::NONE;
    }

    #[cfg(feature = "observe")]
    pub fn backlog(&self) -> usize {
        self.pending.iter().map(|to| self.backlogs[to.index()].len()).sum()
    }

    /// Drops the cancel of an exchange that has got its outcome, if it is still unsent.
    pub fn drop_cancel(&mut self, to: GroupId, id: Key) {
        let cancel = Message::Cancel { id };
        self.backlogs[to.index()]
            .retain(|entry| !matches!(entry, Entry::Message(message) if **message == cancel));
    }
}

impl Kernel {
    /// Sends `message` behind all that is queued for `to`.
    pub(crate) fn post(&mut self, fabric: &mut impl Fabric, to: GroupId, message: Message) {
        if self.links.pending.contains(to) || !self.transmit(fabric, to, &message) {
            self.links.push(to, Entry::Message(Box::new(message)));
        }
    }

    fn transmit(&mut self, fabric: &mut impl Fabric, to: GroupId, message: &Message) -> bool {
        let sent = fabric.try_send(to, message);
        if sent {
            self.traffic.0.sent += 1;
        } else {
            self.links.blocked = self.links.blocked.with(to);
        }
        sent
    }

    /// Moves as much from the backlogs to the windows as fits.
    #[inline(always)]
    pub(crate) fn flush(&mut self, fabric: &mut impl Fabric) {
        for to in self.links.pending.except(self.links.blocked).iter() {
            self.drain(fabric, to);
        }
    }

    #[inline(never)]
    fn drain(&mut self, fabric: &mut impl Fabric, to: GroupId) {
        while let Some((message, entries)) = self.next_message(to) {
            if message.is_some_and(|message| !self.transmit(fabric, to, &message)) {
                return;
            }
            for _ in 0..entries {
                if let Some(Entry::Revoke(id) | Entry::Unlink(id) | Entry::Exited(id)) =
                    self.links.backlogs[to.index()].pop_front()
                {
                    self.tree[id].queued = false;
                    if self.tree[id].state == State::Gone {
                        self.release(id);
                    }
                }
            }
        }
        self.links.backlogs[to.index()].shrink_to(RESTING_CAPACITY);
        self.links.pending = self.links.pending.without(to);
    }

    /// What the front of a backlog has to say, if anything, and how many entries that uses up.
    #[inline(always)]
    fn next_message(&self, to: GroupId) -> Option<(Option<Message>, usize)> {
        let backlog = &self.links.backlogs[to.index()];
        let first = backlog.front()?;
        let wrap = match *first {
            Entry::Revoke(_) => Message::Revoke,
            Entry::Unlink(_) => Message::Unlink,
            Entry::Exited(id) => {
                let Stage::Ended(status) = self.vpes[self.tree[id].holder].stage else {
                    unreachable!("a life is deleted only once its VPE has ended")
                };
                return Some((Some(Message::Exited { life: self.tree[id].key, status }), 1));
            }
            Entry::Message(ref message) => return Some((Some(Message::clone(message)), 1)),
        };

        let alike = backlog.iter().take_while(|entry| discriminant(*entry) == discriminant(first));
        let (mut keys, mut entries) = (None::<Keys>, 0);
        for entry in alike.take(self.config.keys_per_message) {
            entries += 1;
            if let Entry::Revoke(id) | Entry::Unlink(id) = *entry {
                let node = &self.tree[id];
                if node.role != Role::Edge || node.state != State::Gone {
                    match &mut keys {
                        Some(keys) => keys.rest.push(node.key),
                        None => keys = Some(Keys::one(node.key)),
                    }
                }
            }
        }
        Some((keys.map(wrap), entries))
    }
}
