//! The log, crash reports, and powering off.

use core::arch::asm;
use core::fmt::{self, Write};
use core::panic::PanicInfo;

use skerry_abi::dtu::MAX_MESSAGE_BYTES;
use skerry_abi::log::{Crash, EXIT_PORT, Fault, LOG_PORT, MAX_FRAMES, Record, SYSTEM_FAILURE};
use skerry_abi::{VirtAddr, wire};
use spin::mutex::SpinMutex;
use x86_64::instructions::port::Port;
use x86_64::registers::control::Cr2;

use crate::context::Context;
use crate::cpu::HOMES;
use crate::upcall::Exception;
use crate::{guard, trap};

/// Holds the longest record. The lock keeps the records of different vCPUs apart.
static LINE: SpinMutex<[u8; MAX_MESSAGE_BYTES + 1024]> = SpinMutex::new([0; _]);

pub fn emit(record: &Record) {
    let mut line = LINE.lock();
    let Ok(len) = wire::encode(record, &mut line[2..]) else { return };
    line[..2].copy_from_slice(&(len as u16).to_le_bytes());
    for &byte in &line[..2 + len] {
        // SAFETY: the port is QEMU's debug console.
        unsafe { Port::new(LOG_PORT).write(byte) };
    }
}

/// Logs a line of the fabric's own.
pub fn tell(message: fmt::Arguments) {
    emit(&Record::Text(None, Text::of(message).bytes()));
}

pub fn power_off(code: u8) -> ! {
    emit(&Record::PowerOff(code));
    // SAFETY: the port ends QEMU.
    unsafe { Port::new(EXIT_PORT).write(0_u32) };
    loop {
        x86_64::instructions::hlt();
    }
}

/// Follows frame pointers. `link` reads a frame's saved frame pointer and return address.
fn backtrace(rip: u64, mut rbp: u64, link: impl Fn(u64) -> Option<[u64; 2]>) -> [u64; MAX_FRAMES] {
    let mut frames = [0; MAX_FRAMES];
    frames[0] = rip;
    for frame in &mut frames[1..] {
        let Some([outer, return_address]) = link(rbp) else { break };
        (rbp, *frame) = (outer, return_address);
    }
    frames
}

/// Reports a PE's crash.
pub fn crash(context: &Context, fault: Fault, detail: Option<u64>, message: &[u8]) {
    let word = |address: u64| {
        let mut bytes = [0; 8];
        context.space.read(VirtAddr(address), &mut bytes).then_some(u64::from_le_bytes(bytes))
    };
    let frames = backtrace(context.registers.rip, context.registers.rbp, |rbp| {
        Some([word(rbp)?, word(rbp + 8)?])
    });
    let program = Some((context.speaker, context.image()));
    emit(&Record::Crash(Crash { program, fault, detail, message, frames }));
}

/// Reports the fabric's own crash, and powers off.
fn fail(fault: Fault, detail: Option<u64>, message: fmt::Arguments, rip: u64, rbp: u64) -> ! {
    let text = Text::of(message);
    let stacks = (&raw const HOMES).addr()..(&raw const HOMES).addr() + size_of_val(&HOMES) - 16;
    let frames = backtrace(rip, rbp, |rbp| {
        let is_mapped =
            stacks.contains(&(rbp as usize)) && !guard::holds(rbp) && !guard::holds(rbp + 15);
        // SAFETY: it is mapped, and the machine powers off whatever is read.
        is_mapped.then(|| unsafe { (rbp as *const [u64; 2]).read_unaligned() })
    });
    emit(&Record::Crash(Crash { program: None, fault, detail, message: text.bytes(), frames }));
    power_off(SYSTEM_FAILURE)
}

/// Called by `entry.s` for an exception in ring 0.
pub extern "C" fn exception(rip: u64, vector: u64, error_code: u64, rbp: u64) -> ! {
    let address = Cr2::read_raw();
    let fault = match trap::classify(Exception { vector, error_code, address }) {
        Fault::BadRead | Fault::BadWrite if guard::holds(address) => Fault::StackOverflow,
        fault => fault,
    };
    let detail =
        matches!(fault, Fault::BadRead | Fault::BadWrite | Fault::BadFetch).then_some(address);
    fail(fault, detail, format_args!("exception {vector}, error code {error_code:#x}"), rip, rbp)
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let (rip, rbp): (u64, u64);
    // SAFETY: it only reads two registers.
    unsafe {
        asm!("lea {}, [rip]", "mov {}, rbp", out(reg) rip, out(reg) rbp, options(nomem, nostack))
    };
    fail(Fault::Panic, None, format_args!("{}", info.message()), rip, rbp)
}

/// As much text as fits.
struct Text {
    bytes: [u8; 256],
    len: usize,
}

impl Text {
    fn of(message: fmt::Arguments) -> Self {
        let mut text = Self { bytes: [0; _], len: 0 };
        let _ = text.write_fmt(message);
        text
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes.get_mut(self.len..self.len + text.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.len += text.len();
        Ok(())
    }
}
