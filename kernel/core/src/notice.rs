//! What a kernel has to tell a VPE.
//!
//! A VPE asks with a system call, and the notice is the reply. So a kernel never waits for a
//! service, and a silent one holds up only those who ask it.

use alloc::collections::{BTreeMap, VecDeque};

use skerry_abi::dtu::Ticket;
use skerry_abi::object::{Gate, Object};
use skerry_abi::syscall::{Direction, ExitStatus, Notice, Origin, Reply};
use skerry_abi::{Error, Key, Note, Result};

use crate::exchange::Inquiry;
use crate::tree::{NodeId, Role};
use crate::{Fabric, Kernel, Offer};

/// An emptied queue keeps room for this many inquiries.
const RESTING_CAPACITY: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Notices {
    listener: Option<Ticket>,
    /// The exchanges that wait for this VPE's answer, oldest first. Each blocks one VPE, which
    /// bounds their number.
    inquiries: VecDeque<Inquiry>,
    /// How many of them it has been told of.
    told: usize,
    /// Sessions and VPEs that have ended, by the capability that watched them.
    endings: BTreeMap<Key, Notice>,
}

impl Notices {
    pub fn is_listening(&self) -> bool {
        self.listener.is_some()
    }

    #[inline(always)]
    pub fn listen(&mut self, fabric: &mut impl Fabric, ticket: Ticket) -> Result<()> {
        if self.is_listening() {
            return Err(Error::Busy);
        }
        self.listener = Some(ticket);
        if self.told < self.inquiries.len() || !self.endings.is_empty() {
            self.tell(fabric);
        }
        Ok(())
    }

    /// Tells the VPE nothing more.
    pub fn hang_up(&mut self) {
        self.listener = None;
    }

    #[inline(always)]
    pub fn inquire(
        &mut self,
        fabric: &mut impl Fabric,
        id: Key,
        gate: Gate,
        origin: Origin,
        offer: Option<&Offer>,
        note: &Note,
    ) {
        self.inquiries.push_back(Inquiry { id, gate, origin, offer: offer.copied(), note: *note });
        // A listener has been told of everything else.
        if let Some(ticket) = self.listener.take() {
            self.told += 1;
            fabric.reply(ticket, &Ok(Reply::Notice(request(id, origin, offer, note))));
        }
    }

    /// Removes the exchange `id`, if the VPE has been told of it and may still answer, and returns
    /// what it offers.
    #[inline(always)]
    pub fn take_answered(&mut self, id: Key) -> Option<Option<Offer>> {
        match self.inquiries.front() {
            Some(oldest) if oldest.id == id && self.told > 0 => {
                let offer = oldest.offer;
                self.inquiries.pop_front();
                self.told -= 1;
                self.rest();
                Some(offer)
            }
            _ => {
                self.inquiries.iter().take(self.told).find(|inquiry| inquiry.id == id)?;
                Some(self.take(|inquiry| inquiry.id == id)?.offer)
            }
        }
    }

    #[inline(always)]
    fn rest(&mut self) {
        if self.inquiries.capacity() > RESTING_CAPACITY && self.inquiries.is_empty() {
            self.inquiries.shrink_to(RESTING_CAPACITY);
        }
    }

    /// Removes the oldest inquiry that `chosen` accepts.
    pub fn take(&mut self, chosen: impl Fn(&Inquiry) -> bool) -> Option<Inquiry> {
        let position = self.inquiries.iter().position(chosen)?;
        self.told -= usize::from(position < self.told);
        let inquiry = self.inquiries.remove(position);
        self.rest();
        inquiry
    }

    /// Drops the untold ending that a capability watched.
    pub fn forget(&mut self, watcher: Key) {
        self.endings.remove(&watcher);
    }

    fn report(&mut self, fabric: &mut impl Fabric, watcher: Key, notice: Notice) {
        self.endings.insert(watcher, notice);
        self.tell(fabric);
    }

    #[inline(never)]
    fn tell(&mut self, fabric: &mut impl Fabric) {
        let Some(ticket) = self.listener else { return };
        if let Some((_, ending)) = self.endings.pop_first() {
            fabric.reply(ticket, &Ok(Reply::Notice(ending)));
        } else if let Some(Inquiry { id, origin, offer, note, .. }) = self.inquiries.get(self.told)
        {
            self.told += 1;
            fabric.reply(ticket, &Ok(Reply::Notice(request(*id, *origin, offer.as_ref(), note))));
        } else {
            return;
        }
        self.listener = None;
    }
}

#[inline(always)]
fn request(exchange: Key, origin: Origin, offer: Option<&Offer>, note: &Note) -> Notice {
    let direction =
        offer.map_or(Direction::Obtain, |offer| Direction::Delegate(offer.object.kind()));
    Notice::Exchange { exchange, origin, direction, note: *note }
}

impl Kernel {
    /// Tells a service if `id` is one of its sessions that no client holds.
    #[inline(always)]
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
