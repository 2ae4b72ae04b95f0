//! Counts the instructions that a PE runs in ring 3, and interrupts it after exactly so many.
//!
//! Under QEMU's `-icount`, the time-stamp counter and the APIC's timer both count instructions. The
//! fabric's own are kept out of every result, so neither tracing nor a change to it moves a clock.

use core::arch::global_asm;
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use skerry_abi::upcall::Registers;
use skerry_vtime::Ticks;

use crate::apic;
use crate::context::Context;
use crate::cpu::{Cpu, USER_CODE, USER_DATA};

/// The fabric's instructions after the `rdtsc` of the way out, and up to that of a way in.
const AFTER_DEPARTURE: u64 = 5;
const BEFORE_ARRIVAL: u64 = 4;

/// What `meter.s` writes.
#[repr(C)]
struct Shared {
    departed: AtomicU64,
    arrived: AtomicU64,
    spill: [AtomicU64; 2],
}

static SHARED: Shared = Shared {
    departed: AtomicU64::new(0),
    arrived: AtomicU64::new(0),
    spill: [const { AtomicU64::new(0) }; _],
};

global_asm!(
    include_str!("meter.s"),
    shared = sym SHARED,
    departed = const offset_of!(Shared, departed),
    arrived = const offset_of!(Shared, arrived),
    spill = const offset_of!(Shared, spill),
    vectors = const offset_of!(Context, vectors),
    rax = const offset_of!(Registers, rax),
    rdx = const offset_of!(Registers, rdx),
    rip = const offset_of!(Registers, rip),
    rflags = const offset_of!(Registers, rflags),
    rsp = const offset_of!(Registers, rsp),
    data = const USER_DATA,
    code = const USER_CODE,
);

unsafe extern "C" {
    safe fn metered_syscall_entry();
    safe fn metered_interrupt_stubs();
    fn metered_exit(context: *const (), timer: *mut u32, count: u32) -> !;
}

pub struct Meter {
    /// Whether a PE has run since the last reading.
    is_unread: bool,
    alarm: Alarm,
}

/// Setting the timer is slow under QEMU, so one that will ring too early is left alone. The PE then
/// just continues.
#[derive(Clone, Copy)]
enum Alarm {
    Off,
    /// Set on the last way out, for this many instructions.
    After(Ticks),
    /// It rings at this reading of the time-stamp counter.
    At(u64),
}

/// What the way out writes to the timer, if anything.
pub struct Departure(u32);

impl Meter {
    pub fn install(cpu: &mut Cpu) -> Self {
        // SAFETY: both keep every register, and go on to their counterparts in `entry.s`.
        unsafe { cpu.divert_entries(metered_syscall_entry, metered_interrupt_stubs) };
        Self { is_unread: false, alarm: Alarm::Off }
    }

    /// How many instructions have run in ring 3 since the last reading.
    pub fn read(&mut self) -> Ticks {
        if !core::mem::take(&mut self.is_unread) {
            return Ticks(0);
        }
        let start = SHARED.departed.load(Relaxed) + AFTER_DEPARTURE;
        if let Alarm::After(budget) = self.alarm {
            self.alarm = Alarm::At(start + budget.0);
        }
        Ticks(SHARED.arrived.load(Relaxed).saturating_sub(start + BEFORE_ARRIVAL))
    }

    /// The timer has interrupted. Returns a reading.
    pub fn rang(&mut self) -> Ticks {
        let was_just_set = matches!(self.alarm, Alarm::After(_));
        let ran = self.read();
        // This may be an earlier setting's interrupt, with the last one's still to come. Setting the
        // timer yet again would then keep a PE with a small budget from ever running.
        let is_pending = was_just_set && ran == Ticks(0) && apic::stop_timer();
        self.alarm = if is_pending { Alarm::At(0) } else { Alarm::Off };
        ran
    }

    /// Lets the next PE run for no more than `budget`, which is at most a quantum.
    pub fn allow(&mut self, budget: Ticks) -> Departure {
        self.is_unread = true;
        if matches!(self.alarm, Alarm::At(ring) if ring <= SHARED.arrived.load(Relaxed) + budget.0)
        {
            return Departure(0);
        }
        self.alarm = Alarm::After(budget);
        // The timer rings one tick after its count has run out, which makes up for the `rdtsc`.
        Departure((budget.0 + AFTER_DEPARTURE) as u32)
    }
}

impl Departure {
    /// Continues the running PE. If it is in a command, that ends with `result`.
    pub fn go(self, cpu: &mut Cpu, result: u64) -> ! {
        cpu.running().complete(result);
        // SAFETY: the context holds what an entry saved, a checked entry point, or a frame that the
        // upcall has checked.
        unsafe { metered_exit(cpu.context.cast(), apic::timer_register(), self.0) }
    }
}
