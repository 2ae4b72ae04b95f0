//! DTU commands, from the registers of a `syscall` instruction.

use core::slice;

use skerry_abi::dtu::{COMMAND_BASE, Command, HEADER_BYTES, MAX_MESSAGE_BYTES, Payload};
use skerry_abi::log::{Fault, Record};
use skerry_abi::{Error, PeId, Result, Span, Time};
use skerry_dtu::{self as dtu, Patience, Progress};

use crate::cpu::Cpu;
use crate::noc::{self, Noc};
use crate::physical::at;
use crate::schedule::{self, conclude, finish};
use crate::transfer::{self, Direction};
use crate::{clock, control, report, trap, upcall};

#[inline(always)]
fn patience(deadline: Time) -> Patience {
    if deadline == Time::ZERO { Patience::Fail } else { Patience::Block }
}

/// Runs a command that may block on the network on chip.
#[inline(always)]
fn on_noc(
    cpu: &mut Cpu,
    deadline: Time,
    command: impl FnOnce(&mut Noc, PeId, Patience) -> Result<Progress>,
) -> ! {
    let mut noc = noc::lock(cpu.id);
    let progress = command(&mut noc, cpu.current, patience(deadline));
    conclude(cpu, noc, progress, deadline)
}

/// Runs one that cannot.
#[inline(always)]
fn at_once(cpu: &mut Cpu, command: impl FnOnce(&mut Noc, PeId) -> Result<()>) -> Result<u64> {
    let mut noc = noc::lock(cpu.id);
    let result = command(&mut noc, cpu.current);
    noc.unlock();
    result.map(|()| 0)
}

type Handler = extern "C" fn(u64, u64, u64, u64, u64, &mut Cpu) -> !;

/// Each command has its own copy of [`execute`], so it pays for nothing that another needs.
static HANDLERS: [Handler; Command::COUNT] = {
    macro_rules! handlers {
        ($($number:literal)*) => { [$(handle::<{ COMMAND_BASE + $number }>),*] };
    }
    handlers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19)
};

/// Carries out any command, whatever it finds.
#[inline]
pub extern "C" fn enter(a: u64, b: u64, c: u64, d: u64, number: u64, cpu: &mut Cpu) -> ! {
    match HANDLERS.get(number.wrapping_sub(COMMAND_BASE) as usize) {
        Some(handler) => handler(a, b, c, d, number, cpu),
        None => refuse(cpu),
    }
}

#[cold]
fn refuse(cpu: &mut Cpu) -> ! {
    finish(cpu, Error::pack(Err(Error::Malformed)))
}

#[inline(never)]
extern "C" fn handle<const N: u64>(a: u64, b: u64, c: u64, d: u64, _: u64, cpu: &mut Cpu) -> ! {
    let result = match Command::from_registers([N, a, b, c, d]) {
        Ok(command) => execute(cpu, command),
        Err(error) => Err(error),
    };
    finish(cpu, Error::pack(result))
}

#[inline(always)]
fn execute(cpu: &mut Cpu, command: Command) -> Result<u64> {
    match command {
        Command::Call { endpoint, payload, slot, then, deadline } => {
            on_noc(cpu, deadline, |noc, pe, patience| {
                dtu::call(noc, pe, endpoint, payload, slot, then, patience)
            })
        }
        Command::ReplyWait { ticket, payload, then, deadline } => {
            on_noc(cpu, deadline, |noc, pe, patience| {
                dtu::reply_wait(noc, pe, ticket, payload, then, patience)
            })
        }
        Command::SendWait { endpoint, payload, then, deadline } => {
            on_noc(cpu, deadline, |noc, pe, patience| {
                dtu::send_wait(noc, pe, endpoint, payload, then, patience)
            })
        }
        Command::Send { endpoint, payload, deadline } => {
            on_noc(cpu, deadline, |noc, pe, patience| {
                dtu::send(noc, pe, endpoint, payload, patience)
            })
        }
        Command::Wait { mailbox, sources, deadline } => {
            on_noc(cpu, deadline, |noc, pe, patience| {
                dtu::wait(noc, pe, mailbox, sources, patience)
            })
        }
        Command::Reply { ticket, payload } => {
            at_once(cpu, |noc, pe| dtu::reply(noc, pe, ticket, payload))
        }
        Command::Fetch { mailbox, endpoint } => {
            at_once(cpu, |noc, pe| dtu::fetch(noc, pe, mailbox, endpoint))
        }
        Command::Acknowledge { endpoint } => {
            at_once(cpu, |noc, pe| dtu::acknowledge(noc, pe, endpoint))
        }

        Command::Read { endpoint, offset, buffer, len } => {
            transfer::run(cpu, Direction::Read, endpoint, offset, buffer, len)
        }
        Command::Write { endpoint, offset, buffer, len } => {
            transfer::run(cpu, Direction::Write, endpoint, offset, buffer, len)
        }
        Command::Clear { endpoint, offset, len } => {
            transfer::clear(cpu, endpoint, Span::new(offset, len))
        }

        Command::Now => Ok(clock::now().0),
        Command::Yield => schedule::give_way(cpu),
        Command::Log { payload } => {
            let speaker = cpu.running().speaker;
            report::emit(&Record::Text(Some(speaker), outbox(cpu, payload)?));
            Ok(0)
        }
        Command::Panic { payload } => {
            let message = outbox(cpu, payload).unwrap_or_default();
            report::crash(cpu.running(), Fault::Panic, None, message);
            trap::stop(cpu, Fault::Panic)
        }

        Command::SetUpcall { entry, stack } => upcall::register(cpu, entry, stack),
        Command::ArmUpcall { sources, timer } => Ok(upcall::arm(cpu, sources, timer)),
        Command::MaskUpcall { masked } => upcall::set_masked(cpu, masked),
        Command::Resume { frame } => upcall::restore(cpu, frame),

        Command::Control { .. } if !cpu.running().is_kernel => Err(Error::NotPrivileged),
        Command::Control { payload } => control::run(cpu, payload).map(|()| 0),
    }
}

/// The bytes that the running PE has put in an outbox. They are valid until it next runs.
#[inline(always)]
pub fn outbox(cpu: &mut Cpu, payload: Payload) -> Result<&'static [u8]> {
    if usize::from(payload.len) > MAX_MESSAGE_BYTES {
        return Err(Error::MessageTooLong);
    }
    let place = cpu.running().pages.mailboxes() + payload.mailbox.outbox_offset();
    // SAFETY: the bytes lie within the outbox, which only this PE writes to.
    Ok(unsafe { slice::from_raw_parts(at::<u8>(place).add(HEADER_BYTES), payload.len.into()) })
}
