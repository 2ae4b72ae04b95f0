//! The side of an exchange that asks.
//!
//! The call and its reservation stay until the outcome arrives, even if the caller has died or
//! its deadline has passed. The outcome alone decides the result.

use skerry_abi::object::{Kind, Object};
use skerry_abi::syscall::Reply;
use skerry_abi::{Error, GroupId, Key, Note, Result, Time, VpeId};

use super::Exchange;
use crate::tree::{NodeId, Parent, State};
use crate::vpe::{Slot, Stage, Suspended, Vpe};
use crate::{Ask, Fabric, Kernel, Message, Offer, Outcome, Target};

impl Kernel {
    /// Suspends the caller, and asks the peer.
    #[inline(always)]
    pub(crate) fn begin(&mut self, fabric: &mut impl Fabric, slot: Slot, exchange: &Exchange) {
        if let Some(deadline) = exchange.deadline {
            self.deadlines.insert((deadline, slot));
        }
        self.vpes[slot].suspended = Some(Suspended::Exchange(*exchange));
        let Exchange { id, peer, ref ask, .. } = *exchange;
        if peer == self.group {
            self.serve(fabric, id, ask);
        } else {
            self.post(fabric, peer, Message::Request { id, ask: *ask });
        }
    }

    /// Asks the peer to end a VPE's exchange, which then fails with `reason` unless it is too late.
    pub(crate) fn cancel(&mut self, fabric: &mut impl Fabric, slot: Slot, reason: Error) {
        if let Some(Suspended::Exchange(exchange)) = &mut self.vpes[slot].suspended
            && exchange.cancelled.is_none()
        {
            exchange.cancelled = Some(reason);
            let Exchange { id, peer, .. } = *exchange;
            if peer == self.group {
                self.withdraw(fabric, id);
            } else {
                self.post(fabric, peer, Message::Cancel { id });
            }
        }
    }

    pub(crate) fn expire(&mut self, fabric: &mut impl Fabric, now: Time) {
        while self.next_deadline().is_some_and(|deadline| deadline <= now)
            && let Some((_, slot)) = self.deadlines.pop_first()
        {
            self.cancel(fabric, slot, Error::TimedOut);
        }
    }

    /// Handles an outcome. If this kernel was the host too, `near` is the node that it linked the
    /// child to, or that it reserved.
    #[inline(always)]
    pub(crate) fn conclude(
        &mut self,
        fabric: &mut impl Fabric,
        id: Key,
        outcome: &Outcome,
        near: Option<NodeId>,
    ) {
        match *outcome {
            Outcome::Linked { ref offer, ref note } => self.obtained(fabric, id, offer, note, near),
            Outcome::Reserved { child, ref note } => self.delegated(fabric, id, child, note, near),
            _ => self.conclude_otherwise(fabric, id, outcome, near),
        }
    }

    /// Ends the wait for the outcome of `id`.
    #[inline(always)]
    fn settle(&mut self, id: Key) -> (Slot, Exchange) {
        let slot = self.membership.slot(id.pe());
        let suspended = &mut self.vpes[slot].suspended;
        let Some(Suspended::Exchange(exchange)) = *suspended else {
            unreachable!("a request gets one outcome, and its caller waits for it")
        };
        *suspended = None;
        if let Some(deadline) = exchange.deadline {
            self.deadlines.remove(&(deadline, slot));
        }
        if exchange.cancelled.is_some() {
            self.links.drop_cancel(exchange.peer, id);
        }
        (slot, exchange)
    }

    #[inline(always)]
    pub(super) fn obtained(
        &mut self,
        fabric: &mut impl Fabric,
        id: Key,
        offer: &Offer,
        note: &Note,
        near: Option<NodeId>,
    ) {
        let (slot, exchange) = self.settle(id);
        self.install(fabric, &exchange, offer, near);
        self.moved(fabric, slot, offer.object.kind(), note, near);
    }

    #[inline(never)]
    pub(super) fn delegated(
        &mut self,
        fabric: &mut impl Fabric,
        id: Key,
        child: Key,
        note: &Note,
        near: Option<NodeId>,
    ) {
        let (slot, exchange) = self.settle(id);
        let parent = self.surviving_parent(slot, &exchange);
        let kind = parent.map(|parent| self.tree[parent].object.kind());
        match self.adopt(fabric, parent, child, near).and(kind) {
            Ok(kind) => self.moved(fabric, slot, kind, note, near),
            Err(error) => self.end_call(fabric, slot, &Err(error)),
        }
    }

    /// Tells the caller that a capability has changed hands.
    #[inline(always)]
    fn moved(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        kind: Kind,
        note: &Note,
        near: Option<NodeId>,
    ) {
        match near {
            Some(_) => self.traffic.0.local_exchanges += 1,
            None => self.traffic.0.spanning_exchanges += 1,
        }
        match &self.vpes[slot] {
            &Vpe { stage: Stage::Running, ticket, .. } => {
                fabric.reply(ticket, &Ok(Reply::Exchanged { moved: Some(kind), note: *note }))
            }
            _ => self.review_exit(slot),
        }
    }

