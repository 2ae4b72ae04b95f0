//! Virtual time: the second policy for which PE runs, and what time it is.
//!
//! Every PE has a clock. A PE computes by itself for up to a quantum, but whatever involves another
//! is put off as its next [`Step`], and the steps of all PEs are taken in the order of their times.
//! Taking one is the ordinary fabric's work, which comes back here in place of [`schedule`].
//!
//! [`schedule`]: crate::schedule

mod meter;

use core::mem;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use skerry_abi::boot::VirtualTime;
use skerry_abi::dtu::Command;
use skerry_abi::log::{Fault, SYSTEM_FAILURE};
use skerry_abi::{Error, MAX_PES, PeId, Region, Rights, Space, Span, Time};
use skerry_dtu::{self as dtu, Target};
use skerry_vtime::{Agenda, Medium, Tariff, Ticks, is_private};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use self::meter::Meter;
use crate::clock::Cycles;
use crate::cpu::Cpu;
use crate::noc::{self, Noc};
use crate::schedule::{self, Timer};
use crate::{command, context, report, trace, trap, upcall};

/// What a PE does when it is due.
#[derive(Clone, Copy)]
enum Step {
    /// It is blocked, and its deadline or its upcall's timer has come.
    Expire,
    /// It runs on, with this result if it is in a command.
    Continue(u64),
    /// The command in these registers takes effect.
    Command([u64; 5]),
    /// Its kernel hears of its fault.
    Crash(Fault, Option<u64>),
}

/// The clock of a PE that does not run is its time on the agenda, unless it is blocked.
struct Plan {
    agenda: Agenda,
    steps: [Step; MAX_PES],
}

struct Simulation {
    tariff: Tariff,
    meter: Meter,
    /// The time of the latest step. No PE's clock is earlier.
    present: Time,
    /// What the command in hand transfers to or from.
    medium: Option<Medium>,
    /// Whose address space is loaded. A step that blocks its PE needs no switch.
    loaded: Option<PeId>,
    has_devices: bool,
}

static ON: AtomicBool = AtomicBool::new(false);
/// The running PE's clock.
static CLOCK: AtomicU64 = AtomicU64::new(0);
static PLAN: SpinMutex<Plan> =
    SpinMutex::new(Plan { agenda: Agenda::EMPTY, steps: [Step::Expire; _] });
static SIMULATION: SpinMutex<Option<Simulation>> = SpinMutex::new(None);

/// Takes over the only vCPU, before any PE has run.
pub fn boot(cpu: &mut Cpu, VirtualTime { costs, seed, has_devices }: VirtualTime) {
    *SIMULATION.lock() = Some(Simulation {
        tariff: Tariff::new(costs, seed),
        meter: Meter::install(cpu),
        present: Time::ZERO,
        medium: None,
        loaded: None,
        has_devices,
    });
    (cpu.command, cpu.timer) = (enter, Timer::UNUSED);
    schedule::always_detour();
    ON.store(true, Relaxed);
}

#[inline(always)]
pub fn is_on() -> bool {
    ON.load(Relaxed)
}

#[inline(always)]
pub fn now() -> Time {
    Time(CLOCK.load(Relaxed))
}

#[inline(always)]
fn with<T>(action: impl FnOnce(&mut Simulation) -> T) -> T {
    action(SIMULATION.lock().as_mut().expect("virtual time has been booted"))
}

/// Moves the running PE's clock on.
#[inline(always)]
fn spend(ticks: Ticks) {
    CLOCK.store(now().0.saturating_add(ticks.0), Relaxed);
}

/// Charges the running kernel for DRAM that its control writes.
#[inline(always)]
pub fn filled(bytes: u64) {
    #[cold]
    fn charge(bytes: u64) {
        spend(with(|simulation| simulation.tariff.fill(bytes)));
    }
    if is_on() {
        charge(bytes);
    }
}

/// Adds the time since the last charge to what the running PE has been busy for.
pub fn charge(cpu: &mut Cpu) {
    let since = mem::replace(&mut cpu.charged, Cycles(now().0));
    cpu.running().busy.0 += now().0 - since.0;
}

/// Takes the place of [`round_trip::enter`](crate::round_trip::enter).
extern "C" fn enter(a: u64, b: u64, c: u64, d: u64, number: u64, cpu: &mut Cpu) -> ! {
    let registers = [number, a, b, c, d];
    cpu.running().suspend_command();
    spend(with(|simulation| simulation.meter.read()));
    if trace::is_on() {
        trace::issued(cpu, registers);
    }
    if let Ok(command) = Command::from_registers(registers) {
        spend(with(|simulation| simulation.tariff.command(command)));
        if !is_private(command) {
            put_off(cpu, Step::Command(registers));
        }
    }
    command::enter(a, b, c, d, number, cpu)
}

/// The running PE has a fault that it does not handle.
pub fn crash(cpu: &mut Cpu, fault: Fault, detail: Option<u64>) -> ! {
    spend(with(|simulation| simulation.meter.read()));
    spend(with(|simulation| simulation.tariff.message(0)));
    put_off(cpu, Step::Crash(fault, detail))
}

/// The timer has interrupted.
pub fn rang() {
    spend(with(|simulation| simulation.meter.rang()));
}

