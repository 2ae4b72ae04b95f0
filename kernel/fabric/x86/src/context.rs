//! A PE's registers while it does not run, and the ways back to ring 3.
//!
//! No register carries anything from the fabric or from another PE: each is either restored or
//! cleared. AVX and the FS and GS base instructions are off, so there is no other state. QEMU's
//! `fxrstor`, like some processors', leaves the x87 instruction and operand pointers as they were,
//! so `fninit` clears those first.

use core::arch::asm;
use core::cell::UnsafeCell;
use core::mem::{MaybeUninit, offset_of};
use core::slice;

use skerry_abi::control::PePages;
use skerry_abi::dtu::{HEADER_BYTES, MAX_MESSAGE_BYTES};
use skerry_abi::log::{ImageId, Speaker};
use skerry_abi::upcall::{Registers, VectorRegisters};
use skerry_abi::{MAX_PES, PeId, Result, VirtAddr, layout};
use x86_64::registers::model_specific::FsBase;

use crate::clock::Cycles;
use crate::cpu::{Cpu, USER_CODE, USER_DATA};
use crate::paging::AddressSpace;
use crate::physical::at;
use crate::upcall::Upcall;

/// Interrupts on, and the bit that is always set.
pub const FIXED_FLAGS: u64 = 0x202;
/// Where `fxsave` keeps the two control words.
const X87_CONTROL: usize = 0;
pub const SSE_CONTROL: usize = 24;
/// Round to nearest, with every exception masked.
const DEFAULT_CONTROLS: (u16, u32) = (0x037f, 0x1f80);

#[repr(C)]
pub struct Context {
    /// First, because `entry.s` counts from here.
    pub registers: Registers,
    pub saved: Saved,
    pub is_kernel: bool,
    pub space: AddressSpace,
    /// For how long it has run.
    pub busy: Cycles,
    pub pages: PePages,
    pub upcall: Upcall,
    pub speaker: Speaker,
    pub vectors: VectorRegisters,
}

/// How much of a context is valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    /// What a C call preserves. The PE is in a DTU command, and its vectors are blank but for the
    /// two control words.
    Preserved,
    All,
}

struct Contexts([UnsafeCell<MaybeUninit<Context>>; MAX_PES]);

// SAFETY: after boot, a context is touched only by the vCPU of its group.
unsafe impl Sync for Contexts {}

static CONTEXTS: Contexts = Contexts([const { UnsafeCell::new(MaybeUninit::uninit()) }; MAX_PES]);

/// Where the context of `pe` is. It is valid from when the PE is prepared.
#[inline(always)]
pub fn of(pe: PeId) -> *mut Context {
    CONTEXTS.0[pe.index() % MAX_PES].get().cast()
}

/// All registers empty.
fn blank_vectors() -> VectorRegisters {
    let mut vectors = VectorRegisters([0; _]);
    reset_controls(&mut vectors);
    vectors
}

/// Empties the x87 stack, and sets both control words to their defaults.
#[inline(always)]
pub fn reset_controls(vectors: &mut VectorRegisters) {
    let (x87, sse) = DEFAULT_CONTROLS;
    vectors.0[X87_CONTROL..][..8].fill(0);
    vectors.0[X87_CONTROL..][..2].copy_from_slice(&x87.to_le_bytes());
    vectors.0[SSE_CONTROL..][..4].copy_from_slice(&sse.to_le_bytes());
}

