//! What a kernel does to the DTUs of its group. The caller has checked that it is that kernel.

use skerry_abi::boot::Topology;
use skerry_abi::control::{
    Binding, KERNEL_GENERATION, LINK_ENDPOINT, PePages, SYSCALL_ENDPOINT, Slots, link_to,
};
use skerry_abi::dtu::{CallSlot, MAX_MESSAGE_BYTES, Source, Sources};
use skerry_abi::object::{Channel, Gate};
use skerry_abi::syscall::MAX_SYSCALL_BYTES;
use skerry_abi::{Error, Generation, GroupId, Label, PeId, PhysAddr, Result, Selector};

use crate::endpoint::{Receiver, Sender, lookup};
use crate::unit::{Call, State};
use crate::wait::{end_wait, leave_queue};
use crate::{Dtu, Endpoint, Machine, Table, reply};

/// Gives a PE that is off its pages.
pub fn prepare<M: Machine>(machine: &mut M, pe: PeId, pages: PePages) -> Result<()> {
    let dtu = machine.dtu(pe);
    if dtu.state != State::Off {
        return Err(Error::Busy);
    }
    dtu.state = State::Loading;
    dtu.pages = pages;
    grow(machine, pe, Table { base: pages.endpoints(), count: PePages::FIRST_ENDPOINTS })
}

/// Lets a prepared PE issue commands.
pub fn start<M: Machine>(machine: &mut M, pe: PeId) -> Result<()> {
    let dtu = machine.dtu(pe);
    if dtu.state != State::Loading {
        return Err(Error::Busy);
    }
    dtu.state = State::Running;
    Ok(())
}

/// Stops a PE: it is woken no more, and replies to its calls fail.
pub fn stop<M: Machine>(machine: &mut M, pe: PeId) {
    if machine.dtu(pe).state == State::Off {
        return;
    }
    leave_queue(machine, pe);
    let dtu = machine.dtu(pe);
    dtu.state = State::Stopped;
    (dtu.awaited, dtu.alerts) = (Sources::NONE, Sources::NONE);
    dtu.calls = Dtu::OFF.calls;
    let pages = dtu.pages;
    (0..CallSlot::COUNT).for_each(|slot| machine.vacate(pages.reply_room(CallSlot::new(slot))));
}

/// Turns a stopped PE off. Its receive endpoints must have been invalidated, as others may be
/// queued on them.
pub fn reset<M: Machine>(machine: &mut M, pe: PeId) -> Result<()> {
    let dtu = machine.dtu(pe);
    if dtu.state != State::Stopped || dtu.silent != Dtu::OFF.silent {
        return Err(Error::Busy);
    }
    let table = dtu.table;
    *dtu = Dtu { serial: dtu.serial, ..Dtu::OFF };
    machine.replace_table(table, Table::NONE);
    Ok(())
}

/// Moves a PE's endpoints to a larger table.
pub fn grow<M: Machine>(machine: &mut M, pe: PeId, table: Table) -> Result<()> {
    let dtu = machine.dtu(pe);
    if table.count < dtu.table.count {
        return Err(Error::OutOfRange);
    }
    let old = core::mem::replace(&mut dtu.table, table);
    machine.replace_table(old, table);
    Ok(())
}

/// Invalidates an endpoint, then binds it anew.
#[inline(always)]
pub fn configure<M: Machine>(
    machine: &mut M,
    pe: PeId,
    selector: Selector,
    binding: Binding,
) -> Result<()> {
    let (waitable, max_message_bytes) = match binding {
        Binding::Send(channel) => (false, channel.gate.max_message_bytes),
        Binding::Receive { slots, .. } => (true, slots.max_message_bytes),
        Binding::Interrupt { .. } => (true, 0),
        Binding::Memory { .. } | Binding::Ports { .. } => (false, 0),
    };
    if usize::from(max_message_bytes) > MAX_MESSAGE_BYTES {
        return Err(Error::MessageTooLong);
    }
    if waitable && selector.0 >= Selector::WAITABLE {
        return Err(Error::BadSelector);
    }
    invalidate(machine, pe, selector)?;

    let dtu = machine.dtu(pe);
    if waitable {
        dtu.silent = dtu.silent.without(Source::endpoint(selector.0 as u8));
    }
    let endpoint = match binding {
        Binding::Send(Channel { gate, label, credits }) => {
            dtu.serial += 1;
            let generation = Generation(dtu.serial as u32);
            Endpoint::Send(Sender { gate, label, generation, credits, starved: false })
        }
        Binding::Receive { generation, slots } => {
            Endpoint::Receive(Receiver::new(generation, slots))
        }
        Binding::Memory { region, rights } => {
            Endpoint::Memory { space: region.space, rights, span: region.span }
        }
        Binding::Ports { ports, rights } => Endpoint::Ports { rights, ports },
        Binding::Interrupt { line } => Endpoint::Interrupt { line },
    };
    *lookup(machine, pe, selector).ok_or(Error::BadSelector)? = endpoint;
    Ok(())
}

