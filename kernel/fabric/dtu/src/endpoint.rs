//! Endpoints, and the check on every access to memory or ports.

use skerry_abi::control::{ENDPOINT_BYTES, Slots};
use skerry_abi::object::Gate;
use skerry_abi::{
    Error, Generation, Label, PeId, PhysAddr, Region, Result, Rights, Selector, Space, Span,
};

use crate::Machine;

/// Where a PE's endpoints are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    pub base: PhysAddr,
    pub count: u32,
}

impl Table {
    pub const NONE: Self = Self { base: PhysAddr(0), count: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Endpoint {
    Inactive,
    Send(Sender),
    Receive(Receiver),
    Memory { space: Space, rights: Rights, span: Span },
    Ports { rights: Rights, ports: Span },
    Interrupt { line: u8 },
}

const _: () = assert!(size_of::<Endpoint>() as u64 == ENDPOINT_BYTES);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub struct Sender {
    pub(crate) gate: Gate,
    pub(crate) label: Label,
    /// Its own generation, which a returning credit has to match.
    pub(crate) generation: Generation,
    pub(crate) credits: u8,
    /// Whether a send has failed for want of a credit since the last one came back.
    pub(crate) starved: bool,
}

/// A ring of slots. From `head` come the fetched messages, then the unread ones, then free slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed(2))]
pub struct Receiver {
    pub(crate) generation: Generation,
    pub(crate) base: PhysAddr,
    pub(crate) stride: u16,
    pub(crate) count: u16,
    pub(crate) head: u16,
    pub(crate) fetched: u16,
    pub(crate) used: u16,
    /// The first and last PE that wait for a slot. There are none unless every slot is used.
    pub(crate) queue: Option<(PeId, PeId)>,
}

impl Receiver {
    pub(crate) fn new(generation: Generation, slots: Slots) -> Self {
        let (base, count) = (slots.base, slots.count);
        let stride = Slots::stride(slots.max_message_bytes) as u16;
        Self { generation, base, stride, count, head: 0, fetched: 0, used: 0, queue: None }
    }

    /// The slot `position` places after the head.
    #[inline]
    pub(crate) fn slot(&self, position: u16) -> PhysAddr {
        let index = u64::from(self.head) + u64::from(position);
        let wrapped = index.checked_sub(self.count.into()).unwrap_or(index);
        self.base + wrapped * u64::from(self.stride)
    }
}

#[inline(always)]
pub(crate) fn lookup<M: Machine>(
    machine: &mut M,
    pe: PeId,
    selector: Selector,
) -> Option<&mut Endpoint> {
    let table = machine.dtu(pe).table;
    machine.endpoints(table).get_mut(selector.index())
}

/// Why an endpoint is not the one that a command needs.
#[cold]
fn mismatch(endpoint: Option<&mut Endpoint>) -> Error {
    match endpoint {
        None | Some(Endpoint::Inactive) => Error::Inactive,
        Some(_) => Error::WrongKind,
    }
}

#[inline(always)]
pub(crate) fn sender<M: Machine>(
    machine: &mut M,
    pe: PeId,
    selector: Selector,
) -> Result<&mut Sender> {
    match lookup(machine, pe, selector) {
        Some(Endpoint::Send(sender)) => Ok(sender),
        other => Err(mismatch(other)),
    }
}

#[inline(always)]
pub(crate) fn receiver<M: Machine>(
    machine: &mut M,
    pe: PeId,
    selector: Selector,
) -> Result<&mut Receiver> {
    match lookup(machine, pe, selector) {
        Some(Endpoint::Receive(receiver)) => Ok(receiver),
        other => Err(mismatch(other)),
    }
}

/// The receive endpoint behind `gate`, if it is still the one that the gate was made for.
#[inline(always)]
pub(crate) fn behind<M: Machine>(machine: &mut M, gate: Gate) -> Result<&mut Receiver> {
    match lookup(machine, gate.pe, Selector(gate.endpoint.into())) {
        Some(Endpoint::Receive(receiver)) if { receiver.generation } == gate.generation => {
            Ok(receiver)
        }
        _ => Err(Error::PeerGone),
    }
}

/// What a read or write is allowed to touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Memory(Region),
    Ports(Span),
}

/// Checks an access with `needed` rights to `part` of a memory or port endpoint.
#[inline]
pub fn target<M: Machine>(
    machine: &mut M,
    pe: PeId,
    endpoint: Selector,
    part: Span,
    needed: Rights,
) -> Result<Target> {
    let (rights, target) = match lookup(machine, pe, endpoint) {
        Some(&mut Endpoint::Memory { space, rights, span }) => {
            (rights, Region { space, span }.narrow(part).map(Target::Memory))
        }
        Some(&mut Endpoint::Ports { rights, ports }) => {
            (rights, ports.narrow(part).map(Target::Ports))
        }
        other => return Err(mismatch(other)),
    };
    if rights.contains(needed) { target } else { Err(Error::MissingRight) }
}
