//! Sending: credits, and the queue of senders that wait for a slot.
//!
//! A message for a PE that already waits for it goes straight from outbox to inbox. Any other
//! goes to a slot. A sender that has to wait keeps its message in its outbox, so none is dropped.

use skerry_abi::dtu::{Arrival, CallSlot, Header, Payload, Source, Sources, Ticket};
use skerry_abi::object::Gate;
use skerry_abi::{Error, PeId, Result, Selector};

use crate::endpoint::{behind, sender};
use crate::unit::{Call, Mode, Outgoing, State};
use crate::wait::{hand_over, park, signal, unblock, wait};
use crate::{Machine, Patience, Progress};

enum Attempt {
    Sent,
    NoCredit,
    NoSlot(Gate),
}

/// Sends a one-way message.
#[inline(always)]
pub fn send<M: Machine>(
    machine: &mut M,
    pe: PeId,
    endpoint: Selector,
    payload: Payload,
    patience: Patience,
) -> Result<Progress> {
    let outgoing = Outgoing { endpoint, payload, mode: Mode::OneWay };
    match attempt(machine, pe, outgoing)? {
        Attempt::Sent => Ok(Progress::Done),
        held => hold(machine, pe, outgoing, held, patience),
    }
}

/// Sends a one-way message if it can go at once, and then waits for `then`.
#[inline(always)]
pub fn send_wait<M: Machine>(
    machine: &mut M,
    pe: PeId,
    endpoint: Selector,
    payload: Payload,
    then: Sources,
    patience: Patience,
) -> Result<Progress> {
    send(machine, pe, endpoint, payload, Patience::Fail)
        .and_then(|_| wait(machine, pe, payload.mailbox, then, patience))
}

/// Sends a message whose reply will end the call in `slot`, then waits for `then`, if anything.
#[inline(always)]
pub fn call<M: Machine>(
    machine: &mut M,
    pe: PeId,
    endpoint: Selector,
    payload: Payload,
    slot: CallSlot,
    then: Sources,
    patience: Patience,
) -> Result<Progress> {
    if !matches!(machine.dtu(pe).calls[slot.index()], Call::Free) {
        return Err(Error::Busy);
    }
    let outgoing = Outgoing { endpoint, payload, mode: Mode::Call { slot, then } };
    match attempt(machine, pe, outgoing)? {
        Attempt::Sent if then.is_empty() => Ok(Progress::Done),
        Attempt::Sent => wait(machine, pe, payload.mailbox, then, patience),
        held => hold(machine, pe, outgoing, held, patience),
    }
}

/// Stops a running PE, and tells its kernel with `payload`, behind its earlier system calls.
pub fn report_fault<M: Machine>(machine: &mut M, pe: PeId, payload: Payload) {
    let outgoing = Outgoing { endpoint: Selector::SYSCALL, payload, mode: Mode::Fault };
    resume(machine, pe, outgoing);
}

#[inline(always)]
fn attempt<M: Machine>(machine: &mut M, pe: PeId, outgoing: Outgoing) -> Result<Attempt> {
    let Outgoing { endpoint, payload, mode } = outgoing;
    let channel = *sender(machine, pe, endpoint)?;
    let gate = channel.gate;
    if payload.len > gate.max_message_bytes {
        return Err(Error::MessageTooLong);
    }
    if channel.credits == 0 && mode != Mode::Fault {
        return Ok(Attempt::NoCredit);
    }

    let source = Source::endpoint(gate.endpoint);
    let awaited = machine.dtu(gate.pe).awaited.contains(source);
    let receiver = behind(machine, gate)?;
    let slot = if awaited && receiver.used == 0 {
        None
    } else if receiver.used < receiver.count {
        receiver.used += 1;
        Some(receiver.slot(receiver.used - 1))
    } else {
        return Ok(Attempt::NoSlot(gate));
    };

    // A one-way message that skips the slots is acknowledged on arrival, and keeps its credit.
    let dtu = machine.dtu(pe);
    let outbox = dtu.outbox(payload.mailbox);
    let (arrival, ticket, spends_credit) = match mode {
        Mode::OneWay => {
            (Arrival::Message, Ticket::for_message(endpoint, channel.generation), slot.is_some())
        }
        Mode::Call { slot, .. } => {
            (Arrival::Call, dtu.open_call(pe, slot, endpoint, gate.pe), true)
        }
        Mode::Fault => (Arrival::Fault, Ticket(0), false),
    };
    if spends_credit {
        sender(machine, pe, endpoint)?.credits -= 1;
    }

    let header =
        Header { label: channel.label, ticket, len: payload.len, sender: pe, source, arrival };
    match slot {
        None => hand_over(machine, gate.pe, header, outbox),
        Some(slot) => {
            machine.deliver(slot, header, outbox);
            signal(machine, gate.pe, source);
        }
    }
    Ok(Attempt::Sent)
}