/// Makes an endpoint inactive, and wakes whoever waits on it with an error.
///
/// Calls that a receive endpoint has already taken stay open until their send endpoints are
/// invalidated. A kernel always does that too, as send gates descend from their receive gate.
#[inline(always)]
pub fn invalidate<M: Machine>(machine: &mut M, pe: PeId, selector: Selector) -> Result<()> {
    let endpoint = lookup(machine, pe, selector).ok_or(Error::BadSelector)?;
    if let Endpoint::Inactive | Endpoint::Memory { .. } | Endpoint::Ports { .. } = endpoint {
        *endpoint = Endpoint::Inactive;
        return Ok(());
    }
    close(machine, pe, selector)
}

/// The same for an endpoint that somebody may be waiting on.
#[inline(never)]
fn close<M: Machine>(machine: &mut M, pe: PeId, selector: Selector) -> Result<()> {
    match *lookup(machine, pe, selector).ok_or(Error::BadSelector)? {
        Endpoint::Inactive | Endpoint::Memory { .. } | Endpoint::Ports { .. } => {}
        Endpoint::Send(_) => close_sender(machine, pe, selector),
        Endpoint::Receive(ring) => {
            let mut queued = ring.queue.map(|(first, _)| first);
            while let Some(sender) = queued {
                queued = machine.dtu(sender).next_sender;
                end_wait(machine, sender, Error::PeerGone);
            }
            (0..ring.used).for_each(|position| machine.vacate(ring.slot(position)));
            silence(machine, pe, selector);
        }
        Endpoint::Interrupt { .. } => silence(machine, pe, selector),
    }
    *lookup(machine, pe, selector).ok_or(Error::BadSelector)? = Endpoint::Inactive;
    Ok(())
}

fn close_sender<M: Machine>(machine: &mut M, pe: PeId, selector: Selector) {
    if let State::Starved(outgoing) | State::Queued(outgoing) = machine.dtu(pe).state
        && outgoing.endpoint == selector
    {
        end_wait(machine, pe, Error::Revoked);
    }
    for slot in (0..CallSlot::COUNT).map(CallSlot::new) {
        if matches!(machine.dtu(pe).calls[slot.index()], Call::Open { endpoint, .. } if endpoint == selector)
        {
            reply::fail(machine, pe, slot);
        }
    }
}

fn silence<M: Machine>(machine: &mut M, pe: PeId, selector: Selector) {
    let source = Source::endpoint(selector.0 as u8);
    let dtu = machine.dtu(pe);
    dtu.ready = dtu.ready.without(source);
    dtu.silent = dtu.silent | source;
    if dtu.awaited.contains(source) {
        end_wait(machine, pe, Error::Revoked);
    }
}

/// Gives a prepared kernel PE its two receive endpoints and a link to every other kernel.
/// `allocate` supplies that many bytes for slots.
///
/// The link endpoint has a slot for every credit, so a kernel that has a credit never waits.
pub fn wire_kernel<M: Machine>(
    machine: &mut M,
    topology: Topology,
    group: GroupId,
    window: u8,
    mut allocate: impl FnMut(u64) -> PhysAddr,
) -> Result<()> {
    let pe = topology.kernel_pe(group);
    let (generation, max_message_bytes) = (KERNEL_GENERATION, MAX_SYSCALL_BYTES);
    let link_slots = u16::from(topology.groups) * u16::from(window);
    for (endpoint, count) in
        [(SYSCALL_ENDPOINT, topology.pes_per_group.into()), (LINK_ENDPOINT, link_slots)]
    {
        let slots = Slots {
            base: allocate(Slots::bytes(count, max_message_bytes)),
            count,
            max_message_bytes,
        };
        configure(machine, pe, Selector(endpoint.into()), Binding::Receive { generation, slots })?;
    }
    for peer in topology.group_ids().filter(|&peer| peer != group) {
        let gate = Gate {
            pe: topology.kernel_pe(peer),
            endpoint: LINK_ENDPOINT,
            generation,
            max_message_bytes,
        };
        let channel = Channel { gate, label: Label(group.0.into()), credits: window };
        configure(machine, pe, link_to(peer), Binding::Send(channel))?;
    }
    Ok(())
}
