//! The usual message, whose receiver waits for it while its sender is about to wait.
//!
//! The vCPU goes straight from the one to the other, as the run queue would have had it. Anything
//! else is left to [`command::enter`]. A trace and virtual time put their own entry in this one's
//! place, so it does nothing for them.

use skerry_abi::dtu::Command;
use skerry_abi::{PeId, Time};
use skerry_dtu::{Machine, direct};

use crate::cpu::Cpu;
use crate::noc::{self, Locked, Noc};
use crate::{command, schedule, upcall};

/// Called by `entry.s`. With that it fills one page, since each page costs a TLB miss per switch.
#[unsafe(link_section = ".text.entry.round_trip")]
pub extern "C" fn enter(a: u64, b: u64, c: u64, d: u64, number: u64, cpu: &mut Cpu) -> ! {
    match Command::from_registers([number, a, b, c, d]) {
        Ok(Command::Call { endpoint, payload, slot, then, deadline }) => {
            attempt(cpu, deadline, |noc, pe| direct::call(noc, pe, endpoint, payload, slot, then))
        }
        Ok(Command::ReplyWait { ticket, payload, then, deadline }) => {
            attempt(cpu, deadline, |noc, pe| direct::reply_wait(noc, pe, ticket, payload, then))
        }
        Ok(Command::SendWait { endpoint, payload, then, deadline }) => {
            attempt(cpu, deadline, |noc, pe| direct::send_wait(noc, pe, endpoint, payload, then))
        }
        _ => {}
    }
    command::enter(a, b, c, d, number, cpu)
}

/// Returns only if nothing has happened.
#[inline(always)]
fn attempt(cpu: &mut Cpu, deadline: Time, send: impl FnOnce(&mut Noc, PeId) -> Option<PeId>) {
    if !cpu.timer.is_watching(deadline) {
        return;
    }
    let mut noc = noc::lock(cpu.id);
    // If the command is left to the general path, that sets the deadline again or does not block.
    noc.unit(cpu.current).deadline = deadline;
    let Some(receiver) = send(&mut noc, cpu.current) else { return };
    cpu.running().suspend_command();
    if !noc.is_next(receiver) {
        queue(cpu, noc, receiver);
    }
    // Nobody was woken, so there is no other vCPU to interrupt.
    drop(noc);
    cpu.charge();
    cpu.switch_to_other(receiver);
    if !cpu.running().upcall.masked {
        upcall::resume(cpu, 0);
    }
    cpu.resume(0)
}

#[inline(never)]
fn queue(cpu: &mut Cpu, mut noc: Locked, receiver: PeId) -> ! {
    noc.wake(receiver, Ok(()));
    schedule::run_next(cpu, noc)
}
