//! Which PE runs, and when time is up. This and [`clock`] are the policy of real time, and hand over
//! to [`virtual_time`] where that is on.

use core::arch::asm;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use skerry_abi::{Error, PeId, Time};
use skerry_dtu::{self as dtu, Progress};

use crate::clock::Cycles;
use crate::cpu::Cpu;
use crate::noc::{self, DOORBELLS, Locked, Noc};
use crate::{clock, context, trace, upcall, virtual_time};

const SLICE_NANOS: u64 = 2_000_000;
/// How long an idle vCPU looks for work from the others before it halts.
const POLL_NANOS: u64 = 60_000;

/// How many vCPUs there are.
pub static CPUS: AtomicU8 = AtomicU8::new(1);

/// Whether something has to see every PE that continues.
static ALWAYS_DETOUR: AtomicBool = AtomicBool::new(false);

/// While a PE runs, the timer is armed for at most a slice ahead.
pub struct Timer {
    armed: Time,
    /// No deadline of this vCPU's PEs is earlier. It is never zero, which means not to wait.
    earliest: Time,
}

impl Timer {
    pub const IDLE: Self = Self { armed: Time::NEVER, earliest: Time::NEVER };
    /// No deadline arms this one.
    pub const UNUSED: Self = Self { armed: Time::ZERO, earliest: Time::ZERO };

    fn arm(&mut self, time: Time) {
        if time < self.armed {
            self.armed = time;
            clock::interrupt_after(time.0.saturating_sub(clock::now().0));
        }
    }

    /// Makes sure that the vCPU looks at its PEs' deadlines at `time`.
    #[inline(always)]
    pub fn watch(&mut self, time: Time) {
        if time < self.earliest {
            self.earliest = time.max(Time(1));
            self.arm(time);
        }
    }

    /// Whether a command with this deadline may block, and needs no [`Timer::watch`].
    #[inline(always)]
    pub fn is_watching(&self, deadline: Time) -> bool {
        deadline >= self.earliest
    }

    fn start_slice(&mut self) {
        self.arm(self.earliest.min(Time(clock::now().0 + SLICE_NANOS)));
    }
}

/// Goes on after a command of the running PE that may have blocked.
#[inline(always)]
pub fn conclude(
    cpu: &mut Cpu,
    mut noc: Locked,
    progress: skerry_abi::Result<Progress>,
    deadline: Time,
) -> ! {
    if progress != Ok(Progress::Blocked) {
        noc.unlock();
        finish(cpu, Error::pack(progress.map(|_| 0)));
    }
    noc.unit(cpu.current).deadline = deadline;
    cpu.timer.watch(deadline);
    cpu.running().suspend_command();
    run_next(cpu, noc)
}

/// Ends the running PE's command with `result`, and lets it go on.
#[inline(always)]
pub fn finish(cpu: &mut Cpu, result: u64) -> ! {
    if takes_detour(cpu) {
        cpu.running().suspend_command();
        detour(cpu, result);
    }
    cpu.return_from_command(result)
}

/// Gives the rest of the running PE's slice to the others.
pub fn give_way(cpu: &mut Cpu) -> ! {
    cpu.running().suspend_command();
    let mut noc = noc::lock(cpu.id);
    noc.unit(cpu.current).result = 0;
    noc.rotate(cpu.current);
    run_next(cpu, noc)
}

/// Runs the next PE that is ready, or idles until one is.
#[inline(always)]
pub fn run_next(cpu: &mut Cpu, mut noc: Locked) -> ! {
    if virtual_time::is_on() {
        virtual_time::blocked(cpu, noc);
    }
    cpu.charge();
    let Some(pe) = noc.next_ready() else { idle(cpu, noc) };
    let result = noc.unit(pe).result;
    noc.unlock();
    cpu.switch_to(pe);
    continue_running(cpu, result)
}

