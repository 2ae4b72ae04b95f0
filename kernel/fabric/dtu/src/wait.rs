//! Waiting for sources, and ending waits.
//!
//! A wait that ends with [`Error::Interrupted`] has taken nothing, and can be repeated.

use skerry_abi::dtu::{Arrival, Header, Mailbox, Source, Sources, Ticket};
use skerry_abi::inspect::Activity;
use skerry_abi::{Error, Label, PeId, PhysAddr, Result, Selector};

use crate::endpoint::{lookup, sender};
use crate::receive::{acknowledge, fetch};
use crate::send::dequeue;
use crate::unit::{Call, Dtu, Mode, State};
use crate::{Endpoint, Machine, Patience, Progress};

/// Puts the next arrival from one of `sources` in the inbox.
#[inline(always)]
pub fn wait<M: Machine>(
    machine: &mut M,
    pe: PeId,
    mailbox: Mailbox,
    sources: Sources,
    patience: Patience,
) -> Result<Progress> {
    let dtu = machine.dtu(pe);
    match dtu.ready.and(sources).next_after(dtu.last_taken) {
        Some(source) => take(machine, pe, mailbox, source).map(|()| Progress::Done),
        None if patience == Patience::Fail => Err(Error::TimedOut),
        None => park(dtu, mailbox, sources),
    }
}

#[inline(always)]
pub(crate) fn park(dtu: &mut Dtu, mailbox: Mailbox, sources: Sources) -> Result<Progress> {
    if !dtu.silent.and(sources).is_empty() {
        return Err(Error::Inactive);
    }
    if !dtu.ready.and(Sources(sources.0 | dtu.alerts.0)).is_empty() {
        return Err(Error::Interrupted);
    }
    dtu.block(mailbox, sources);
    Ok(Progress::Blocked)
}

fn take<M: Machine>(machine: &mut M, pe: PeId, mailbox: Mailbox, source: Source) -> Result<()> {
    machine.dtu(pe).last_taken = source;
    if let Some(endpoint) = source.as_endpoint()
        && let Some(Endpoint::Receive(_)) = lookup(machine, pe, endpoint)
    {
        fetch(machine, pe, mailbox, endpoint)?;
        return acknowledge(machine, pe, endpoint);
    }

    let dtu = machine.dtu(pe);
    dtu.ready = dtu.ready.without(source);
    let inbox = dtu.inbox(mailbox);
    if let Some(slot) = source.as_call() {
        dtu.calls[slot.index()] = Call::Free;
        let room = dtu.pages.reply_room(slot);
        machine.deliver(inbox, machine.header(room), room);
        machine.vacate(room);
    } else {
        let arrival = Arrival::Signal;
        let header =
            Header { label: Label(0), ticket: Ticket(0), len: 0, sender: pe, source, arrival };
        machine.deliver(inbox, header, inbox);
    }
    Ok(())
}

/// Ends the wait of `pe` with the message that it waited for.
#[inline(always)]
pub(crate) fn hand_over<M: Machine>(machine: &mut M, pe: PeId, header: Header, from: PhysAddr) {
    let inbox = machine.dtu(pe).waiting_inbox();
    machine.deliver(inbox, header, from);
    unblock(machine, pe, Ok(()));
}

#[inline(always)]
pub(crate) fn unblock<M: Machine>(machine: &mut M, pe: PeId, result: Result<()>) {
    machine.dtu(pe).unblock();
    machine.wake(pe, result);
}

/// Makes `source` ready.
#[inline]
pub(crate) fn signal<M: Machine>(machine: &mut M, pe: PeId, source: Source) {
    let dtu = machine.dtu(pe);
    dtu.ready = dtu.ready | source;
    let matters = dtu.awaited.contains(source) || dtu.alerts.contains(source);
    if matters && !end_wait(machine, pe, Error::Interrupted) {
        machine.alert(pe);
    }
}

/// Ends the command that `pe` is blocked in, if there is one, and returns whether there was.
///
/// A sender that times out or is interrupted gets [`Error::NotSent`] instead.
pub fn end_wait<M: Machine>(machine: &mut M, pe: PeId, error: Error) -> bool {
    let error = match machine.dtu(pe).state {
        State::Waiting => error,
        State::Starved(outgoing) | State::Queued(outgoing) if outgoing.mode != Mode::Fault => {
            leave_queue(machine, pe);
            if matches!(error, Error::TimedOut | Error::Interrupted) {
                Error::NotSent
            } else {
                error
            }
        }
        _ => return false,
    };
    unblock(machine, pe, Err(error));
    true
}

pub(crate) fn leave_queue<M: Machine>(machine: &mut M, pe: PeId) {
    if let State::Queued(outgoing) = machine.dtu(pe).state {
        let left = dequeue(machine, pe, outgoing);
        debug_assert_eq!(left, Ok(()), "a sender is dequeued before either endpoint goes");
    }
}

/// Signals an interrupt, if `endpoint` is still bound to `line`. Unseen interrupts merge.
pub fn raise<M: Machine>(machine: &mut M, pe: PeId, endpoint: Selector, line: u8) {
    if lookup(machine, pe, endpoint).is_some_and(|bound| *bound == Endpoint::Interrupt { line }) {
        signal(machine, pe, Source::endpoint(endpoint.0 as u8));
    }
}

/// What `pe` is doing, as far as its DTU can tell.
pub fn activity<M: Machine>(machine: &mut M, pe: PeId) -> Activity {
    let dtu = machine.dtu(pe);
    match dtu.state {
        State::Off | State::Stopped => Activity::Exiting,
        State::Loading => Activity::Loading,
        State::Running => Activity::Running,
        State::Starved(outgoing) | State::Queued(outgoing) => {
            let channel = sender(machine, pe, outgoing.endpoint);
            channel.map_or(Activity::Running, |channel| Activity::WaitingOn(channel.gate.pe))
        }
        State::Waiting if dtu.awaited.is_empty() => Activity::Sleeping,
        State::Waiting => {
            // The search starts at the endpoints, so it finds a call only if none is awaited.
            let first = dtu.awaited.next_after(Source::endpoint(u8::MAX)).and_then(Source::as_call);
            match first.map(|slot| dtu.calls[slot.index()]) {
                Some(Call::Open { server, .. }) => Activity::WaitingOn(server),
                _ => Activity::Receiving,
            }
        }
    }
}
