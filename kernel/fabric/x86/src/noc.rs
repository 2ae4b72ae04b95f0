//! The network on chip: every DTU, and the run queues that messages put PEs on.
//!
//! It is all that vCPUs share, and one lock guards it. The lock is held for one message at a time,
//! and never for a memory transfer or a change of page tables.

use core::arch::asm;
use core::ops::{Deref, DerefMut};
use core::slice;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use skerry_abi::boot::MAX_CPUS;
use skerry_abi::control::INTERRUPT_LINES;
use skerry_abi::dtu::{HEADER_BYTES, Header};
use skerry_abi::{Error, GroupId, MAX_PES, PeId, PhysAddr, Result, Selector, Time};
use skerry_dtu::{Dtu, Endpoint, Machine, Table};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::apic::{self, ApicId};
use crate::cpu::CpuId;
use crate::physical::at;

/// Its size is a power of two, which makes finding it one instruction.
#[repr(C, align(256))]
pub struct Unit {
    /// What its command returns when it next runs.
    pub result: u64,
    /// When the command that it is blocked in gives up.
    pub deadline: Time,
    next: Option<PeId>,
    queued: bool,
    pub cpu: CpuId,
    /// `None` for a PE that the machine does not have.
    pub group: Option<GroupId>,
    pub dtu: Dtu,
}

const _: () = assert!(size_of::<Unit>() == 256);

/// A FIFO of PEs, chained through their units.
#[derive(Clone, Copy)]
struct Queue(Option<(PeId, PeId)>);

/// A vCPU's PEs that are ready to run.
#[repr(align(16))]
struct Ready {
    /// Those woken during this time slice. They run first, so a call does not wait behind a
    /// program that only computes.
    woken: Queue,
    /// The others. Each new slice starts with the first of these, so none starves.
    waiting: Queue,
    halted: bool,
}

#[repr(C)]
pub struct Noc {
    /// The vCPU that holds the lock.
    here: CpuId,
    /// A bit for each vCPU to interrupt once the lock is free.
    kicks: u16,
    ready: [Ready; MAX_CPUS],
    /// The endpoint that each interrupt line was last bound to.
    pub lines: [Option<(PeId, Selector)>; INTERRUPT_LINES as usize],
    units: [Unit; MAX_PES],
}

static NOC: SpinMutex<Noc> = SpinMutex::new(Noc {
    here: CpuId(0),
    kicks: 0,
    ready: [const { Ready { woken: Queue(None), waiting: Queue(None), halted: false } }; _],
    lines: [None; _],
    units: [const {
        Unit {
            result: 0,
            deadline: Time::NEVER,
            next: None,
            queued: false,
            cpu: CpuId(0),
            group: None,
            dtu: Dtu::OFF,
        }
    }; _],
});

/// Set when another vCPU has made one of this vCPU's PEs ready, so that it can poll without the lock.
pub static DOORBELLS: [AtomicBool; MAX_CPUS] = [const { AtomicBool::new(false) }; _];
pub static APIC_IDS: [AtomicU8; MAX_CPUS] = [const { AtomicU8::new(0) }; _];