/// Continues the running PE from its context, through its upcall if that is due.
#[inline(always)]
pub fn continue_running(cpu: &mut Cpu, result: u64) -> ! {
    if takes_detour(cpu) {
        detour(cpu, result);
    }
    cpu.resume(result)
}

/// Brings the time that the running PE has been busy for up to date.
pub fn charge(cpu: &mut Cpu) {
    if virtual_time::is_on() { virtual_time::charge(cpu) } else { cpu.charge() }
}

pub fn always_detour() {
    ALWAYS_DETOUR.store(true, Relaxed);
}

#[inline(always)]
fn takes_detour(cpu: &mut Cpu) -> bool {
    !cpu.running().upcall.masked || ALWAYS_DETOUR.load(Relaxed)
}

#[inline(never)]
fn detour(cpu: &mut Cpu, result: u64) -> ! {
    if ALWAYS_DETOUR.load(Relaxed) {
        if virtual_time::is_on() {
            virtual_time::resume(cpu, result);
        }
        trace::resumed(cpu, result);
    }
    if !cpu.running().upcall.masked {
        upcall::resume(cpu, result);
    }
    cpu.resume(result)
}

#[inline(never)]
fn idle(cpu: &mut Cpu, noc: Locked) -> ! {
    let doorbell = &DOORBELLS[cpu.id.index()];
    doorbell.store(false, Relaxed);
    noc.unlock();
    trace::idle(cpu);
    if CPUS.load(Relaxed) > 1 {
        let end = cpu.timer.armed.min(Time(clock::now().0 + POLL_NANOS));
        while !doorbell.load(Relaxed) && clock::now() < end {
            core::hint::spin_loop();
        }
    }
    run_or_halt(cpu, noc::lock(cpu.id))
}

/// Starts a time slice for the next PE that is ready, or halts until an interrupt.
pub fn run_or_halt(cpu: &mut Cpu, mut noc: Locked) -> ! {
    if virtual_time::is_on() {
        virtual_time::run_next(cpu, noc);
    }
    let next = noc.next_ready().map(|pe| (pe, noc.unit(pe).result));
    noc.set_halted(next.is_none());
    noc.unlock();
    if let Some((pe, result)) = next {
        cpu.timer.start_slice();
        cpu.charged = Cycles::now();
        cpu.switch_to(pe);
        continue_running(cpu, result);
    }
    cpu.timer.arm(cpu.timer.earliest);
    halt()
}

pub fn halt() -> ! {
    // SAFETY: an interrupt starts afresh at `trap::awaken`, and one that is already pending is
    // taken only after the `hlt` has begun.
    unsafe { asm!("2:", "sti", "hlt", "jmp 2b", options(noreturn)) }
}

/// The timer has fired: ends the waits whose deadline has passed, and fires upcall timers.
pub fn expire(cpu: &mut Cpu, noc: &mut Locked) {
    cpu.timer.armed = Time::NEVER;
    let now = clock::now();
    if now < cpu.timer.earliest {
        return;
    }
    let (mut earliest, mut first) = (Time::NEVER, PeId(0));
    while let Some(pe) = noc.next_own(first) {
        first = PeId(pe.0 + 1);
        earliest = earliest.min(expire_one(noc, pe, now));
    }
    cpu.timer.earliest = earliest;
}

/// Does so for one prepared PE of this vCPU, and returns when there is more to do.
pub fn expire_one(noc: &mut Noc, pe: PeId, now: Time) -> Time {
    // SAFETY: the PE is prepared and belongs to this vCPU, and no other borrow is live.
    let upcall = unsafe { &mut (*context::of(pe)).upcall };
    if upcall.expire(now) {
        dtu::end_wait(noc, pe, Error::Interrupted);
    }
    let unit = noc.unit(pe);
    if unit.dtu.is_running() || unit.deadline <= now {
        unit.deadline = Time::NEVER;
        dtu::end_wait(noc, pe, Error::TimedOut);
    }
    upcall.timer.min(noc.unit(pe).deadline)
}
