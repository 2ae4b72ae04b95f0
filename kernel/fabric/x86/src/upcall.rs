//! Entering and leaving a PE's upcall.

use skerry_abi::dtu::Sources;
use skerry_abi::log::Fault;
use skerry_abi::upcall::{Cause, Frame, Registers};
use skerry_abi::{Error, PAGE_SIZE, Result, Time, VirtAddr, layout};
use skerry_dtu::Machine;

use crate::context::{self, FIXED_FLAGS, SSE_CONTROL, Saved};
use crate::cpu::Cpu;
use crate::{noc, schedule, trap, virtual_time};

const FRAME_BYTES: usize = size_of::<Frame>();
/// The flags that ring 3 can change by itself.
const USER_FLAGS: u64 = 0x0024_0dd5;

pub struct Upcall {
    /// Also while none is registered.
    pub masked: bool,
    timer_is_due: bool,
    pub timer: Time,
    sources: Sources,
    /// The entry point, and where the frame goes.
    handler: Option<(VirtAddr, VirtAddr)>,
}

#[derive(Clone, Copy, Default)]
pub struct Exception {
    pub vector: u64,
    pub error_code: u64,
    pub address: u64,
}

impl Upcall {
    pub const NONE: Self = Self {
        masked: true,
        timer_is_due: false,
        timer: Time::NEVER,
        sources: Sources::NONE,
        handler: None,
    };

    /// Fires its timer if that is due, and returns whether the PE's wait should end for it.
    pub fn expire(&mut self, now: Time) -> bool {
        if self.timer <= now {
            (self.timer, self.timer_is_due) = (Time::NEVER, true);
        }
        self.timer_is_due && !self.masked
    }
}

pub fn register(cpu: &mut Cpu, entry: VirtAddr, stack: VirtAddr) -> Result<u64> {
    if !layout::USER.contains(entry.0) || !layout::USER.contains(stack.0) {
        return Err(Error::BadAddress);
    }
    // A frame lies within one page.
    let lead = stack.0 % PAGE_SIZE;
    let end = if lead < FRAME_BYTES as u64 { stack.0 - lead } else { stack.0 };
    let frame = VirtAddr((end - FRAME_BYTES as u64) & !0xf);
    cpu.running().upcall.handler = Some((entry, frame));
    set_masked(cpu, true)
}

pub fn arm(cpu: &mut Cpu, sources: Sources, timer: Time) -> u64 {
    let upcall = &mut cpu.running().upcall;
    (upcall.sources, upcall.timer, upcall.timer_is_due) = (sources, timer, false);
    cpu.timer.watch(timer);
    tell_dtu(cpu);
    0
}

/// Returns 1 if it was masked.
pub fn set_masked(cpu: &mut Cpu, masked: bool) -> Result<u64> {
    let upcall = &mut cpu.running().upcall;
    upcall.handler.ok_or(Error::Inactive)?;
    let was_masked = core::mem::replace(&mut upcall.masked, masked);
    tell_dtu(cpu);
    Ok(was_masked.into())
}

fn tell_dtu(cpu: &mut Cpu) {
    let upcall = &cpu.running().upcall;
    let alerts = if upcall.masked { Sources::NONE } else { upcall.sources };
    noc::lock(cpu.id).dtu(cpu.current).set_alerts(alerts);
}

/// Continues the running PE, whose upcall is unmasked: in the upcall, if anything is due.
#[inline(never)]
pub fn resume(cpu: &mut Cpu, result: u64) -> ! {
    enter_if_due(cpu, result);
    cpu.resume(result)
}

/// Enters the running PE's upcall, which is unmasked. It returns if nothing is due.
#[inline(always)]
pub fn enter_if_due(cpu: &mut Cpu, result: u64) {
    let cause = if core::mem::take(&mut cpu.running().upcall.timer_is_due) {
        Some(Cause::TIMER)
    } else {
        noc::lock(cpu.id).dtu(cpu.current).is_alerted().then_some(Cause::ARRIVAL)
    };
    if let Some(cause) = cause {
        cpu.running().complete(result);
        try_enter(cpu, cause, Exception::default());
    }
}

/// Enters the upcall of the running PE, whose registers are all saved. It returns if that is masked.
pub fn try_enter(
    cpu: &mut Cpu,
    cause: Cause,
    Exception { vector, error_code, address }: Exception,
) {
    let context = cpu.running();
    let Some((entry, place)) = context.upcall.handler.filter(|_| !context.upcall.masked) else {
        return;
    };
    let Some(frame) = context.space.place_of::<Frame>(place, true) else {
        trap::fail(cpu, Fault::BadUpcall, Some(place.0));
    };
    // SAFETY: it is aligned DRAM that the PE may write, and a frame is integers without padding.
    unsafe {
        (*frame).vectors = context.vectors;
        ((*frame).cause, (*frame).reserved) = (cause, 0);
        ((*frame).vector, (*frame).error_code, (*frame).address) = (vector, error_code, address);
        (*frame).registers = context.registers;
    }
    // The stack and the control words are as a call would leave them.
    let Registers { rip, rdi, rsp, rflags, .. } = &mut context.registers;
    (*rip, *rdi, *rsp, *rflags) = (entry.0, place.0, place.0 - 8, FIXED_FLAGS);
    context::reset_controls(&mut context.vectors);
    context.upcall.masked = true;
    tell_dtu(cpu);
    if virtual_time::is_on() {
        virtual_time::resume(cpu, 0);
    }
    cpu.resume(0)
}

/// Continues the running PE with the registers of a frame, which it may have made up.
pub fn restore(cpu: &mut Cpu, place: VirtAddr) -> Result<u64> {
    let frame = cpu.running().space.place_of::<Frame>(place, false).ok_or(Error::BadAddress)?;
    // SAFETY: it is aligned DRAM that the PE may read, and any bytes are a frame. A PE of another
    // vCPU may change them meanwhile, so only copies are checked.
    let mut registers = unsafe { (&raw const (*frame).registers).read_volatile() };
    // Each of these would otherwise fault in ring 0, or give the PE what it may not have.
    if registers.rip.max(registers.fs_base) >= layout::USER.end() {
        return Err(Error::BadAddress);
    }
    registers.rflags = registers.rflags & USER_FLAGS | FIXED_FLAGS;

    set_masked(cpu, false)?;
    let context = cpu.running();
    (context.registers, context.saved) = (registers, Saved::All);
    // SAFETY: as above.
    context.vectors = unsafe { (*frame).vectors };
    context.vectors.0[SSE_CONTROL + 2..][..2].fill(0);
    cpu.switch_to(cpu.current);
    schedule::continue_running(cpu, 0)
}
