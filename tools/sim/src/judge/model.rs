//! The reference model: who holds what, from whom, and who has agreed to what.
//!
//! It is one sequential forest with no kernels in it. It shares the ABI's types with the kernel,
//! and no code.

use std::hash::{Hash, Hasher};

use skerry_abi::dtu::Ticket;
use skerry_abi::inspect::CapabilityInfo;
use skerry_abi::object::{Limits, Narrowing, Object};
use skerry_abi::syscall::{Scope, Syscall};
use skerry_abi::{Key, PeId, Region, Rights, Selector, Space, Span, VpeId};

use crate::shared::Shared;
use crate::system::Observation;

/// A capability in the reference model.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Capability {
    pub key: Key,
    pub parent: Option<Key>,
    pub selector: Option<Selector>,
    pub object: Object,
    pub rights: Rights,
    /// Whether its holder can name it in a system call.
    pub usable: bool,
    pub children: u32,
    /// The bytes, names, groups, ports or lines that it reaches. For a mapping, the bytes behind it.
    pub(crate) extent: Option<Span>,
    /// Whether its endpoint has been seen to work.
    pub(crate) bound: bool,
    /// Whether its holder is to be told when its last child goes.
    pub(crate) watched: bool,
    /// Whether that has happened, and the holder has not been told.
    pub(crate) news: bool,
}

impl Capability {
    /// A usable one without children.
    pub(crate) fn new(info: &CapabilityInfo) -> Self {
        let CapabilityInfo { key, parent, selector, object, rights, .. } = *info;
        let extent = match object {
            Object::Memory(Region { span, .. })
            | Object::Name { names: span, .. }
            | Object::Ports(span)
            | Object::Interrupt(span) => Some(span),
            Object::Quota { first, count, .. } => Some(Span::new(first.into(), count.into())),
            _ => None,
        };
        let (usable, children, bound, watched, news) = (true, 0, false, false, false);
        Self {
            key,
            parent,
            selector,
            object,
            rights,
            usable,
            children,
            extent,
            bound,
            watched,
            news,
        }
    }

    /// The DRAM that it reaches.
    pub(crate) fn dram(&self) -> Option<Span> {
        match self.object {
            Object::Memory(region) if region.space != Space::Dram => None,
            Object::Memory(_) | Object::Mapping(_) => self.extent,
            _ => None,
        }
    }

    /// Whether it stands for its holder's life.
    pub(crate) fn is_life(&self) -> bool {
        matches!(self.object, Object::Vpe(_)) && self.selector.is_none()
    }
}

/// A selector that a call names, and what it held then. A call that names a reserved selector
/// waits, so that is filled in when a capability arrives.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Operand {
    pub selector: Selector,
    pub key: Option<Key>,
    /// Whether a revoke had already taken hold of it.
    pub revoked: bool,
}

/// A system call that a kernel has taken and not answered.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Call {
    pub ticket: Ticket,
    /// `None` if it could not be decoded.
    pub request: Option<Syscall>,
    /// The capability that it acts on.
    pub subject: Option<Operand>,
    /// The session, name or VPE that it acts through.
    pub via: Option<Operand>,
    /// The service that has been told of it, and the name that it was told.
    pub told: Option<(VpeId, Key)>,
    pub answered: bool,
    pub expired: bool,
    /// Whether the capability that it makes or moves has arrived.
    pub delivered: bool,
}

impl Call {
    pub fn is_listen(&self) -> bool {
        matches!(self.request, Some(Syscall::Listen { .. }))
    }

    pub fn is_exchange(&self) -> bool {
        matches!(self.request, Some(Syscall::Obtain { .. } | Syscall::Delegate { .. }))
    }

    pub fn subject_key(&self) -> Option<Key> {
        self.subject?.key
    }

    /// The capability that it revokes, if it is a revoke.
    pub fn revokes(&self) -> Option<(Key, Scope)> {
        match self.request {
            Some(Syscall::Revoke { scope, .. }) => Some((self.subject_key()?, scope)),
            _ => None,
        }
    }
}

/// The agreement to one new capability. The holder of its parent-to-be keeps it.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Permit {
    /// The call that asked for it.
    pub call: (PeId, Ticket),
    pub parent: Option<Operand>,
    /// `None` until the receiver has agreed too.
    pub place: Option<(VpeId, Selector)>,
    pub narrowing: Narrowing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Status {
    /// The PE is off, or runs a kernel.
    #[default]
    Vacant,
    Alive,
    Dead,
}

/// All that the model keeps for one PE.
#[derive(Clone, Debug, Default, Hash)]
pub struct Holder {
    pub vpe: Option<VpeId>,
    pub status: Status,
    /// Whether it has exited or faulted, and so may be stopped.
    pub leaving: bool,
    pub limits: Option<Limits>,
    /// Sorted by key.
    pub capabilities: Vec<Capability>,
    pub calls: Vec<Call>,
    pub permits: Vec<Permit>,
    pub past_keys: History,
}

/// Every key that has been seen on a PE, sorted. It decides nothing that a kernel does, so it is
/// no part of a state's fingerprint.
#[derive(Clone, Debug, Default)]
pub struct History(Vec<Key>);

impl History {
    /// Returns whether the key is new.
    pub fn insert(&mut self, key: Key) -> bool {
        self.0.binary_search(&key).map_err(|position| self.0.insert(position, key)).is_err()
    }
}

