//! How the launcher's gdb stub and the fabric work together, under `--gdb`.
//!
//! The fabric *stops* by calling an empty function, on which the stub has QEMU keep a breakpoint.
//! Every PE's registers are in memory then, and the clock stands still. The stub reads the
//! fabric's report, changes what it likes through QEMU, and leaves its [`Verdict`].

use core::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

use crate::log::{Fault, Speaker};
use crate::{PeId, PhysAddr, Span, VirtAddr};

/// The fabric's symbol for that function. It starts with a one-byte instruction that does nothing.
pub const STOP_SYMBOL: &str = "skerry_debug_stop";
/// The fabric's symbol for its [`Board`].
pub const BOARD_SYMBOL: &str = "skerry_debug_board";

#[derive(Debug)]
#[repr(C)]
pub struct Board {
    /// From the fabric: where its report is, and how long. That is an encoded [`Stop`], and then
    /// an encoded [`Instance`] for each PE that runs the wanted image.
    pub report: [AtomicU64; 2],
    /// From the stub: the [`ImageId`](crate::log::ImageId) of the program to stop for, or 0.
    pub wanted: AtomicU64,
    /// From the stub: anything but 0 asks for a [`Stop::Paused`]. Any stop clears it.
    pub pause: AtomicU64,
    /// From the stub: a [`Verdict`].
    pub verdict: AtomicU64,
}

/// Why the fabric has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    /// The first stop, before any kernel is loaded. All DRAM is visible from `direct_map` on, and
    /// the `spare` pages are the stub's.
    Boot {
        direct_map: VirtAddr,
        spare: Span,
    },
    Paused,
    /// The PE is about to run its first instruction.
    Started(PeId),
    /// The PE is just past an `int3`.
    Breakpoint(PeId),
    /// The PE has run an instruction with the trap flag set.
    Stepped(PeId),
    /// The PE has crashed, and its kernel does not know yet.
    Crashed(PeId, Fault),
}

/// What becomes of a PE after [`Stop::Breakpoint`] or [`Stop::Stepped`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Verdict {
    /// The trap is the program's own business, as without a debugger.
    Deliver,
    Continue,
    /// It continues once the others have had their turn.
    Yield,
}

/// A running copy of the wanted program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub speaker: Speaker,
    /// The root of its page tables.
    pub tables: PhysAddr,
    /// Where the fabric keeps its [`Registers`](crate::upcall::Registers).
    pub registers: VirtAddr,
    /// The same for its [`VectorRegisters`](crate::upcall::VectorRegisters).
    pub vectors: VirtAddr,
}
