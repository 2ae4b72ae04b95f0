//! Ways to misbehave, and to look at registers, for the guest tests.
//!
//! These are safe only in the sense that the fabric confines them to the calling program, which
//! is what the tests show. No other program should use them. They are behind no feature, because
//! then the tests would run against another build of every guest than the one that users boot.

use core::arch::{asm, naked_asm};
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use skerry_abi::dtu::{COMMAND_BASE, Command, Sources};
use skerry_abi::upcall::{Cause, Frame};
use skerry_abi::{Result, Time, VirtAddr};

use super::{execute, upcall};

/// An act that a program is stopped for, unless it handles the fault.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum Offence {
    Read(VirtAddr),
    Write(VirtAddr),
    Call(VirtAddr),
    InvalidInstruction,
    Halt,
    PortAccess,
    SingleStep,
    DivideByZero,
}

pub fn commit(offence: Offence) {
    // SAFETY: see the module's comment.
    unsafe {
        match offence {
            Offence::Read(address) => asm!("mov {0}, [{0}]", inout(reg) address.0 => _),
            Offence::Write(address) => asm!("mov byte ptr [{}], 0xc3", in(reg) address.0),
            Offence::Call(address) => asm!("call {}", in(reg) address.0, clobber_abi("C")),
            Offence::InvalidInstruction => asm!("ud2"),
            Offence::Halt => asm!("hlt"),
            Offence::PortAccess => asm!("out 0xf4, al"),
            Offence::SingleStep => {
                asm!("pushfq", "or dword ptr [rsp], 0x100", "popfq", "nop", "nop")
            }
            Offence::DivideByZero => asm!("div {0}", in(reg) 0_u64, out("rax") _, out("rdx") _),
        }
    }
}

/// A `syscall` instruction with any number and operands.
pub fn raw(registers: [u64; 5]) -> Result<u64> {
    // SAFETY: see the module's comment.
    unsafe { execute(registers) }
}

/// Fills the vector, MMX and scratch registers with `pattern`, sets the x87 instruction and operand
/// pointers, and lets other PEs run.
pub fn soil_registers(pattern: u64) {
    let [number, ..] = Command::Yield.to_registers();
    // SAFETY: it changes only registers that a C call may.
    unsafe {
        asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "movq xmm\\n, rdi", ".endr",
            ".irp n, 0,1,2,3,4,5,6,7", "movq mm\\n, rdi", ".endr",
            "emms",
            "fild dword ptr [rsp]", "fstp st(0)",
            "syscall",
            inout("rax") number => _,
            in("rdi") pattern, in("rsi") pattern, in("rdx") pattern, in("r8") pattern, in("r9") pattern, in("r10") pattern,
            clobber_abi("C"),
        );
    }
}

/// Clears those registers, lets other PEs run, and returns the bits that are set afterwards.
pub fn leaked_bits() -> u64 {
    let ([mut bits, ..], mut environment) = (Command::Yield.to_registers(), [0_u32; 7]);
    // SAFETY: it changes only registers that a C call may, and `environment`.
    unsafe {
        asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "xorps xmm\\n, xmm\\n", ".endr",
            ".irp n, 0,1,2,3,4,5,6,7", "pxor mm\\n, mm\\n", ".endr",
            "fninit",
            "syscall",
            "fnstenv [r12]",
            ".irp r, rdi,rsi,rdx,r8,r9,r10", "or rax, \\r", ".endr",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "movq rdi, xmm\\n", "or rax, rdi", ".endr",
            ".irp n, 0,1,2,3,4,5,6,7", "movq rdi, mm\\n", "or rax, rdi", ".endr",
            "emms",
            inout("rax") bits, in("r12") &raw mut environment,
            in("rdi") 0_u64, in("rsi") 0_u64, in("rdx") 0_u64, in("r8") 0_u64, in("r9") 0_u64, in("r10") 0_u64,
            clobber_abi("C"),
        );
    }
    let [.., instruction, _, operand, _] = environment;
    bits | u64::from(instruction | operand)
}

/// Spins for `rounds` with `pattern` in a vector, an MMX and a general register, and returns
/// whether all three kept it.
pub fn spin_holding(pattern: u64, rounds: u64) -> bool {
    let (vector, mmx, general): (u64, u64, u64);
    // SAFETY: it changes only registers that a C call may.
    unsafe {
        asm!(
            "movq xmm9, rdi", "movq mm3, rdi",
            "2:", "dec rcx", "jnz 2b",
            "movq rax, xmm9", "movq rdx, mm3", "emms",
            inout("rdi") pattern => general, inout("rcx") rounds => _, out("rax") vector, out("rdx") mmx,
            clobber_abi("C"),
        );
    }
    [vector, mmx, general] == [pattern; 3]
}

