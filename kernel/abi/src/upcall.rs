//! Upcalls: how a program handles its own faults, timer, messages and foreign system calls.
//!
//! The fabric masks the upcall, writes a [`Frame`] below the registered stack, and calls the entry
//! with the frame's address in `rdi`. A fault or foreign system call while masked stops the PE.

/// The general registers, as at the moment of the upcall.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Registers {
    pub rax: u64,
    pub rbx: u64,
    pub rcx: u64,
    pub rdx: u64,
    pub rsi: u64,
    pub rdi: u64,
    pub rbp: u64,
    pub r8: u64,
    pub r9: u64,
    pub r10: u64,
    pub r11: u64,
    pub r12: u64,
    pub r13: u64,
    pub r14: u64,
    pub r15: u64,
    pub rip: u64,
    pub rflags: u64,
    pub rsp: u64,
    pub fs_base: u64,
}

/// The x87 and SSE registers, in the layout of `fxsave64`.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub struct VectorRegisters(pub [u8; 512]);

/// Why the upcall was entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Cause(pub u64);

impl Cause {
    /// A `syscall` instruction that is no DTU command.
    pub const SYSCALL: Self = Self(0);
    /// A processor exception. The frame has its vector, error code and address.
    pub const FAULT: Self = Self(1);
    /// The armed time has come. The timer is now disarmed.
    pub const TIMER: Self = Self(2);
    /// An armed source is ready, and stays so until the program takes what arrived.
    pub const ARRIVAL: Self = Self(3);
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Frame {
    pub vectors: VectorRegisters,
    pub registers: Registers,
    pub cause: Cause,
    pub vector: u64,
    pub error_code: u64,
    pub address: u64,
    /// Always zero. It fills the frame, so that no padding carries the fabric's bytes.
    pub reserved: u64,
}