impl Hash for History {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Holder {
    pub fn at(&self, selector: Selector) -> Option<&Capability> {
        self.capabilities.iter().find(|cap| cap.selector == Some(selector))
    }

    pub fn is_listening(&self) -> bool {
        self.calls.iter().any(Call::is_listen)
    }

    /// What the holder's open revoke of `key` covers, if it has one.
    pub fn revoking(&self, key: Key) -> Option<Scope> {
        let mut revokes = self.calls.iter().filter_map(Call::revokes);
        revokes.find(|&(root, _)| root == key).map(|(_, scope)| scope)
    }
}

#[derive(Clone, Debug, Hash)]
pub struct Model(Vec<Shared<Holder>>);

impl Model {
    pub fn new(pes: usize) -> Self {
        Self(vec![Shared::default(); pes])
    }

    pub fn holder(&self, pe: PeId) -> &Holder {
        &self.0[pe.index()]
    }

    pub fn holder_mut(&mut self, pe: PeId) -> &mut Holder {
        self.0[pe.index()].edit()
    }

    pub fn holders(&self) -> impl Iterator<Item = (PeId, &Holder)> {
        self.0.iter().enumerate().map(|(pe, holder)| (PeId(pe as u16), &**holder))
    }

    pub fn is_alive(&self, vpe: VpeId) -> bool {
        let holder = self.holder(vpe.pe());
        holder.vpe == Some(vpe) && holder.status == Status::Alive
    }

    pub fn capabilities(&self) -> impl Iterator<Item = &Capability> {
        self.0.iter().flat_map(|holder| &holder.capabilities)
    }

    pub fn get(&self, key: Key) -> Option<&Capability> {
        self.holder(key.pe()).capabilities.iter().find(|cap| cap.key == key)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Capability> {
        self.holder_mut(key.pe()).capabilities.iter_mut().find(|cap| cap.key == key)
    }

    pub fn insert(&mut self, cap: Capability) {
        if let Some(parent) = cap.parent.and_then(|parent| self.get_mut(parent)) {
            parent.children += 1;
            parent.news = false;
        }
        let capabilities = &mut self.holder_mut(cap.key.pe()).capabilities;
        capabilities.insert(capabilities.partition_point(|other| other.key < cap.key), cap);
    }

    pub fn remove(&mut self, key: Key) -> Option<Capability> {
        let holder = self.holder_mut(key.pe());
        let position = holder.capabilities.iter().position(|cap| cap.key == key)?;
        let cap = holder.capabilities.remove(position);
        holder.permits.retain(|permit| permit.parent.is_none_or(|from| from.key != Some(key)));
        if let Some(parent) = cap.parent.and_then(|parent| self.get_mut(parent)) {
            parent.children = parent.children.saturating_sub(1);
            parent.news = parent.watched && parent.children == 0;
        }
        Some(cap)
    }

    /// Takes the kernel's word for what is left of a step whose review ended in a violation.
    pub fn catch_up(&mut self, seen: &[Observation]) {
        for observation in seen {
            match *observation {
                Observation::Listed(ref info) | Observation::Changed(ref info) => {
                    self.remove(info.key);
                    self.insert(Capability { usable: !info.revoking, ..Capability::new(info) });
                }
                Observation::Unlisted(key) => drop(self.remove(key)),
                _ => {}
            }
        }
    }

    /// A capability, its parent, and so on for as long as the chain is whole.
    pub fn lineage(&self, key: Key) -> impl Iterator<Item = &Capability> {
        std::iter::successors(self.get(key), |cap| self.get(cap.parent?))
    }

    pub fn descendants(&self, key: Key) -> Vec<Capability> {
        let children = |key| self.capabilities().filter(move |cap| cap.parent == Some(key));
        let mut found: Vec<_> = children(key).copied().collect();
        let mut next = 0;
        while let Some(&Capability { key, children: count, .. }) = found.get(next) {
            found.extend(children(key).take(count as usize));
            next += 1;
        }
        found
    }

    /// Whether a capability is gone, or lies in a subtree that a revoke or a death is to remove.
    pub fn is_doomed(&self, key: Key) -> bool {
        let mut rooted = false;
        for cap in self.lineage(key) {
            let (holder, above) = (self.holder(cap.key.pe()), cap.key != key);
            let revoked = match holder.revoking(cap.key) {
                Some(Scope::Whole) => true,
                Some(Scope::Children) => above,
                None => false,
            };
            if revoked || !cap.usable || holder.status == Status::Dead {
                return true;
            }
            rooted = cap.parent.is_none();
        }
        !rooted
    }

    pub fn call(&self, (pe, ticket): (PeId, Ticket)) -> Option<&Call> {
        self.holder(pe).calls.iter().find(|call| call.ticket == ticket)
    }

    pub fn call_mut(&mut self, (pe, ticket): (PeId, Ticket)) -> Option<&mut Call> {
        self.holder_mut(pe).calls.iter_mut().find(|call| call.ticket == ticket)
    }

    /// The open call that `service` knows as `exchange`.
    pub fn exchange(&self, service: VpeId, exchange: Key) -> Option<&Call> {
        let calls = &self.0.get(exchange.pe().index())?.calls;
        calls.iter().find(|call| call.told == Some((service, exchange)))
    }
}
