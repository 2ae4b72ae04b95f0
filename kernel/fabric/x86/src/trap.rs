//! Interrupts, exceptions and foreign system calls.

use skerry_abi::control::MSI_DATA_BASE;
use skerry_abi::debug::Stop;
use skerry_abi::dtu::{Mailbox, Payload};
use skerry_abi::log::{Fault, SYSTEM_FAILURE};
use skerry_abi::upcall::Cause;
use skerry_abi::{layout, wire};
use skerry_dtu as dtu;
use x86_64::registers::control::Cr2;

use crate::apic::{self, SPURIOUS_VECTOR, TIMER_VECTOR};
use crate::context::Saved;
use crate::cpu::Cpu;
use crate::noc::{self, Locked};
use crate::upcall::{self, Exception};
use crate::{debug, report, schedule, virtual_time};

/// What `entry.s` passes in place of a vector for a `syscall` that is no DTU command.
pub const FOREIGN_SYSCALL: u64 = 256;
const SINGLE_STEP: u64 = 1;
const BREAKPOINT: u64 = 3;
const PAGE_FAULT: u64 = 14;

/// Called by `entry.s` when a PE has been interrupted, with all its registers saved.
pub extern "C" fn enter(cpu: &mut Cpu, vector: u64, error_code: u64) -> ! {
    cpu.running().saved = Saved::All;
    match vector {
        FOREIGN_SYSCALL => {
            upcall::try_enter(cpu, Cause::SYSCALL, Exception::default());
            let number = cpu.running().registers.rax;
            fail(cpu, Fault::ForeignSyscall, Some(number))
        }
        // A non-maskable interrupt, a double fault and a machine check are not the PE's doing.
        2 | 8 | 18 => report::exception(cpu.running().registers.rip, vector, error_code, 0),
        ..32 => {
            match vector {
                SINGLE_STEP => debug::trapped(cpu, Stop::Stepped),
                BREAKPOINT => debug::trapped(cpu, Stop::Breakpoint),
                _ => {}
            }
            let address = if vector == PAGE_FAULT { Cr2::read_raw() } else { 0 };
            let exception = Exception { vector, error_code, address };
            upcall::try_enter(cpu, Cause::FAULT, exception);
            fail(cpu, classify(exception), (vector == PAGE_FAULT).then_some(address))
        }
        _ if virtual_time::is_on() => {
            interrupt(cpu, vector as u8).unlock();
            virtual_time::resume(cpu, 0)
        }
        _ => {
            cpu.charge();
            // Whatever the interrupt has woken gets its turn without waiting for the slice to end.
            let mut noc = interrupt(cpu, vector as u8);
            noc.rotate(cpu.current);
            schedule::run_or_halt(cpu, noc)
        }
    }
}

/// Called by `entry.s` when an idle vCPU has been interrupted.
pub extern "C" fn awaken(cpu: &mut Cpu, vector: u64) -> ! {
    let noc = interrupt(cpu, vector as u8);
    schedule::run_or_halt(cpu, noc)
}

fn interrupt(cpu: &mut Cpu, vector: u8) -> Locked {
    if vector != SPURIOUS_VECTOR {
        apic::end_interrupt();
    }
    let mut noc = noc::lock(cpu.id);
    if vector == TIMER_VECTOR && virtual_time::is_on() {
        virtual_time::rang();
    } else if vector == TIMER_VECTOR {
        schedule::expire(cpu, &mut noc);
    } else if let Some(line) = vector.checked_sub(MSI_DATA_BASE as u8)
        && let Some(&Some((pe, endpoint))) = noc.lines.get(usize::from(line))
    {
        dtu::raise(&mut *noc, pe, endpoint, line);
    }
    debug::poll(cpu);
    noc
}

pub fn classify(exception: Exception) -> Fault {
    const WRITE: u64 = 1 << 1;
    const FETCH: u64 = 1 << 4;
    match exception.vector {
        PAGE_FAULT if exception.error_code & FETCH != 0 => Fault::BadFetch,
        PAGE_FAULT if layout::STACK_GUARD.contains(exception.address) => Fault::StackOverflow,
        PAGE_FAULT if exception.error_code & WRITE != 0 => Fault::BadWrite,
        PAGE_FAULT => Fault::BadRead,
        0 | 16 | 19 => Fault::Arithmetic,
        SINGLE_STEP | BREAKPOINT => Fault::Breakpoint,
        6 => Fault::BadInstruction,
        _ => Fault::Protection,
    }
}

/// The running PE has a fault that it does not handle.
#[cold]
pub fn fail(cpu: &mut Cpu, fault: Fault, detail: Option<u64>) -> ! {
    if virtual_time::is_on() {
        virtual_time::crash(cpu, fault, detail);
    }
    crash(cpu, fault, detail)
}

/// Reports the running PE's fault, and stops it.
pub fn crash(cpu: &mut Cpu, fault: Fault, detail: Option<u64>) -> ! {
    report::crash(cpu.running(), fault, detail, &[]);
    stop(cpu, fault)
}

/// Stops the running PE, and tells its kernel. That overwrites its spare outbox.
#[cold]
pub fn stop(cpu: &mut Cpu, fault: Fault) -> ! {
    debug::crashed(cpu.current, fault);
    let context = cpu.running();
    if context.is_kernel {
        report::power_off(SYSTEM_FAILURE);
    }
    let mailbox = Mailbox::Spare;
    let len = context
        .post(mailbox.outbox_offset(), |payload| wire::encode(&fault, payload))
        .expect("a fault fits a mailbox");
    let mut noc = noc::lock(cpu.id);
    dtu::report_fault(&mut *noc, cpu.current, Payload { mailbox, len });
    schedule::run_next(cpu, noc)
}