/// Continues the running PE, unless it is a quantum ahead. Its command, if any, ends with `result`.
pub fn resume(cpu: &mut Cpu, result: u64) -> ! {
    let horizon = with(|simulation| {
        spend(simulation.meter.read());
        if let Some((medium, bytes)) = simulation.medium.take().zip(Error::unpack(result).ok()) {
            spend(simulation.tariff.transfer(medium, bytes));
        }
        plan_woken(&mut noc::lock(cpu.id), simulation.present);
        Time(simulation.present.0.saturating_add(simulation.tariff.quantum().0))
    });
    if now() >= horizon {
        put_off(cpu, Step::Continue(result));
    }
    load(cpu);
    if trace::is_on() {
        trace::resumed(cpu, result);
    }
    cpu.running().upcall.expire(now());
    if !cpu.running().upcall.masked {
        upcall::enter_if_due(cpu, result);
    }
    let budget = Ticks(horizon.min(cpu.running().upcall.timer).0 - now().0);
    with(|simulation| simulation.meter.allow(budget)).go(cpu, result)
}

/// The running PE's step has blocked or stopped it.
#[cold]
pub fn blocked(cpu: &mut Cpu, mut noc: noc::Locked) -> ! {
    charge(cpu);
    plan_expiry(cpu, &mut noc);
    run_next(cpu, noc)
}

/// Goes on with whichever PE is furthest behind, now that some may have been woken.
#[cold]
pub fn run_next(cpu: &mut Cpu, mut noc: noc::Locked) -> ! {
    plan_woken(&mut noc, with(|simulation| simulation.present));
    noc.unlock();
    cpu.start_over(take_steps)
}

/// Has the running PE take `step` once every PE with an earlier clock has run.
fn put_off(cpu: &mut Cpu, step: Step) -> ! {
    charge(cpu);
    plan(cpu.current, now(), step);
    cpu.start_over(take_steps)
}

#[inline(always)]
fn plan(pe: PeId, time: Time, step: Step) {
    let mut plan = PLAN.lock();
    plan.agenda.set(pe, time);
    plan.steps[pe.index() % MAX_PES] = step;
}

/// A PE blocks in a step of its own, so its clock is never later than the step that wakes it.
fn plan_woken(noc: &mut Noc, present: Time) {
    while let Some(pe) = noc.next_ready() {
        plan(pe, present, Step::Continue(noc.unit(pe).result));
    }
}

fn plan_expiry(cpu: &mut Cpu, noc: &mut Noc) {
    let due = noc.unit(cpu.current).deadline.min(cpu.running().upcall.timer);
    plan(cpu.current, due.max(now()), Step::Expire);
}

extern "C" fn take_steps(cpu: &mut Cpu) -> ! {
    loop {
        let step = attend_to_first(cpu, PLAN.lock());
        let mut noc = noc::lock(cpu.id);
        match step {
            Step::Expire => {
                schedule::expire_one(&mut noc, cpu.current, now());
                plan_expiry(cpu, &mut noc);
                plan_woken(&mut noc, now());
            }
            // Its kernel has stopped it meanwhile.
            _ if !noc.unit(cpu.current).dtu.is_running() => plan(cpu.current, Time::NEVER, step),
            Step::Continue(result) => {
                noc.unlock();
                resume(cpu, result)
            }
            Step::Command(registers) => carry_out(cpu, noc, registers),
            Step::Crash(fault, detail) => {
                noc.unlock();
                trap::crash(cpu, fault, detail)
            }
        }
    }
}

/// Moves the present on to the earliest step, and makes its PE the running one.
fn attend_to_first(cpu: &mut Cpu, plan: SpinMutexGuard<Plan>) -> Step {
    let Some((time, pe)) = plan.agenda.first() else {
        drop(plan);
        idle()
    };
    with(|simulation| simulation.present = time);
    CLOCK.store(time.0, Relaxed);
    (cpu.current, cpu.context, cpu.charged) = (pe, context::of(pe), Cycles(time.0));
    plan.steps[pe.index() % MAX_PES]
}

fn carry_out(cpu: &mut Cpu, mut noc: noc::Locked, registers @ [number, a, b, c, d]: [u64; 5]) -> ! {
    match Command::from_registers(registers) {
        Ok(
            Command::Read { endpoint, .. }
            | Command::Write { endpoint, .. }
            | Command::Clear { endpoint, .. },
        ) => {
            let target =
                dtu::target(&mut *noc, cpu.current, endpoint, Span::new(0, 0), Rights::empty());
            with(|simulation| simulation.medium = target.ok().map(medium));
        }
        // A control may take apart the address space of the PE that ran last.
        Ok(Command::Control { .. }) => load(cpu),
        _ => {}
    }
    noc.unlock();
    command::enter(a, b, c, d, number, cpu)
}

fn medium(target: Target) -> Medium {
    match target {
        Target::Memory(Region { space: Space::Dram, .. }) => Medium::Dram,
        Target::Memory(Region { space: Space::Nvm, .. }) => Medium::Nvm,
        Target::Memory(Region { space: Space::Registers, .. }) | Target::Ports(_) => Medium::Device,
    }
}

/// Switches to the running PE's address space.
fn load(cpu: &mut Cpu) {
    if with(|simulation| simulation.loaded.replace(cpu.current)) != Some(cpu.current) {
        cpu.switch_to_other(cpu.current);
    }
}

/// Only a device can wake a PE now.
fn idle() -> ! {
    if with(|simulation| simulation.has_devices) {
        schedule::halt();
    }
    let nanos = now().0;
    report::tell(format_args!("at {nanos} ns every PE waits, and none has a deadline"));
    report::power_off(SYSTEM_FAILURE)
}