/// Blocks a sender whose message could not go yet.
#[cold]
fn hold<M: Machine>(
    machine: &mut M,
    pe: PeId,
    outgoing: Outgoing,
    why: Attempt,
    patience: Patience,
) -> Result<Progress> {
    if patience == Patience::Fail || (machine.dtu(pe).is_alerted() && outgoing.mode != Mode::Fault)
    {
        sender(machine, pe, outgoing.endpoint)?.starved |= matches!(why, Attempt::NoCredit);
        return Err(Error::NotSent);
    }
    let Attempt::NoSlot(gate) = why else {
        machine.dtu(pe).state = State::Starved(outgoing);
        return Ok(Progress::Blocked);
    };
    let receiver = behind(machine, gate)?;
    let earlier = receiver.queue;
    receiver.queue = Some((earlier.map_or(pe, |(first, _)| first), pe));
    if let Some((_, last)) = earlier {
        machine.dtu(last).next_sender = Some(pe);
    }
    machine.dtu(pe).state = State::Queued(outgoing);
    Ok(Progress::Blocked)
}

/// Continues the command of a blocked sender that is in no queue.
#[cold]
pub(crate) fn resume<M: Machine>(machine: &mut M, pe: PeId, outgoing: Outgoing) {
    machine.dtu(pe).state = State::Stopped;
    let progress =
        attempt(machine, pe, outgoing).and_then(|attempt| match (attempt, outgoing.mode) {
            (Attempt::Sent, Mode::Call { then, .. }) if !then.is_empty() => {
                // Taking a message here could admit another sender, and so on without bound.
                park(machine.dtu(pe), outgoing.payload.mailbox, then)
            }
            (Attempt::Sent, _) => Ok(Progress::Done),
            (held, _) => hold(machine, pe, outgoing, held, Patience::Block),
        });
    if progress != Ok(Progress::Blocked) && outgoing.mode != Mode::Fault {
        unblock(machine, pe, progress.map(drop));
    }
}

/// Takes a queued sender out of its receiver's queue.
pub(crate) fn dequeue<M: Machine>(machine: &mut M, pe: PeId, outgoing: Outgoing) -> Result<()> {
    let gate = sender(machine, pe, outgoing.endpoint)?.gate;
    let (first, last) = behind(machine, gate)?.queue.ok_or(Error::NoMessage)?;
    let next = machine.dtu(pe).next_sender.take();
    let queue = if first == pe {
        next.map(|next| (next, last))
    } else {
        let mut before = first;
        while let Some(other) = machine.dtu(before).next_sender.filter(|&other| other != pe) {
            before = other;
        }
        machine.dtu(before).next_sender = next;
        Some((first, if last == pe { before } else { last }))
    };
    behind(machine, gate)?.queue = queue;
    Ok(())
}

/// Returns the credit of an acknowledged one-way message, unless its endpoint has been replaced.
#[inline]
pub(crate) fn refund_message<M: Machine>(machine: &mut M, header: Header) {
    let endpoint = header.ticket.endpoint();
    let channel = sender(machine, header.sender, endpoint);
    if channel
        .is_ok_and(|channel| Ticket::for_message(endpoint, channel.generation) == header.ticket)
    {
        refund(machine, header.sender, endpoint);
    }
}

#[inline(always)]
pub(crate) fn refund<M: Machine>(machine: &mut M, pe: PeId, endpoint: Selector) {
    let Ok(channel) = sender(machine, pe, endpoint) else { return };
    channel.credits += 1;
    if channel.starved {
        channel.starved = false;
        signal(machine, pe, Source::CREDIT);
    }
    if let State::Starved(outgoing) = machine.dtu(pe).state
        && outgoing.endpoint == endpoint
    {
        resume(machine, pe, outgoing);
    }
}
