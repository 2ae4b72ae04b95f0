//! Taking messages out of slots.

use skerry_abi::dtu::{Arrival, Mailbox, Source};
use skerry_abi::{Error, PeId, Result, Selector};

use crate::Machine;
use crate::endpoint::receiver;
use crate::send::{refund_message, resume};
use crate::unit::State;

/// Copies the oldest unread message to the inbox. It keeps its slot.
#[inline]
pub fn fetch<M: Machine>(
    machine: &mut M,
    pe: PeId,
    mailbox: Mailbox,
    endpoint: Selector,
) -> Result<()> {
    let ring = receiver(machine, pe, endpoint)?;
    if ring.fetched == ring.used {
        return Err(Error::NoMessage);
    }
    let slot = ring.slot(ring.fetched);
    ring.fetched += 1;
    let drained = ring.fetched == ring.used;

    let dtu = machine.dtu(pe);
    if drained {
        dtu.ready = dtu.ready.without(Source::endpoint(endpoint.0 as u8));
    }
    let inbox = dtu.inbox(mailbox);
    machine.deliver(inbox, machine.header(slot), slot);
    Ok(())
}

/// Frees the slot of the oldest fetched message.
#[inline]
pub fn acknowledge<M: Machine>(machine: &mut M, pe: PeId, endpoint: Selector) -> Result<()> {
    let ring = receiver(machine, pe, endpoint)?;
    if ring.fetched == 0 {
        return Err(Error::NoMessage);
    }
    let slot = ring.slot(0);
    ring.fetched -= 1;
    ring.used -= 1;
    // An empty ring starts over, which keeps a quiet endpoint on one page.
    ring.head = if ring.used == 0 || ring.head + 1 == ring.count { 0 } else { ring.head + 1 };
    let queue = ring.queue;

    let header = machine.header(slot);
    machine.vacate(slot);
    // The queue goes first, or the returning credit could let its sender jump it.
    if let Some((first, last)) = queue {
        let next = machine.dtu(first).next_sender.take();
        receiver(machine, pe, endpoint)?.queue = next.map(|next| (next, last));
        if let State::Queued(outgoing) = machine.dtu(first).state {
            resume(machine, first, outgoing);
        }
    }
    if header.arrival == Arrival::Message {
        refund_message(machine, header);
    }
    Ok(())
}