    #[inline(never)]
    fn end_call(&mut self, fabric: &mut impl Fabric, slot: Slot, reply: &Result<Reply>) {
        self.vpes[slot].resume(fabric, reply);
        if !self.vpes[slot].is_alive() {
            self.review_exit(slot);
        }
    }

    /// Handles an outcome with which no capability changes hands.
    #[inline(never)]
    fn conclude_otherwise(
        &mut self,
        fabric: &mut impl Fabric,
        id: Key,
        outcome: &Outcome,
        near: Option<NodeId>,
    ) {
        let (slot, exchange) = self.settle(id);
        let reply = match *outcome {
            Outcome::Linked { .. } | Outcome::Reserved { .. } => {
                unreachable!("`conclude` handles these")
            }
            Outcome::Created { life, vpe } => self.adopt_vpe(fabric, &exchange, vpe, life, near),
            Outcome::Done(reply) => Ok(reply),
            Outcome::Failed(error) => match self.next_peer(&exchange, error) {
                Some(peer) => {
                    let untried = exchange.untried.without(peer);
                    return self.begin(fabric, slot, &Exchange { peer, untried, ..exchange });
                }
                None => Err(exchange.cancelled.unwrap_or(error)),
            },
            Outcome::Cancelled => Err(exchange.cancelled.unwrap_or(Error::Refused)),
        };
        if !matches!(reply, Ok(Reply::Created(_)))
            && let Some(unused) = exchange.reserved
        {
            self.discard(fabric, unused);
        }
        self.end_call(fabric, slot, &reply);
    }

    /// The kernel to ask after one that failed with `error`, if the search goes on.
    fn next_peer(&self, exchange: &Exchange, error: Error) -> Option<GroupId> {
        let start = match (exchange.ask, error) {
            _ if exchange.cancelled.is_some() => return None,
            (Ask::Obtain { target: Target::Name { name, .. }, .. }, Error::NoInstance) => {
                self.hints.get(&name).filter(|&&hint| exchange.untried.contains(hint))
            }
            (Ask::Borrow { .. }, _) => None,
            _ => return None,
        };
        exchange.untried.first_from(*start.unwrap_or(&self.group))
    }

    /// Turns the caller's reservation into the child that the host has linked.
    #[inline(always)]
    fn install(
        &mut self,
        fabric: &mut impl Fabric,
        exchange: &Exchange,
        offer: &Offer,
        near: Option<NodeId>,
    ) {
        let child = exchange.reserved.expect("an obtain has reserved its child");
        let node = &mut self.tree[child];
        (node.key, node.object, node.rights) =
            (node.key.with_kind(offer.object.kind()), offer.object, offer.rights);
        match near {
            Some(parent) => self.tree.attach(parent, child),
            None => {
                self.set_remote_parent(child, offer.parent);
                if let Ask::Obtain { target: Target::Name { name, .. }, .. } = exchange.ask {
                    self.hints.insert(name, exchange.peer);
                }
            }
        }
        self.enliven(fabric, child);
    }

    #[inline(always)]
    pub(super) fn set_remote_parent(&mut self, child: NodeId, parent: Key) {
        self.tree[child].parent = Parent::Remote(parent);
        self.tree.publish(child);
    }

    /// The capability that the caller offered, if it may still get a child.
    #[inline(always)]
    fn surviving_parent(&self, slot: Slot, exchange: &Exchange) -> Result<NodeId> {
        let (id, key) = exchange.parent.expect("a delegate has a parent");
        let node = &self.tree[id];
        if node.key == key && node.state == State::Live && self.vpes[slot].is_alive() {
            Ok(id)
        } else {
            Err(Error::Revoked)
        }
    }

    /// Links a reserved child under `parent` and commits it, or aborts it.
    #[inline(always)]
    fn adopt(
        &mut self,
        fabric: &mut impl Fabric,
        parent: Result<NodeId>,
        child: Key,
        near: Option<NodeId>,
    ) -> Result<()> {
        if let Some(child) = near {
            let parent = parent.inspect_err(|_| self.discard(fabric, child))?;
            self.tree.attach(parent, child);
            self.enliven(fabric, child);
            return Ok(());
        }
        let linked = parent.and_then(|parent| self.create_edge(parent, child));
        let decision =
            if linked.is_ok() { Message::Commit { child } } else { Message::Abort { child } };
        self.post(fabric, self.membership.owner(child.pe()), decision);
        linked
    }

    /// Adopts a life under the caller's new VPE capability, and that under the quota.
    fn adopt_vpe(
        &mut self,
        fabric: &mut impl Fabric,
        exchange: &Exchange,
        vpe: VpeId,
        life: Key,
        near: Option<NodeId>,
    ) -> Result<Reply> {
        let handle = exchange.reserved.expect("the creator has reserved its capability");
        let quota = self.surviving_parent(self.tree[handle].holder, exchange);
        self.adopt(fabric, quota.map(|_| handle), life, near)?;
        self.tree[handle].object = Object::Vpe(vpe);
        self.tree.attach(quota?, handle);
        self.enliven(fabric, handle);
        Ok(Reply::Created(vpe))
    }
}
