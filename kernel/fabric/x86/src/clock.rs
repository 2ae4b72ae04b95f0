//! Time: the time-stamp counter, measured against the HPET at boot.

use core::arch::x86_64::_rdtsc;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use skerry_abi::{PhysAddr, Time};

use crate::physical::at;
use crate::{apic, virtual_time};

const HPET: PhysAddr = PhysAddr(0xfed0_0000);
const CALIBRATION_NANOS: u64 = 4_000_000;

static BOOT_CYCLES: AtomicU64 = AtomicU64::new(0);
/// Both have 32 bits after the point.
static NANOS_PER_CYCLE: AtomicU64 = AtomicU64::new(0);
static TIMER_TICKS_PER_NANO: AtomicU64 = AtomicU64::new(0);

fn cycles() -> u64 {
    // SAFETY: reading the counter has no effect.
    unsafe { _rdtsc() }
}

/// A reading of the time-stamp counter, or the difference of two.
#[derive(Clone, Copy)]
pub struct Cycles(pub u64);

impl Cycles {
    #[inline(always)]
    pub fn now() -> Self {
        Self(cycles())
    }

    pub fn nanos(self) -> u64 {
        scale(self.0, &NANOS_PER_CYCLE) as u64
    }
}

fn scale(value: u64, factor: &AtomicU64) -> u128 {
    (u128::from(value) * u128::from(factor.load(Relaxed))) >> 32
}

pub fn now() -> Time {
    if virtual_time::is_on() {
        return virtual_time::now();
    }
    Time(scale(cycles().saturating_sub(BOOT_CYCLES.load(Relaxed)), &NANOS_PER_CYCLE) as u64)
}

/// Has this vCPU's timer interrupt after `nanos`, or after as long as it can count.
pub fn interrupt_after(nanos: u64) {
    apic::set_timer((scale(nanos, &TIMER_TICKS_PER_NANO) + 1).try_into().unwrap_or(u32::MAX));
}

fn hpet(offset: u64) -> *mut u32 {
    at(HPET + offset)
}

/// The three clocks at one moment.
struct Sample {
    cycles: u64,
    hpet_ticks: u32,
    timer_ticks_left: u32,
}

impl Sample {
    /// The host may run something else at any time, so the quickest of several tries counts.
    fn take() -> Self {
        let attempt = |_| {
            let before = cycles();
            // SAFETY: q35 has an HPET, and reading its counter has no effect.
            let hpet_ticks = unsafe { hpet(0xf0).read_volatile() };
            let sample =
                Self { cycles: cycles(), hpet_ticks, timer_ticks_left: apic::timer_ticks_left() };
            (cycles() - before, sample)
        };
        (0..8).map(attempt).min_by_key(|&(spread, _)| spread).expect("there were attempts").1
    }
}

/// Takes the place of [`calibrate`] where a cycle is an instruction, and that is a nanosecond.
pub fn count_instructions() {
    NANOS_PER_CYCLE.store(1 << 32, Relaxed);
}

/// Starts the clock. It takes a few milliseconds.
pub fn calibrate() {
    // SAFETY: q35 has an HPET. This reads its period and starts its counter, with no interrupts.
    let period_femtos = unsafe {
        hpet(0x10).write_volatile(1);
        u64::from(hpet(0x4).read_volatile())
    };
    assert!((1..=100_000_000).contains(&period_femtos), "the machine has no HPET");

    loop {
        apic::set_timer(u32::MAX);
        let first = Sample::take();
        let nanos_until = |last: &Sample| {
            u64::from(last.hpet_ticks.wrapping_sub(first.hpet_ticks)) * period_femtos / 1_000_000
        };
        let mut last = Sample::take();
        while nanos_until(&last) < CALIBRATION_NANOS {
            last = Sample::take();
        }
        apic::set_timer(0);
        // If the host stalled for so long that the timer ran out, the measurement is void.
        if last.timer_ticks_left > 0 {
            let ratio =
                |above: u64, below: u64| ((u128::from(above) << 32) / u128::from(below)) as u64;
            let ticks = first.timer_ticks_left - last.timer_ticks_left;
            NANOS_PER_CYCLE.store(ratio(nanos_until(&last), last.cycles - first.cycles), Relaxed);
            TIMER_TICKS_PER_NANO.store(ratio(ticks.into(), nanos_until(&last)), Relaxed);
            return BOOT_CYCLES.store(first.cycles, Relaxed);
        }
    }
}
