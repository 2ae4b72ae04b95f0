//! What a kernel has to tell a VPE.
//!
//! A VPE asks with a system call, and the notice is the reply. So a kernel never waits for a
//! service, and a silent one holds up only those who ask it.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use skerry_abi::dtu::Ticket;
use skerry_abi::object::Object;
use skerry_abi::syscall::{Direction, ExitStatus, Notice, Reply};
use skerry_abi::{Error, Key, Result};

use crate::exchange::Inquiry;
use crate::tree::{NodeId, Role};
use crate::{Fabric, Kernel};

/// An emptied queue keeps room for this many inquiries.
const RESTING_CAPACITY: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Notices {
    listener: Option<Ticket>,
    /// The exchanges that wait for this VPE's answer, oldest first. Each blocks one VPE, which
    /// bounds their number.
    inquiries: Vec<Inquiry>,
    /// How many of them it has been told of.
    told: usize,
    /// Sessions and VPEs that have ended, by the capability that watched them.
    endings: BTreeMap<Key, Notice>,
}

impl Notices {
    pub fn is_listening(&self) -> bool {
        self.listener.is_some()
    }

    pub fn listen(&mut self, fabric: &mut impl Fabric, ticket: Ticket) -> Result<()> {
        if self.is_listening() {
            return Err(Error::Busy);
        }
        self.listener = Some(ticket);
        self.tell(fabric);
        Ok(())
    }

    /// Tells the VPE nothing more.
    pub fn hang_up(&mut self) {
        self.listener = None;
    }

    pub fn inquire(&mut self, fabric: &mut impl Fabric, inquiry: Inquiry) {
        self.inquiries.push(inquiry);
        self.tell(fabric);
    }

    /// The exchange `id`, if the VPE has been told of it and may still answer.
    pub fn answerable(&self, id: Key) -> Option<&Inquiry> {
        self.inquiries[..self.told].iter().find(|inquiry| inquiry.id == id)
    }

    /// Removes the oldest inquiry that `chosen` accepts.
    pub fn take(&mut self, chosen: impl Fn(&Inquiry) -> bool) -> Option<Inquiry> {
        let position = self.inquiries.iter().position(chosen)?;
        self.told -= usize::from(position < self.told);
        let inquiry = self.inquiries.remove(position);
        if self.inquiries.is_empty() {
            self.inquiries.shrink_to(RESTING_CAPACITY);
        }
        Some(inquiry)
    }

    /// Drops the untold ending that a capability watched.
    pub fn forget(&mut self, watcher: Key) {
        self.endings.remove(&watcher);
    }

    fn report(&mut self, fabric: &mut impl Fabric, watcher: Key, notice: Notice) {
        self.endings.insert(watcher, notice);
        self.tell(fabric);
    }

    fn tell(&mut self, fabric: &mut impl Fabric) {
        let Some(ticket) = self.listener else { return };
        let notice = if let Some((_, ending)) = self.endings.pop_first() {
            ending
        } else if let Some(&Inquiry { id, origin, offer, note, .. }) = self.inquiries.get(self.told)
        {
            self.told += 1;
            let direction =
                offer.map_or(Direction::Obtain, |offer| Direction::Delegate(offer.object.kind()));
            Notice::Exchange { exchange: id, origin, direction, note }
        } else {
            return;
        };
        self.listener = None;
        fabric.reply(ticket, &Ok(Reply::Notice(notice)));
    }
}

impl Kernel {
    /// Tells a service if `id` is one of its sessions that no client holds.
    #[inline]
    pub(crate) fn report_if_abandoned(&mut self, fabric: &mut impl Fabric, id: NodeId) {
        let node = &self.tree[id];
        if let (Role::Watched, Object::Session(channel)) = (node.role, &node.object)
            && node.is_usable()
            && node.is_childless()
        {
            self.vpes[node.holder].notices.report(fabric, node.key, Notice::Closed(channel.label));
        }
    }

    /// Tells a VPE's creator, if it still holds the capability `id`.
    pub(crate) fn report_exit(&mut self, fabric: &mut impl Fabric, id: NodeId, status: ExitStatus) {
        let node = &self.tree[id];
        if let (Object::Vpe(vpe), true) = (node.object, node.is_usable()) {
            self.vpes[node.holder].notices.report(fabric, node.key, Notice::Exited(vpe, status));
        }
    }
}
