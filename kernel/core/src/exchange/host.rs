//! The side of an exchange that is asked. It gives each request exactly one outcome.

use skerry_abi::control::Control;
use skerry_abi::object::{Gate, Object};
use skerry_abi::syscall::{Answer, Form, Origin, Reply, Verdict};
use skerry_abi::{Error, Key, NameId, Note, Region, Result, Rights, Selector, Span};

use crate::space::check_access;
use crate::syscall::Stall;
use crate::tree::{NodeId, Parent, Role, State};
use crate::vpe::Slot;
use crate::{Ask, Fabric, Kernel, Message, Offer, Outcome, Target};

/// An outcome, and the node that it linked a child to or reserved.
type Decided = (Outcome, Option<NodeId>);

impl Kernel {
    /// Handles a request of this or another kernel.
    #[inline(always)]
    pub(crate) fn serve(&mut self, fabric: &mut impl Fabric, id: Key, ask: &Ask) {
        match *ask {
            Ask::Obtain { ref target, ref note } => self.inquire(fabric, id, target, None, note),
            _ => self.serve_otherwise(fabric, id, ask),
        }
    }

    #[inline(never)]
    fn serve_otherwise(&mut self, fabric: &mut impl Fabric, id: Key, ask: &Ask) {
        let done = |reply| (Outcome::Done(reply), None);
        let decided = match *ask {
            Ask::Obtain { .. } => unreachable!("`serve` handles it"),
            Ask::Delegate { ref target, ref offer, ref note } => {
                return self.inquire(fabric, id, target, Some(offer), note);
            }
            Ask::Borrow { bytes } => match self.lend(fabric, id, bytes) {
                Ok(()) => return,
                Err(error) => Err(error),
            },
            Ask::Give { vpe, into, form, ref offer } => {
                match self.alive(vpe).and_then(|slot| self.reserve(fabric, slot, into, offer, form))
                {
                    Ok(child) => return self.respond_reserved(fabric, id, child, &Note::EMPTY),
                    Err(error) => Err(error),
                }
            }
            Ask::CreateVpe { parent, name, limits } => {
                self.create_vpe(fabric, name, limits).map(|life| {
                    self.await_decision(life, parent);
                    let node = &self.tree[life];
                    (
                        Outcome::Created { life: node.key, vpe: self.vpes[node.holder].id },
                        Some(life),
                    )
                })
            }
            Ask::Start { vpe, entry } => self
                .alive(vpe)
                .and_then(|slot| self.start_vpe(fabric, slot, entry))
                .map(|()| done(Reply::Done)),
            Ask::Inspect(query) => Ok(done(Reply::Record(self.inspect(fabric, query)))),
        };
        self.respond(fabric, id, decided);
    }

    #[inline(never)]
    fn respond(&mut self, fabric: &mut impl Fabric, id: Key, decided: Result<Decided>) {
        let (outcome, node) = decided.unwrap_or_else(|error| (Outcome::Failed(error), None));
        match self.membership.owner(id.pe()) {
            caller if caller == self.group => self.conclude(fabric, id, &outcome, node),
            caller => self.post(fabric, caller, Message::Outcome { id, outcome }),
        }
    }

    #[inline(always)]
    fn respond_reserved(&mut self, fabric: &mut impl Fabric, id: Key, node: NodeId, note: &Note) {
        let child = self.tree[node].key;
        match self.membership.owner(id.pe()) {
            caller if caller == self.group => self.delegated(fabric, id, child, note, Some(node)),
            caller => self.post(
                fabric,
                caller,
                Message::Outcome { id, outcome: Outcome::Reserved { child, note: *note } },
            ),
        }
    }

    /// Queues an exchange for the service's consent.
    #[inline(always)]
    fn inquire(
        &mut self,
        fabric: &mut impl Fabric,
        id: Key,
        target: &Target,
        offer: Option<&Offer>,
        note: &Note,
    ) {
        match *target {
            Target::Session { gate, label, rights } => {
                let Some(slot) = self.server_behind(gate) else {
                    return self.respond(fabric, id, Err(Error::PeerGone));
                };
                let origin = Origin::Session { label, rights };
                self.vpes[slot].notices.inquire(fabric, id, gate, origin, offer, note);
            }
            Target::Name { name, badge } => {
                let Some((slot, gate)) = self.instance_of(name) else {
                    return self.respond(fabric, id, Err(Error::NoInstance));
                };
                let origin = Origin::Name { name, badge };
                self.vpes[slot].notices.inquire(fabric, id, gate, origin, offer, note);
            }
        }
    }