impl Context {
    /// Gives a PE a fresh context, in which it will start as if it returned from a command.
    ///
    /// # Safety
    /// The PE is off and belongs to this vCPU, or no PE runs yet. `pages` is DRAM that serves
    /// nothing else until the PE is reset.
    pub unsafe fn prepare(speaker: Speaker, pages: PePages, is_kernel: bool) -> &'static mut Self {
        // SAFETY: the caller vouches for the pages.
        let space = unsafe { AddressSpace::new(pages) };
        let context = Self {
            registers: Registers {
                rsp: layout::STACK.end(),
                rflags: FIXED_FLAGS,
                ..Registers::default()
            },
            saved: Saved::Preserved,
            is_kernel,
            space,
            busy: Cycles(0),
            pages,
            upcall: Upcall::NONE,
            speaker,
            vectors: blank_vectors(),
        };
        // SAFETY: nothing else refers to the context of a PE that is off.
        unsafe { (*of(speaker.pe).cast::<MaybeUninit<Self>>()).write(context) }
    }

    /// `sysret` would fault in ring 0 on an address that is not canonical.
    pub fn set_entry(&mut self, entry: VirtAddr) {
        assert!(layout::USER.contains(entry.0), "a kernel checks the entry point");
        self.registers.rip = entry.0;
    }

    /// Which program it runs.
    pub fn image(&self) -> ImageId {
        let mut start = [0; ImageId::BYTES];
        self.space.read(VirtAddr(layout::IMAGE.start), &mut start);
        ImageId::of(&start)
    }

    /// Has `encode` write the payload of the mailbox page at `offset`, and returns its length.
    pub fn post(
        &mut self,
        offset: u64,
        encode: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<u16> {
        let payload = at::<u8>(self.pages.mailboxes() + offset).wrapping_add(HEADER_BYTES);
        // SAFETY: that is the rest of a page of this PE, which is not running.
        encode(unsafe { slice::from_raw_parts_mut(payload, MAX_MESSAGE_BYTES) })
            .map(|len| len as u16)
    }

    /// Completes the save of the running PE's command, before another PE runs.
    #[inline(always)]
    pub fn suspend_command(&mut self) {
        if self.saved == Saved::All {
            core::hint::cold_path();
            (self.saved, self.vectors) = (Saved::Preserved, VectorRegisters([0; _]));
        }
        // SAFETY: both only store a control word, which the fabric never changes.
        unsafe {
            asm!(
                "fnstcw [{this} + {x87}]",
                "stmxcsr [{this} + {sse}]",
                this = in(reg) self,
                x87 = const offset_of!(Self, vectors) + X87_CONTROL,
                sse = const offset_of!(Self, vectors) + SSE_CONTROL,
                options(nostack, preserves_flags),
            );
        }
    }

    /// Makes all of the context valid, as the PE would find it after its command ended with `result`.
    pub fn complete(&mut self, result: u64) {
        if self.saved == Saved::Preserved {
            let Registers { rbx, rbp, r12, r13, r14, r15, rip, rflags, rsp, fs_base, .. } =
                self.registers;
            self.registers = Registers {
                rax: result,
                rbx,
                rbp,
                r12,
                r13,
                r14,
                r15,
                rip,
                rflags,
                rsp,
                fs_base,
                ..Registers::default()
            };
            self.saved = Saved::All;
        }
    }
}

impl Cpu {
    /// The context of the PE that ran last.
    #[inline(always)]
    pub fn running(&mut self) -> &mut Context {
        // SAFETY: a PE that has run was prepared, and belongs to this vCPU.
        unsafe { &mut *self.context }
    }

    /// Adds the time since the last charge to the running PE's.
    #[inline(always)]
    pub fn charge(&mut self) {
        let now = Cycles::now();
        // A slice is far shorter than the low half of the counter takes to go round.
        let ran = (now.0 as u32).wrapping_sub(self.charged.0 as u32);
        self.charged = Cycles((now.0 as u32).into());
        let busy = &mut self.running().busy;
        busy.0 = busy.0.wrapping_add(ran.into());
    }

    /// Makes `pe`, a prepared PE of this vCPU, the running one.
    #[inline(always)]
    pub fn switch_to(&mut self, pe: PeId) {
        // A PE's address space is replaced only by its kernel, which has run in between.
        if self.context == of(pe) { self.load_fs_base() } else { self.switch_to_other(pe) }
    }