/// The foreign system call that the counting upcall answers by making its operand the FS base.
/// It answers any other with the sum of its number and its first operand.
pub const SET_FS_BASE: u64 = 158;

static UPCALLS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

/// Installs an upcall that counts its causes and skips faulting two-byte instructions.
pub fn count_upcalls(stack: &'static mut [u8]) -> Result<()> {
    fn handle(frame: &mut Frame) {
        UPCALLS[frame.cause.0 as usize].fetch_add(1, Relaxed);
        let registers = &mut frame.registers;
        match frame.cause {
            Cause::SYSCALL if registers.rax == SET_FS_BASE => registers.fs_base = registers.rdi,
            Cause::SYSCALL => registers.rax += registers.rdi,
            Cause::FAULT => registers.rip += 2,
            Cause::ARRIVAL => _ = upcall::arm(Sources::NONE, Time::NEVER),
            _ => {}
        }
    }
    // SAFETY: the handler touches only atomics and its frame.
    unsafe { upcall::install(handle, stack) }
}

pub fn upcalls(cause: Cause) -> u64 {
    UPCALLS[cause.0 as usize].load(Relaxed)
}

/// The word at the FS base.
pub fn read_through_fs() -> u64 {
    let word;
    // SAFETY: see the module's comment.
    unsafe { asm!("mov {}, fs:[0]", out(reg) word) };
    word
}

/// What [`time_known_loops`] saw.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub nanos: u64,
    /// How many rounds of the first loop were left when the timer entered the upcall.
    pub rounds_left: u64,
}

/// Runs a known number of instructions between two readings of the clock. They are five that arm
/// the timer for `delay_nanos` after the first reading, `rounds` of two, `detours` of four with a
/// foreign system call and a page fault, and two more. Each upcall is ten. It replaces the upcall.
pub fn time_known_loops(rounds: u64, detours: u64, delay_nanos: u64) -> Result<Timing> {
    /// The rounds that were left at the last upcall of each cause.
    static LEFT: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];
    const NOW: u64 = COMMAND_BASE + 9;
    const ARM: u64 = COMMAND_BASE + 14;
    const RESUME: u64 = COMMAND_BASE + 16;

    #[unsafe(naked)]
    extern "C" fn handle() {
        naked_asm!(
            "mov rax, [rdi + {cause}]", "mov rcx, [rdi + {r13}]",
            "lea rdx, [rip + {left}]", "mov [rdx + rax * 8], rcx",
            "cmp eax, {fault}", "sete al", "add eax, eax", "add [rdi + {rip}], rax",
            "mov eax, {resume}", "syscall",
            cause = const offset_of!(Frame, cause),
            r13 = const offset_of!(Frame, registers.r13),
            rip = const offset_of!(Frame, registers.rip),
            left = sym LEFT, fault = const Cause::FAULT.0, resume = const RESUME,
        )
    }

    let mut stack = [0_u8; 4096];
    let entry = VirtAddr((handle as *const ()).expose_provenance() as u64);
    let stack = VirtAddr(stack.as_mut_ptr_range().end.expose_provenance() as u64);
    raw(Command::SetUpcall { entry, stack }.to_registers())?;
    upcall::set_masked(false)?;
    let (start, end): (u64, u64);
    // SAFETY: it changes only its operands and registers that a C call may.
    unsafe {
        asm!(
            "mov eax, {now}", "syscall",
            "mov r12, rax", "lea r10, [rax + r15]", "xor edx, edx", "mov eax, {arm}", "syscall",
            "2:", "dec r13", "jnz 2b",
            "3:", "xor eax, eax", "syscall", "mov eax, [rax]", "dec r14", "jnz 3b",
            "mov eax, {now}", "syscall",
            now = const NOW, arm = const ARM,
            out("r12") start, out("rax") end,
            inout("r13") rounds => _, inout("r14") detours => _, in("r15") delay_nanos,
            clobber_abi("C"),
        );
    }
    upcall::set_masked(true)?;
    Ok(Timing { nanos: end - start, rounds_left: LEFT[Cause::TIMER.0 as usize].load(Relaxed) })
}
