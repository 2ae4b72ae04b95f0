//! The usual message, whose receiver waits for it while its sender is about to wait.
//!
//! The vCPU goes straight from the one to the other, as the run queue would have had it. Anything
//! else is left to [`command::enter`]. A trace and virtual time put their own entry in this one's
//! place, so it does nothing for them.
//!
//! This code shares a page with `entry.s`, since each page costs a TLB miss after each switch.

use core::arch::naked_asm;

use skerry_abi::dtu::{CALL, Command, REPLY_WAIT, SEND_WAIT};
use skerry_abi::{MAX_PES, PeId, Time};
use skerry_dtu::{Machine, direct};

use crate::cpu::Cpu;
use crate::noc::{self, Noc, Unclaimed};
use crate::{command, schedule, upcall};

/// Called by `entry.s`. In Rust it would save registers before it looked at the number.
#[unsafe(naked)]
#[unsafe(link_section = ".text.entry.round_trip")]
pub extern "C" fn enter(a: u64, b: u64, c: u64, d: u64, number: u64, cpu: &mut Cpu) -> ! {
    // SAFETY: each of these has this function's signature, and finds its arguments untouched.
    naked_asm!(
        "cmp r8, {CALL}", "je {call}",
        "cmp r8, {REPLY_WAIT}", "je {reply_wait}",
        "cmp r8, {SEND_WAIT}", "je {send_wait}",
        "jmp {other}",
        CALL = const CALL, call = sym run::<CALL>,
        REPLY_WAIT = const REPLY_WAIT, reply_wait = sym run::<REPLY_WAIT>,
        SEND_WAIT = const SEND_WAIT, send_wait = sym run::<SEND_WAIT>,
        other = sym command::enter,
    )
}

#[unsafe(link_section = ".text.entry.round_trip")]
extern "C" fn run<const NUMBER: u64>(a: u64, b: u64, c: u64, d: u64, _: u64, cpu: &mut Cpu) -> ! {
    match Command::from_registers([NUMBER, a, b, c, d]) {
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
    command::enter(a, b, c, d, NUMBER, cpu)
}

/// Returns only if nothing has happened.
#[inline(always)]
fn attempt(cpu: &mut Cpu, deadline: Time, send: impl FnOnce(&mut Noc, PeId) -> Option<PeId>) {
    if !cpu.timer.is_watching(deadline) {
        return;
    }
    let (Some(mut noc), sender) = (noc::try_lock(), cpu.current) else { return };
    // SAFETY: the fabric runs only PEs that the machine has.
    unsafe { core::hint::assert_unchecked(sender.index() < MAX_PES) };
    // If the command is left to the general path, that sets the deadline again or does not block.
    noc.0.unit(sender).deadline = deadline;
    let Some(receiver) = send(&mut noc.0, sender) else { return };
    cpu.running().suspend_command();
    if !noc.0.is_next(cpu.id, receiver) {
        queue(cpu, noc, receiver);
    }
    drop(noc);
    cpu.charge();
    cpu.switch_to_other(receiver);
    if !cpu.running().upcall.masked {
        upcall::resume(cpu, 0);
    }
    cpu.resume_command(0)
}

#[inline(never)]
fn queue(cpu: &mut Cpu, noc: Unclaimed, receiver: PeId) -> ! {
    let mut noc = noc.claim(cpu.id);
    noc.wake(receiver, Ok(()));
    schedule::run_next(cpu, noc)
}
