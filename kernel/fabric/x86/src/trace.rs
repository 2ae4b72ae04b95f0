//! Records commands and switches for `--trace`. [`skerry_abi::trace`] has the format.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use skerry_abi::dtu::{Command, Header, Mailbox, Payload};
use skerry_abi::syscall::MAX_SYSCALL_BYTES;
use skerry_abi::trace::{BLOCK_BYTES, BLOCKS_READ, Event, FILE_BYTES, RING, Record, WRITTEN};
use skerry_abi::{MAX_PES, PeId, PhysAddr, Selector, wire};
use spin::mutex::SpinMutex;

use crate::cpu::Cpu;
use crate::physical::at;
use crate::{clock, command, paging, schedule};

const OPCODE_BYTES: u16 = 4;

struct Tracer {
    /// Where the launcher's file is mapped.
    file: PhysAddr,
    written: u64,
    /// For each PE, the mailbox that its command fills if it succeeds.
    filling: [Option<Mailbox>; MAX_PES],
}

static ON: AtomicBool = AtomicBool::new(false);
/// The lock puts the records of all vCPUs in one order.
static TRACER: SpinMutex<Tracer> =
    SpinMutex::new(Tracer { file: PhysAddr(0), written: 0, filling: [None; _] });

/// Only the first vCPU runs yet.
pub fn boot(file: PhysAddr) {
    paging::extend_direct_map(file.0 + FILE_BYTES);
    TRACER.lock().file = file;
    ON.store(true, Relaxed);
    schedule::always_detour();
}

#[inline(always)]
pub fn is_on() -> bool {
    ON.load(Relaxed)
}

/// Takes the place of [`round_trip::enter`](crate::round_trip::enter), which so pays nothing for tracing.
pub extern "C" fn enter(a: u64, b: u64, c: u64, d: u64, number: u64, cpu: &mut Cpu) -> ! {
    issued(cpu, [number, a, b, c, d]);
    command::enter(a, b, c, d, number, cpu)
}

/// The running PE has issued a command.
pub fn issued(cpu: &mut Cpu, registers: [u64; 5]) {
    if let Ok(command) = Command::from_registers(registers) {
        let is_public = match command {
            Command::Call { endpoint, .. } if endpoint == Selector::SYSCALL => true,
            Command::Log { .. } => true,
            _ => cpu.running().is_kernel,
        };
        let most = if is_public { MAX_SYSCALL_BYTES } else { OPCODE_BYTES };
        let start = command.payload().map(|sent| Payload { len: sent.len.min(most), ..sent });
        let payload = start.and_then(|start| command::outbox(cpu, start).ok()).unwrap_or_default();

        let mut tracer = TRACER.lock();
        tracer.filling[cpu.current.index()] = filled_by(command);
        tracer.record(cpu, Event::Issued { pe: cpu.current, registers, payload });
    }
}

fn filled_by(command: Command) -> Option<Mailbox> {
    match command {
        Command::Call { then, .. } if then.is_empty() => None,
        Command::Call { payload, .. }
        | Command::SendWait { payload, .. }
        | Command::ReplyWait { payload, .. } => Some(payload.mailbox),
        Command::Wait { mailbox, .. } | Command::Fetch { mailbox, .. } => Some(mailbox),
        _ => None,
    }
}

/// Forgets what the PE's last program was waiting for.
pub fn started(pe: PeId) {
    if is_on() {
        TRACER.lock().filling[pe.index()] = None;
    }
}

/// The running PE is about to continue, with `result` if it is in a command.
pub fn resumed(cpu: &mut Cpu, result: u64) {
    let mut tracer = TRACER.lock();
    let filled = tracer.filling[cpu.current.index()].take().filter(|_| result == 0);
    let arrived = filled.map(|mailbox| {
        let inbox = cpu.running().pages.mailboxes() + mailbox.inbox_offset();
        // SAFETY: the DTU has written a header there, and the PE has not run since.
        unsafe { at::<Header>(inbox).read() }.into()
    });
    tracer.record(cpu, Event::Resumed { pe: cpu.current, result, arrived });
}

pub fn idle(cpu: &Cpu) {
    if is_on() {
        TRACER.lock().record(cpu, Event::Idle);
    }
}

impl Tracer {
    fn record(&mut self, cpu: &Cpu, event: Event) {
        let mut frame = [0; MAX_SYSCALL_BYTES as usize + 96];
        let record = Record { time: clock::now(), cpu: cpu.id.0, event };
        let len = wire::encode(&record, &mut frame[2..]).expect("a record fits its frame");
        frame[..2].copy_from_slice(&(len as u16).to_le_bytes());
        self.append(&frame[..2 + len]);
    }

    fn append(&mut self, bytes: &[u8]) {
        // SAFETY: both lie in the mapped file, and are aligned.
        let (written, blocks_read) = unsafe {
            (
                AtomicU64::from_ptr(at(self.file + WRITTEN)),
                AtomicU8::from_ptr(at(self.file + BLOCKS_READ)),
            )
        };
        let end = self.written + bytes.len() as u64;
        let unread_blocks = || ((end / BLOCK_BYTES) as u8).wrapping_sub(blocks_read.load(Acquire));
        while u64::from(unread_blocks()) >= RING.len / BLOCK_BYTES {
            core::hint::spin_loop();
        }

        let offset = self.written % RING.len;
        let (first, wrapped) = bytes.split_at(bytes.len().min((RING.len - offset) as usize));
        for (offset, part) in [(offset, first), (0, wrapped)] {
            // SAFETY: the part fits the ring from there, and the launcher has read what was there.
            unsafe {
                at::<u8>(self.file + RING.start + offset).copy_from(part.as_ptr(), part.len())
            };
        }
        self.written = end;
        written.store(end, Release);
    }
}