    /// The same for a PE that is not the running one.
    #[inline(always)]
    pub fn switch_to_other(&mut self, pe: PeId) {
        (self.current, self.context) = (pe, of(pe));
        self.running().space.load();
        // SAFETY: 64-bit code does not use these selectors, which a PE can set as it likes.
        unsafe {
            asm!("mov ds, {0:e}", "mov es, {0:e}", "mov fs, {0:e}", "mov gs, {0:e}", in(reg) 0, options(nostack, preserves_flags))
        };
        self.load_fs_base();
    }

    #[inline(always)]
    fn load_fs_base(&mut self) {
        if self.fs_base | self.running().registers.fs_base != 0 {
            self.write_fs_base();
        }
    }

    #[cold]
    #[inline(never)]
    fn write_fs_base(&mut self) {
        self.fs_base = self.running().registers.fs_base;
        FsBase::write(x86_64::VirtAddr::new_truncate(self.fs_base));
    }

    /// Returns from the command that the running PE has just issued.
    #[inline(always)]
    pub fn return_from_command(&mut self, result: u64) -> ! {
        // SAFETY: the context holds what `syscall` saved. The x87 registers are still the PE's own.
        unsafe {
            sysret!(
                self.context,
                result,
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\nxorps xmm\\n, xmm\\n\n.endr",
            )
        }
    }

    /// Ends the suspended command of the running PE with `result`.
    #[inline(always)]
    pub fn resume_command(&mut self, result: u64) -> ! {
        // SAFETY: the context holds what `syscall` saved, or a checked entry point.
        unsafe {
            sysret!(
                self.context,
                result,
                "fninit\nfxrstor64 [rdi + {vectors}]",
                vectors = const offset_of!(Context, vectors),
            )
        }
    }

    /// Continues the running PE. If it is in a command, that ends with `result`.
    #[inline(always)]
    pub fn resume(&mut self, result: u64) -> ! {
        if self.running().saved == Saved::Preserved {
            self.resume_command(result);
        }
        // SAFETY: the context holds what an entry saved, or a frame that the upcall has checked.
        unsafe {
            asm!(
                "fninit",
                "fxrstor64 [rax + {vectors}]",
                "push {data}", "push [rax + {rsp}]", "push [rax + {rflags}]", "push {code}", "push [rax + {rip}]",
                ".set .Lfield, 8",
                ".irp register, rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15",
                "mov \\register, [rax + .Lfield]",
                ".set .Lfield, .Lfield + 8",
                ".endr",
                "mov rax, [rax]",
                "iretq",
                in("rax") self.context,
                vectors = const offset_of!(Context, vectors),
                rsp = const offset_of!(Registers, rsp),
                rflags = const offset_of!(Registers, rflags),
                rip = const offset_of!(Registers, rip),
                data = const USER_DATA,
                code = const USER_CODE,
                options(noreturn),
            )
        }
    }
}

/// Clears the vector registers with `$clear`, which finds the context in `rdi`, and returns to ring 3.
macro_rules! sysret {
    ($context:expr, $result:expr, $clear:literal, $($operands:tt)*) => {
        asm!(
            $clear,
            "mov rbx, [rdi + {rbx}]",
            "mov rbp, [rdi + {rbp}]",
            ".irp n, 12,13,14,15", "mov r\\n, [rdi + {r8} + (\\n - 8) * 8]", ".endr",
            "mov rcx, [rdi + {rip}]",
            "mov r11, [rdi + {rflags}]",
            "mov rsp, [rdi + {rsp}]",
            ".irp register, edi,esi,edx,r8d,r9d,r10d", "xor \\register, \\register", ".endr",
            "sysretq",
            $($operands)*
            rbx = const offset_of!(Registers, rbx),
            rbp = const offset_of!(Registers, rbp),
            r8 = const offset_of!(Registers, r8),
            rip = const offset_of!(Registers, rip),
            rflags = const offset_of!(Registers, rflags),
            rsp = const offset_of!(Registers, rsp),
            in("rdi") $context,
            in("rax") $result,
            options(noreturn),
        )
    };
}
use sysret;
