//! A kernel's commands. The fabric checks which PE they are for, and trusts them about memory.

use skerry_abi::control::{Binding, Control, MAX_ZERO_BYTES};
use skerry_abi::dtu::{Arrival, Header, Mailbox, Payload, Source, Ticket};
use skerry_abi::inspect::{Activity, Usage};
use skerry_abi::log::Speaker;
use skerry_abi::packed::{self, Room};
use skerry_abi::{Error, Label, MAX_PES, PeId, Result, Selector, wire};
use skerry_dtu::{self as dtu, Machine, Table};

use crate::command::outbox;
use crate::context::{self, Context};
use crate::cpu::Cpu;
use crate::noc::{self, Noc};
use crate::{debug, nvm, physical, report, trace};

/// Carries out the control in the running kernel's outbox.
#[inline(always)]
pub fn run(cpu: &mut Cpu, payload: Payload) -> Result<()> {
    let (room, len) = (room(cpu, payload.mailbox)?, payload.len.into());
    // Exchanges and revokes are made of these two. Asking first spares them the others' code.
    let (pe, endpoint) = (PeId(0), Selector(0));
    let binding = Binding::Interrupt { line: 0 };
    if packed::begins_like::<1>(room, &Control::Configure { pe, endpoint, binding })
        && let Control::Configure { pe, endpoint, binding } = packed::unpack(room, len)?
    {
        configure(cpu, pe, endpoint, binding)
    } else if packed::begins_like::<1>(room, &Control::Invalidate { pe, endpoint })
        && let Control::Invalidate { pe, endpoint } = packed::unpack(room, len)?
    {
        invalidate(cpu, pe, endpoint)
    } else {
        run_other(cpu, payload)
    }
}

/// It must not be used once a control has written to the mailbox.
#[inline(always)]
fn room(cpu: &mut Cpu, mailbox: Mailbox) -> Result<&'static Room> {
    let bytes = outbox(cpu, Payload { mailbox, len: size_of::<Room>() as u16 })?;
    Ok(bytes.try_into().expect("it has that length"))
}

#[inline(never)]
fn run_other(cpu: &mut Cpu, Payload { mailbox, len }: Payload) -> Result<()> {
    match packed::unpack(room(cpu, mailbox)?, len.into())? {
        Control::Prepare { pe, pages, name } => {
            on_pe(cpu, pe, |noc| dtu::prepare(noc, pe, pages))?;
            let speaker = Speaker { name, pe, ..cpu.running().speaker };
            // SAFETY: the PE was off and is in this vCPU's group, and the pages are its kernel's to give.
            unsafe { Context::prepare(speaker, pages, false) };
        }
        Control::Start { pe, entry } => {
            prepared(cpu, pe)?.set_entry(entry);
            on_pe(cpu, pe, |noc| dtu::start(noc, pe).map(|()| noc.wake(pe, Ok(()))))?;
            trace::started(pe);
            debug::started(pe);
        }
        Control::Stop { pe } => on_pe(cpu, pe, |noc| {
            dtu::stop(noc, pe);
            debug::ended(pe);
            Ok(())
        })?,
        Control::Reset { pe } => on_pe(cpu, pe, |noc| dtu::reset(noc, pe))?,

        Control::GrowEndpoints { pe, table, count } => {
            on_pe(cpu, pe, |noc| dtu::grow(noc, pe, Table { base: table, count }))?
        }
        Control::Configure { pe, endpoint, binding } => configure(cpu, pe, endpoint, binding)?,
        Control::Invalidate { pe, endpoint } => invalidate(cpu, pe, endpoint)?,

        // SAFETY: a kernel maps only user addresses, and memory and tables that are its to give.
        Control::Map { pe, address, memory, access, tables } => unsafe {
            prepared(cpu, pe)?.space.map(address, memory, access, &mut tables.pages());
        },
        // SAFETY: a kernel names only addresses that it has mapped.
        Control::Protect { pe, addresses, access } => unsafe {
            prepared(cpu, pe)?.space.protect(addresses, access)
        },
        // SAFETY: as above.
        Control::Unmap { pe, addresses } => unsafe { prepared(cpu, pe)?.space.unmap(addresses) },
        Control::Zero { pages } if pages.len > MAX_ZERO_BYTES => return Err(Error::OutOfRange),
        // SAFETY: a kernel clears only free pages of its own share.
        Control::Zero { pages } => unsafe { physical::zero(pages) },

        Control::Activity { pe } => {
            let usage = usage(cpu, pe)?;
            let len = cpu
                .running()
                .post(mailbox.outbox_offset(), |payload| wire::encode(&usage, payload))?;
            let (source, arrival) = (Source::CREDIT, Arrival::Reply);
            let header =
                Header { label: Label(0), ticket: Ticket(0), len, sender: pe, source, arrival };
            let mut noc = noc::lock(cpu.id);
            let own = noc.dtu(cpu.current);
            let (inbox, outbox) = (own.inbox(mailbox), own.outbox(mailbox));
            noc.deliver(inbox, header, outbox);
        }
        Control::PowerOff { code } => {
            nvm::shut_down();
            report::power_off(code)
        }
    }
    Ok(())
}

#[inline(always)]
fn configure(cpu: &mut Cpu, pe: PeId, endpoint: Selector, binding: Binding) -> Result<()> {
    on_pe(
        cpu,
        pe,
        #[inline(always)]
        |noc| {
            if let Binding::Interrupt { line } = binding {
                *noc.lines.get_mut(usize::from(line)).ok_or(Error::OutOfRange)? =
                    Some((pe, endpoint));
            }
            dtu::configure(noc, pe, endpoint, binding)
        },
    )
}

#[inline(always)]
fn invalidate(cpu: &mut Cpu, pe: PeId, endpoint: Selector) -> Result<()> {
    on_pe(cpu, pe, |noc| dtu::invalidate(noc, pe, endpoint))
}

fn usage(cpu: &mut Cpu, pe: PeId) -> Result<Usage> {
    if pe == cpu.current {
        crate::schedule::charge(cpu);
        return Ok(Usage { activity: Activity::Running, busy_nanos: cpu.running().busy.nanos() });
    }
    let activity = on_pe(cpu, pe, |noc| Ok(dtu::activity(noc, pe)))?;
    Ok(Usage { activity, busy_nanos: prepared(cpu, pe)?.busy.nanos() })
}

/// Runs `action` if `pe` is another PE of the running kernel's group.
#[inline(always)]
fn on_pe<T>(cpu: &mut Cpu, pe: PeId, action: impl FnOnce(&mut Noc) -> Result<T>) -> Result<T> {
    let mut noc = noc::lock(cpu.id);
    let own = pe.index() < MAX_PES
        && pe != cpu.current
        && noc.unit(pe).group == Some(cpu.running().speaker.group);
    let result = if own { action(&mut noc) } else { Err(Error::NotPrivileged) };
    noc.unlock();
    result
}

/// The context of a PE that the running kernel has prepared.
fn prepared(cpu: &mut Cpu, pe: PeId) -> Result<&mut Context> {
    on_pe(cpu, pe, |noc| if noc.dtu(pe).is_off() { Err(Error::Inactive) } else { Ok(()) })?;
    // SAFETY: the PE is prepared, is in this vCPU's group, and is not the running one.
    Ok(unsafe { &mut *context::of(pe) })
}