    #[inline(never)]
    fn instance_of(&self, name: NameId) -> Option<(Slot, Gate)> {
        let mut instances = self.instances.range((name, Key::MIN)..=(name, Key::MAX));
        instances.find_map(|(_, &gate)| Some((self.server_behind(gate)?, gate)))
    }

    /// The VPE that receives on `gate`, unless either has ended.
    #[inline(always)]
    fn server_behind(&self, gate: Gate) -> Option<Slot> {
        let slot = self.membership.slot(gate.pe);
        let node = &self.tree[self.vpes[slot].node_at(Selector(gate.endpoint.into()))?];
        let same = matches!(node.object, Object::ReceiveGate(current) if current == gate);
        (same && node.is_usable() && self.vpes[slot].is_alive()).then_some(slot)
    }

    /// Carries out a service's answer. If that fails, both sides are told.
    #[inline(always)]
    pub(crate) fn answer(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        answer: &Answer,
    ) -> core::result::Result<(), Stall> {
        let Answer { exchange: id, verdict, ref note } = *answer;
        if let Verdict::Give { cap: selector, .. } | Verdict::Accept { into: selector } = verdict {
            self.check_settled(slot, selector)?;
        }
        let mut result = Ok(());
        if let Some(offer) = self.vpes[slot].notices.take_answered(id) {
            result = match (verdict, &offer) {
                (Verdict::Decline, _) => {
                    let reply = Reply::Exchanged { moved: None, note: *note };
                    self.respond(fabric, id, Ok((Outcome::Done(reply), None)));
                    Ok(())
                }
                (Verdict::Give { cap, rights }, None) => {
                    self.grant(fabric, slot, cap, rights, id, note)
                }
                (Verdict::Accept { into }, Some(offer)) => self
                    .reserve(fabric, slot, into, offer, Form::Plain)
                    .map(|child| self.respond_reserved(fabric, id, child, note)),
                _ => Err(Error::Malformed),
            };
            match result {
                Ok(()) => {}
                Err(Error::CapabilityQuota | Error::KernelFull) => {
                    self.respond(fabric, id, Err(Error::PeerQuota))
                }
                Err(_) => self.respond(fabric, id, Err(Error::Refused)),
            }
        }
        // A session made for a client that has given up would otherwise never close.
        if let Verdict::Give { cap, .. } = verdict
            && let Some(given) = self.vpes[slot].node_at(cap)
        {
            self.report_if_abandoned(fabric, given);
        }
        Ok(result?)
    }

    #[inline(always)]
    fn grant(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        cap: Selector,
        rights: Rights,
        id: Key,
        note: &Note,
    ) -> Result<()> {
        let parent = self.vpes[slot].node_at(cap).ok_or(Error::Revoked)?;
        let offer = self.offer(parent, rights)?;
        self.link(fabric, parent, id, &offer, note)
    }