pub struct Locked(SpinMutexGuard<'static, Noc>);

#[inline(always)]
pub fn lock(here: CpuId) -> Locked {
    Unclaimed(NOC.lock()).claim(here)
}

/// Takes the lock if it is free, for one who wakes nobody or else calls [`Unclaimed::claim`] first.
#[inline(always)]
pub fn try_lock() -> Option<Unclaimed> {
    NOC.try_lock().map(Unclaimed)
}

pub struct Unclaimed(pub SpinMutexGuard<'static, Noc>);

impl Unclaimed {
    #[inline(always)]
    pub fn claim(mut self, here: CpuId) -> Locked {
        self.0.here = here;
        Locked(self.0)
    }
}

impl Locked {
    /// Frees the lock, and then sends the interrupts, which take long under emulation.
    #[inline(always)]
    pub fn unlock(mut self) {
        if self.kicks != 0 {
            let kicks = core::mem::take(&mut self.kicks);
            drop(self);
            kick(kicks);
        }
    }
}

#[cold]
fn kick(cpus: u16) {
    for (_, id) in APIC_IDS.iter().enumerate().filter(|(cpu, _)| cpus >> cpu & 1 == 1) {
        apic::kick(ApicId(id.load(Relaxed)));
    }
}

impl Deref for Locked {
    type Target = Noc;

    #[inline(always)]
    fn deref(&self) -> &Noc {
        &self.0
    }
}

impl DerefMut for Locked {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Noc {
        &mut self.0
    }
}

impl Queue {
    /// Appends the chain from `first` to `last`.
    #[inline(always)]
    fn append(&mut self, units: &mut [Unit; MAX_PES], (first, last): (PeId, PeId)) {
        self.0 = Some(match self.0 {
            None => (first, last),
            Some((head, tail)) => {
                units[tail.index() % MAX_PES].next = Some(first);
                (head, last)
            }
        });
    }

    #[inline(always)]
    fn pop(&mut self, units: &mut [Unit; MAX_PES]) -> Option<PeId> {
        let (head, tail) = self.0?;
        let unit = &mut units[head.index() % MAX_PES];
        unit.queued = false;
        self.0 = unit.next.take().map(|next| (next, tail));
        Some(head)
    }
}

impl Noc {
    #[inline(always)]
    pub fn unit(&mut self, pe: PeId) -> &mut Unit {
        &mut self.units[pe.index() % MAX_PES]
    }

    /// The PEs of the vCPU that holds the lock, from `first` on.
    pub fn next_own(&self, first: PeId) -> Option<PeId> {
        let mut units =
            self.units.iter().skip(first.index()).take_while(|unit| unit.group.is_some());
        let distance = units.position(|unit| unit.cpu == self.here && !unit.dtu.is_off())?;
        Some(PeId(first.0 + distance as u16))
    }

    /// Ends the time slice: `pe`, which was running, goes behind all others.
    pub fn rotate(&mut self, pe: PeId) {
        let ready = &mut self.ready[self.here.index()];
        if let Some(woken) = ready.woken.0.take() {
            ready.waiting.append(&mut self.units, woken);
        }
        if !core::mem::replace(&mut self.units[pe.index() % MAX_PES].queued, true) {
            ready.waiting.append(&mut self.units, (pe, pe));
        }
    }

    /// Takes the PE to run next. One that was stopped while it was queued is passed over.
    #[inline(always)]
    pub fn next_ready(&mut self) -> Option<PeId> {
        loop {
            let ready = &mut self.ready[self.here.index()];
            let pe =
                ready.woken.pop(&mut self.units).or_else(|| ready.waiting.pop(&mut self.units))?;
            if self.unit(pe).dtu.is_running() {
                return Some(pe);
            }
        }
    }

    /// Whether `cpu` would run `pe` next, if that were woken now.
    #[inline(always)]
    pub fn is_next(&mut self, cpu: CpuId, pe: PeId) -> bool {
        self.unit(pe).cpu == cpu && self.ready[cpu.index()].woken.0.is_none()
    }

    /// Says whether this vCPU needs an interrupt to notice that a PE is ready.
    pub fn set_halted(&mut self, halted: bool) {
        self.ready[self.here.index()].halted = halted;
    }
}

/// Copies the `len` bytes behind a header, from their end and a header's length at a time. The last
/// step reaches into the header, so no length needs steps of its own.
///
/// Slots and reply rooms are not cleared, so a copy of more than the payload, or of the header's
/// padding, would show what their pages held before. The padding is zeroed for that.
///
/// # Safety
/// `len` is not zero, both places have room for it, and `to` may be written.
#[inline(always)]
unsafe fn copy_payload(from: *const Header, to: *mut Header, len: u16) {
    // SAFETY: each step moves the bytes from `left` to `left + 32`, with `left` from `len` to 1.
    unsafe {
        asm!(
            "2:",
            "movups {low}, [{from} + {left}]",
            "movups {high}, [{from} + {left} + 16]",
            "movups [{to} + {left}], {low}",
            "movups [{to} + {left} + 16], {high}",
            "sub {left}, {step}",
            "ja 2b",
            from = in(reg) from, to = in(reg) to, left = inout(reg) usize::from(len) => _,
            low = out(xmm_reg) _, high = out(xmm_reg) _,
            step = const HEADER_BYTES,
            options(nostack),
        );
        to.cast::<u128>().add(1).write(0);
    }
}

const _: () = assert!(HEADER_BYTES == 32, "`copy_payload` moves that much in a step");

impl Machine for Noc {
    #[inline(always)]
    fn dtu(&mut self, pe: PeId) -> &mut Dtu {
        &mut self.unit(pe).dtu
    }

    #[inline(always)]
    fn endpoints(&mut self, table: Table) -> &mut [Endpoint] {
        // SAFETY: `replace_table` has initialised it, in pages that a kernel has set aside and
        // that only the holder of the lock touches.
        unsafe { slice::from_raw_parts_mut(at(table.base), table.count as usize) }
    }

    fn replace_table(&mut self, old: Table, new: Table) {
        let (kept, table) = (old.count.min(new.count) as usize, at::<Endpoint>(new.base));
        // SAFETY: a kernel has set the new table's pages aside, apart from the old one's.
        unsafe {
            table.copy_from(at(old.base), kept);
            (kept..new.count as usize).for_each(|index| table.add(index).write(Endpoint::Inactive));
        }
    }

    #[inline(always)]
    fn header(&self, place: PhysAddr) -> Header {
        // SAFETY: the DTU asks only for slots and reply rooms that it has filled, which no PE maps.
        unsafe { at::<Header>(place).read() }
    }

    #[inline(always)]
    fn deliver(&mut self, to: PhysAddr, header: Header, from: PhysAddr) {
        let (to, from) = (at::<Header>(to), at::<Header>(from));
        // SAFETY: both places are aligned, and the DTU has checked the length against their size.
        // The owner of a mailbox among them is blocked or is the PE whose command this is.
        unsafe {
            let Header { label, ticket, len, sender, source, arrival } = header;
            if len > 0 {
                copy_payload(from, to, len);
            }
            ((*to).label, (*to).ticket, (*to).len) = (label, ticket, len);
            ((*to).sender, (*to).source, (*to).arrival) = (sender, source, arrival);
        }
    }

    #[inline(always)]
    fn wake(&mut self, pe: PeId, result: Result<()>) {
        let unit = self.unit(pe);
        unit.result = Error::pack(result.map(|()| 0));
        let (cpu, queued) = (unit.cpu, core::mem::replace(&mut unit.queued, true));
        let ready = &mut self.ready[cpu.index()];
        if !queued {
            ready.woken.append(&mut self.units, (pe, pe));
        }
        if cpu != self.here {
            DOORBELLS[cpu.index()].store(true, Relaxed);
            self.kicks |= u16::from(core::mem::take(&mut ready.halted)) << cpu.index();
        }
    }

    fn alert(&mut self, pe: PeId) {
        let cpu = self.unit(pe).cpu;
        self.kicks |= u16::from(cpu != self.here) << cpu.index();
    }
}
