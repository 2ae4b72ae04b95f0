//! The usual message, which finds its receiver waiting while its sender has nothing else to take.
//!
//! Each function first checks that this is so. If not, it returns `None` and has changed nothing,
//! and the general command decides. Otherwise it does what that would have done, blocks the
//! sender, and returns the receiver. That may run with no error, but [`Machine::wake`] has not
//! been called for it, so a machine can switch to it without a run queue.

use skerry_abi::dtu::{
    Arrival, CallSlot, Header, MAX_MESSAGE_BYTES, Payload, Source, Sources, Ticket,
};
use skerry_abi::{PeId, Selector};

use crate::endpoint::{Sender, behind, lookup};
use crate::reply::ending;
use crate::unit::Call;
use crate::{Endpoint, Machine};

/// See [`call`](crate::call).
#[inline(always)]
pub fn call<M: Machine>(
    machine: &mut M,
    pe: PeId,
    endpoint: Selector,
    payload: Payload,
    slot: CallSlot,
    then: Sources,
) -> Option<PeId> {
    let dtu = machine.dtu(pe);
    require(matches!(dtu.calls[slot.index()], Call::Free))?;
    require(!then.is_empty() && dtu.would_block(then))?;
    let channel = awaited(machine, pe, endpoint, payload)?;

    channel.credits -= 1;
    let Sender { gate, label, .. } = *channel;
    let ticket = machine.dtu(pe).open_call(pe, slot, endpoint, gate.pe);
    let (source, arrival) = (Source::endpoint(gate.endpoint), Arrival::Call);
    let header = Header { label, ticket, len: payload.len, sender: pe, source, arrival };
    Some(change_places(machine, pe, payload, then, gate.pe, header))
}

/// See [`send_wait`](crate::send_wait).
#[inline(always)]
pub fn send_wait<M: Machine>(
    machine: &mut M,
    pe: PeId,
    endpoint: Selector,
    payload: Payload,
    then: Sources,
) -> Option<PeId> {
    require(machine.dtu(pe).would_block(then))?;
    let Sender { gate, label, generation, .. } = *awaited(machine, pe, endpoint, payload)?;

    let ticket = Ticket::for_message(endpoint, generation);
    let (source, arrival) = (Source::endpoint(gate.endpoint), Arrival::Message);
    let header = Header { label, ticket, len: payload.len, sender: pe, source, arrival };
    Some(change_places(machine, pe, payload, then, gate.pe, header))
}

/// See [`reply_wait`](crate::reply_wait).
#[inline(always)]
pub fn reply_wait<M: Machine>(
    machine: &mut M,
    pe: PeId,
    ticket: Ticket,
    payload: Payload,
    then: Sources,
) -> Option<PeId> {
    require(usize::from(payload.len) <= MAX_MESSAGE_BYTES && machine.dtu(pe).would_block(then))?;
    let (caller, slot) = (ticket.caller(), ticket.slot());
    let dtu = machine.dtu(caller);
    let endpoint = dtu.endpoint_of(ticket, pe)?;
    require(dtu.awaited.contains(Source::call(slot)))?;
    let channel = sender(machine, caller, endpoint)?;
    require(!channel.starved)?;

    channel.credits += 1;
    machine.dtu(caller).calls[slot.index()] = Call::Free;
    let header = ending(slot, pe, Arrival::Reply, payload.len);
    Some(change_places(machine, pe, payload, then, caller, header))
}

/// The send endpoint, if `payload` can go through it to a receiver that waits for it.
#[inline(always)]
fn awaited<M: Machine>(
    machine: &mut M,
    pe: PeId,
    endpoint: Selector,
    payload: Payload,
) -> Option<&mut Sender> {
    let Sender { gate, .. } = *sender(machine, pe, endpoint)?;
    require(payload.len <= gate.max_message_bytes)?;
    require(behind(machine, gate).ok()?.used == 0)?;
    require(machine.dtu(gate.pe).awaited.contains(Source::endpoint(gate.endpoint)))?;
    let channel = sender(machine, pe, endpoint)?;
    require(channel.credits > 0).and(Some(channel))
}

/// `from` begins to wait for `then`, and the wait of `to` ends with its message.
#[inline(always)]
fn change_places<M: Machine>(
    machine: &mut M,
    from: PeId,
    payload: Payload,
    then: Sources,
    to: PeId,
    header: Header,
) -> PeId {
    let dtu = machine.dtu(from);
    let outbox = dtu.outbox(payload.mailbox);
    dtu.block(payload.mailbox, then);
    let dtu = machine.dtu(to);
    dtu.unblock();
    let inbox = dtu.waiting_inbox();
    machine.deliver(inbox, header, outbox);
    to
}

#[inline(always)]
fn sender<M: Machine>(machine: &mut M, pe: PeId, endpoint: Selector) -> Option<&mut Sender> {
    match lookup(machine, pe, endpoint)? {
        Endpoint::Send(sender) => Some(sender),
        _ => None,
    }
}

#[inline(always)]
fn require(condition: bool) -> Option<()> {
    if !condition {
        core::hint::cold_path();
    }
    condition.then_some(())
}
