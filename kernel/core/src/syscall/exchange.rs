//! Calls that involve another VPE, and so perhaps another kernel. Each becomes an [`Exchange`].

use skerry_abi::inspect::Query;
use skerry_abi::object::{Kind, Limits, Narrowing, Object};
use skerry_abi::syscall::Form;
use skerry_abi::{
    Error, GroupId, Note, ProgramName, Result, Rights, Selector, Span, VirtAddr, VpeId,
};

use super::{Checked, Handled};
use crate::ddl::Groups;
use crate::exchange::Exchange;
use crate::tree::{NodeId, State};
use crate::vpe::Slot;
use crate::{Ask, Fabric, Kernel, Target};

impl Kernel {
    #[inline(never)]
    pub(super) fn ask(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        exchange: &Exchange,
    ) -> Checked<Handled> {
        self.begin(fabric, slot, exchange);
        Ok(Handled::Elsewhere)
    }

    #[inline(always)]
    pub(super) fn obtain(
        &mut self,
        slot: Slot,
        via: Selector,
        group: Option<GroupId>,
        into: Selector,
        activate: bool,
        note: &Note,
    ) -> Checked<Exchange> {
        let via = self.usable(slot, via)?;
        let (target, peer, untried) = if let Some((target, peer)) = self.session_target(via) {
            (target, peer, Groups::NONE)
        } else {
            let (name, badge) = self.single_name(via, Rights::CONNECT)?;
            let others = self.membership.groups().without(self.group);
            let (peer, untried) = group.map_or((self.group, others), |group| (group, Groups::NONE));
            (Target::Name { name, badge }, self.existing(peer)?, untried)
        };
        let child = self.reserve_own(slot, into, Object::System)?;
        self.tree[child].active = activate;
        let exchange =
            Exchange::new(self.tree[child].key, Ask::Obtain { target, note: *note }, peer);
        Ok(Exchange { untried, via: Some(via), reserved: Some(child), ..exchange })
    }

    pub(super) fn delegate(
        &mut self,
        slot: Slot,
        via: Selector,
        cap: Selector,
        rights: Rights,
        note: Note,
    ) -> Checked<Exchange> {
        let (via, parent) = (self.usable(slot, via)?, self.usable(slot, cap)?);
        let (target, peer) = self.session_target(via).ok_or(Error::WrongKind)?;
        let offer = self.offer(parent, rights)?;
        let exchange =
            Exchange::new(self.request_id(slot)?, Ask::Delegate { target, offer, note }, peer);
        Ok(Exchange { via: Some(via), parent: Some((parent, offer.parent)), ..exchange })
    }

    pub(super) fn give(
        &mut self,
        slot: Slot,
        vpe: Selector,
        cap: Selector,
        into: Selector,
        narrowing: &Narrowing,
        form: Form,
    ) -> Checked<Exchange> {
        let ((vpe, peer), parent) = (self.created(slot, vpe)?, self.usable(slot, cap)?);
        let mut offer = self.offer(parent, narrowing.rights)?;
        offer.object = offer.object.narrow(narrowing)?;
        let exchange =
            Exchange::new(self.request_id(slot)?, Ask::Give { vpe, into, form, offer }, peer);
        Ok(Exchange { parent: Some((parent, offer.parent)), ..exchange })
    }

    pub(super) fn request_vpe(
        &mut self,
        slot: Slot,
        quota: Selector,
        into: Selector,
        group: GroupId,
        name: ProgramName,
        limits: Limits,
    ) -> Checked<Exchange> {
        let quota = self.usable(slot, quota)?;
        let Object::Quota { first, count, limits: most } = self.tree[quota].object else {
            return Err(Error::WrongKind.into());
        };
        if !Span::new(first.into(), count.into()).contains(self.existing(group)?.0.into()) {
            return Err(Error::OutOfRange.into());
        }
        let handle = self.reserve_own(slot, into, Object::Vpe(self.vpes[slot].id))?;
        let parent = self.tree[handle].key;
        let exchange =
            Exchange::new(parent, Ask::CreateVpe { parent, name, limits: limits.min(most) }, group);
        Ok(Exchange {
            reserved: Some(handle),
            parent: Some((quota, self.tree[quota].key)),
            ..exchange
        })
    }

    pub(super) fn request_start(
        &mut self,
        slot: Slot,
        vpe: Selector,
        entry: VirtAddr,
    ) -> Checked<Exchange> {
        let (vpe, peer) = self.created(slot, vpe)?;
        Ok(Exchange::new(self.request_id(slot)?, Ask::Start { vpe, entry }, peer))
    }

    pub(super) fn request_record(
        &mut self,
        slot: Slot,
        system: Selector,
        group: GroupId,
        query: Query,
    ) -> Checked<Exchange> {
        self.authority(slot, system, Kind::System, Rights::INSPECT)?;
        Ok(Exchange::new(self.request_id(slot)?, Ask::Inspect(query), self.existing(group)?))
    }

    /// Reserves the selector, the quota and the key of the caller's new capability.
    #[inline(always)]
    fn reserve_own(&mut self, slot: Slot, into: Selector, placeholder: Object) -> Result<NodeId> {
        let id = self.create(slot, Some(into), placeholder, Rights::empty())?;
        self.tree[id].state = State::Reserved;
        Ok(id)
    }

    #[inline(always)]
    fn session_target(&self, id: NodeId) -> Option<(Target, GroupId)> {
        let node = &self.tree[id];
        let Object::Session(channel) = node.object else { return None };
        let target =
            Target::Session { gate: channel.gate, label: channel.label, rights: node.rights };
        Some((target, self.membership.owner(channel.gate.pe)))
    }

    /// The VPE behind a VPE capability, and its group.
    fn created(&self, slot: Slot, selector: Selector) -> Checked<(VpeId, GroupId)> {
        match self.tree[self.usable(slot, selector)?].object {
            Object::Vpe(vpe) => Ok((vpe, self.membership.owner(vpe.pe()))),
            _ => Err(Error::WrongKind.into()),
        }
    }

    fn existing(&self, group: GroupId) -> Result<GroupId> {
        if self.membership.groups().contains(group) { Ok(group) } else { Err(Error::NoSuchGroup) }
    }
}