    /// Links the caller's child under `parent`, and tells it. A local caller does that itself.
    #[inline(always)]
    fn link(
        &mut self,
        fabric: &mut impl Fabric,
        parent: NodeId,
        id: Key,
        offer: &Offer,
        note: &Note,
    ) -> Result<()> {
        match self.membership.owner(id.pe()) {
            caller if caller == self.group => self.obtained(fabric, id, offer, note, Some(parent)),
            caller => {
                self.create_edge(parent, id.with_kind(offer.object.kind()))?;
                let outcome = Outcome::Linked { offer: *offer, note: *note };
                self.post(fabric, caller, Message::Outcome { id, outcome });
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn lend(&mut self, fabric: &mut impl Fabric, id: Key, bytes: u64) -> Result<()> {
        self.check_units(Slot::KERNEL, 2).map_err(|_| Error::OutOfMemory)?;
        let pages = self.dram.allocate_data(bytes)?;
        let (object, rights) = (Object::Memory(Region::dram(pages)), Rights::ACCESS | Rights::PASS);
        let loan = self
            .create(Slot::KERNEL, None, object, rights)
            .inspect_err(|_| self.dram.free(pages))?;
        self.tree[loan].role = Role::Loan;
        fabric.control(Control::Zero { pages });
        let offer = Offer { parent: self.tree[loan].key, object, rights };
        self.link(fabric, loan, id, &offer, &Note::EMPTY)
    }

    /// Makes the child of a delegate, with all that it needs, but unusable.
    fn reserve(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        into: Selector,
        offer: &Offer,
        form: Form,
    ) -> Result<NodeId> {
        let (mut object, mut rights) = (offer.object, offer.rights);
        if let Form::Mapped(address) = form {
            let Object::Memory(memory) = object else { return Err(Error::WrongKind) };
            let addresses = Span::new(address.0, memory.span.len);
            check_access(rights, Rights::READ)?;
            self.make_room(slot, into)?;
            self.map_pages(fabric, slot, addresses, Some(memory), Rights::empty())?;
            (object, rights) = (Object::Mapping(addresses), rights & Rights::ACCESS);
        }
        let child = self.create(slot, Some(into), object, rights)?;
        self.tree[child].active = form == Form::Active;
        self.await_decision(child, offer.parent);
        Ok(child)
    }

    fn await_decision(&mut self, child: NodeId, parent: Key) {
        self.tree[child].state = State::Reserved;
        if self.membership.owner(parent.pe()) != self.group {
            self.set_remote_parent(child, parent);
        }
    }

    /// Ends a reservation with the parent's kernel's commit or abort.
    pub(crate) fn decide(&mut self, fabric: &mut impl Fabric, key: Key, commit: bool) {
        let child = self.tree.find(key).expect("a reservation waits for its decision");
        let holder = self.tree[child].holder;
        if commit {
            self.enliven(fabric, child);
        } else {
            self.tree.unpublish(key);
            self.discard(fabric, child);
        }
        self.retry(fabric, holder);
    }

    /// Makes a reserved and linked node usable or, if its holder is gone, revokes it.
    #[inline(always)]
    pub(super) fn enliven(&mut self, fabric: &mut impl Fabric, id: NodeId) {
        let node = &mut self.tree[id];
        let activate = core::mem::take(&mut node.active);
        if !self.vpes[node.holder].is_alive() {
            return self.mark(fabric, id);
        }
        node.state = State::Live;
        if let Object::Mapping(addresses) = node.object {
            fabric.control(Control::Protect { pe: node.key.pe(), addresses, access: node.rights });
        } else if activate {
            // The capability has arrived either way. Its holder learns the cause when it tries.
            let _ = self.activate(fabric, id);
        }
    }

    /// Deletes a reserved node that no parent knows of.
    pub(super) fn discard(&mut self, fabric: &mut impl Fabric, id: NodeId) {
        (self.tree[id].parent, self.tree[id].active) = (Parent::None, false);
        self.mark(fabric, id);
    }

    /// Ends the exchange `id` as cancelled, unless it already has its outcome.
    pub(crate) fn withdraw(&mut self, fabric: &mut impl Fabric, id: Key) {
        let mut slots = (0..self.vpes.iter().count()).map(|slot| Slot(slot as u8));
        if slots.any(|slot| self.vpes[slot].notices.take(|inquiry| inquiry.id == id).is_some()) {
            self.respond(fabric, id, Ok((Outcome::Cancelled, None)));
        }
    }

    /// Fails the exchanges that wait on one of a VPE's gates, or on the whole VPE.
    pub(crate) fn turn_away(&mut self, fabric: &mut impl Fabric, slot: Slot, gate: Option<Gate>) {
        if gate.is_none() {
            self.vpes[slot].notices.hang_up();
        }
        while let Some(inquiry) =
            self.vpes[slot].notices.take(|inquiry| gate.is_none_or(|gate| inquiry.gate == gate))
        {
            self.respond(fabric, inquiry.id, Err(Error::PeerGone));
        }
    }
}
