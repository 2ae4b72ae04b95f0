//! One vCPU: its stacks, its descriptor tables, and the ways in that `entry.s` provides.

use core::arch::x86_64::__cpuid_count;
use core::arch::{asm, global_asm};
use core::cell::UnsafeCell;
use core::mem::{MaybeUninit, offset_of};
use core::ptr;

use skerry_abi::boot::MAX_CPUS;
use skerry_abi::dtu::COMMAND_BASE;
use skerry_abi::upcall::Registers;
use skerry_abi::{GroupId, PeId};
use x86_64::VirtAddr;
use x86_64::instructions::segmentation::{CS, SS, Segment};
use x86_64::instructions::tables::{lidt, load_tss};
use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::model_specific::{KernelGsBase, LStar, Msr, SFMask, Star};
use x86_64::registers::rflags::RFlags;
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable};
use x86_64::structures::tss::TaskStateSegment;

use crate::clock::Cycles;
use crate::context::Context;
use crate::guard::Guard;
use crate::schedule::Timer;
use crate::{report, round_trip, trap};

pub const STACK_BYTES: usize = 64 << 10;
/// The selectors that the order of the GDT gives.
const FABRIC_CODE: u16 = 0x08;
pub const USER_DATA: u16 = 0x1b;
pub const USER_CODE: u16 = 0x23;
const SYSENTER_CODE: u32 = 0x174;

/// Which vCPU, counted in the order that they started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CpuId(pub u8);

impl CpuId {
    /// The vCPU that all PEs of `group` run on.
    pub fn of(group: GroupId, cpus: u8) -> Self {
        Self(group.0 % cpus)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.0) % MAX_CPUS
    }
}

/// What only one vCPU touches. Holding it proves that the code runs on that vCPU.
#[repr(C)]
pub struct Cpu {
    this: *mut Cpu,
    /// Where `entry.s` saves the running PE.
    pub context: *mut Context,
    stack: *mut u8,
    /// Where `entry.s` takes a DTU command.
    pub command: extern "C" fn(u64, u64, u64, u64, u64, &mut Cpu) -> !,
    scratch: u64,
    /// When the running PE was last charged for its time.
    pub charged: Cycles,
    pub id: CpuId,
    /// The PE that ran last, and whose address space is loaded.
    pub current: PeId,
    pub fs_base: u64,
    pub timer: Timer,
}

/// The stack ends where the `Cpu` begins, so that an entry touches one page for both.
#[repr(C, align(4096))]
pub struct Home {
    debug_stack: [u8; 256],
    interrupt_stack: [u8; (8 << 10) - 256],
    pub guard: Guard,
    stack: [u8; STACK_BYTES - (12 << 10) - 1024],
    cpu: Cpu,
}

const _: () = assert!(size_of::<Home>() == STACK_BYTES);
/// `boot.s` starts on the same stack, which ends this far before the end of its home.
pub const STACK_END_FROM_TOP: usize = STACK_BYTES - offset_of!(Home, cpu);

/// One `T` for each vCPU, which initialises and uses it alone.
///
/// The first vCPU's comes last. So while that boots the machine, its stack can grow through the
/// homes of all others, as the NVM's recovery needs when it is built with little optimisation.
pub struct PerCpu<T>([UnsafeCell<MaybeUninit<T>>; MAX_CPUS]);

// SAFETY: no vCPU touches another's entry.
unsafe impl<T> Sync for PerCpu<T> {}

impl<T> PerCpu<T> {
    const fn new() -> Self {
        Self([const { UnsafeCell::new(MaybeUninit::uninit()) }; MAX_CPUS])
    }

    fn of(&self, id: CpuId) -> *mut T {
        self.0[MAX_CPUS - 1 - id.index()].get().cast()
    }
}

struct Tables {
    tss: TaskStateSegment,
    gdt: GlobalDescriptorTable,
    idt: [u128; 256],
}

#[unsafe(link_section = ".homes")]
pub static HOMES: PerCpu<Home> = PerCpu::new();
static TABLES: PerCpu<Tables> = PerCpu::new();

global_asm!(
    include_str!("entry.s"),
    this = const offset_of!(Cpu, this),
    context = const offset_of!(Cpu, context),
    stack = const offset_of!(Cpu, stack),
    scratch = const offset_of!(Cpu, scratch),
    vectors = const offset_of!(Context, vectors),
    rax = const offset_of!(Registers, rax),
    rbx = const offset_of!(Registers, rbx),
    rcx = const offset_of!(Registers, rcx),
    rdx = const offset_of!(Registers, rdx),
    rsi = const offset_of!(Registers, rsi),
    rdi = const offset_of!(Registers, rdi),
    rbp = const offset_of!(Registers, rbp),
    r8 = const offset_of!(Registers, r8),
    rip = const offset_of!(Registers, rip),
    rflags = const offset_of!(Registers, rflags),
    rsp = const offset_of!(Registers, rsp),
    command_base = const COMMAND_BASE,
    foreign_syscall = const trap::FOREIGN_SYSCALL,
    command = const offset_of!(Cpu, command),
    trap = sym trap::enter,
    awaken = sym trap::awaken,
    fatal = sym report::exception,
);

unsafe extern "C" {
    safe fn syscall_entry();
    safe fn interrupt_stubs();
}

/// An interrupt gate on the interrupt stack. Ring 3 may raise only the breakpoint by itself.
fn gate(stubs: extern "C" fn(), vector: usize) -> u128 {
    let handler = (stubs as *const ()).addr() as u128 + 16 * vector as u128;
    let attributes = match vector {
        // `mov ss` can put a debug trap off until `int3` has entered, so it has its own stack.
        1 => 0x8e02,
        3 => 0xee01,
        _ => 0x8e01,
    };
    handler & 0xffff | u128::from(FABRIC_CODE) << 16 | attributes << 32 | (handler >> 16) << 48
}

impl Cpu {
    /// Gives this vCPU other ways in.
    ///
    /// # Safety
    /// They do what those of `entry.s` do, and the stubs are laid out alike.
    pub unsafe fn divert_entries(&mut self, syscall: extern "C" fn(), stubs: extern "C" fn()) {
        LStar::write(VirtAddr::from_ptr(syscall as *const ()));
        // SAFETY: the tables are this vCPU's, and interrupts are off.
        unsafe { (*TABLES.of(self.id)).idt = core::array::from_fn(|vector| gate(stubs, vector)) };
    }

    /// Goes on in `next`, on an empty stack.
    #[inline(always)]
    pub fn start_over(&mut self, next: extern "C" fn(&mut Cpu) -> !) -> ! {
        // SAFETY: no caller is returned to, and `next` gets nothing that lies on the stack.
        unsafe {
            asm!(
                "mov rsp, rsi",
                "xor ebp, ebp",
                "call rax",
                in("rsi") self.stack,
                in("rdi") self,
                in("rax") next,
                options(noreturn),
            )
        }
    }
}

/// Sets up the vCPU that calls it.
///
/// # Safety
/// Each vCPU calls it once, with its own id.
pub unsafe fn init(id: CpuId) -> &'static mut Cpu {
    let (home, tables) = (HOMES.of(id), TABLES.of(id));
    // SAFETY: the home and the tables are this vCPU's, and last for ever. The descriptors are
    // those that `entry.s` and `context` rely on.
    unsafe {
        let cpu = &raw mut (*home).cpu;
        cpu.write(Cpu {
            this: cpu,
            context: ptr::null_mut(),
            stack: cpu.cast(),
            command: round_trip::enter,
            scratch: 0,
            charged: Cycles(0),
            id,
            current: PeId(0),
            fs_base: 0,
            timer: Timer::IDLE,
        });

        let mut tss = TaskStateSegment::new();
        tss.interrupt_stack_table[0] = VirtAddr::from_ptr(&raw const (*home).guard);
        tss.interrupt_stack_table[1] = VirtAddr::from_ptr(&raw const (*home).interrupt_stack);
        tables.write(Tables {
            tss,
            gdt: GlobalDescriptorTable::new(),
            idt: core::array::from_fn(|vector| gate(interrupt_stubs, vector)),
        });
        let Tables { tss, gdt, idt } = &mut *tables;
        let [code, data, user_data, user_code, task] = [
            Descriptor::kernel_code_segment(),
            Descriptor::kernel_data_segment(),
            Descriptor::user_data_segment(),
            Descriptor::user_code_segment(),
            Descriptor::tss_segment(tss),
        ]
        .map(|descriptor| gdt.append(descriptor));
        assert_eq!([code.0, user_data.0, user_code.0], [FABRIC_CODE, USER_DATA, USER_CODE]);
        gdt.load_unsafe();
        CS::set_reg(code);
        SS::set_reg(data);
        load_tss(task);
        // A reset leaves a local descriptor table at address 0, and firmware may leave `sysenter` on.
        asm!("lldt {:x}", in(reg) 0, options(nostack, preserves_flags));
        Msr::new(SYSENTER_CODE).write(0);
        lidt(&DescriptorTablePointer {
            limit: size_of_val(idt) as u16 - 1,
            base: VirtAddr::from_ptr(idt),
        });

        Star::write_raw(data.0 | 3, code.0);
        LStar::write(VirtAddr::from_ptr(syscall_entry as *const ()));
        SFMask::write(
            RFlags::INTERRUPT_FLAG
                | RFlags::TRAP_FLAG
                | RFlags::DIRECTION_FLAG
                | RFlags::ALIGNMENT_CHECK
                | RFlags::NESTED_TASK,
        );
        KernelGsBase::write(VirtAddr::from_ptr(cpu));

        let has_huge_pages = __cpuid_count(0x8000_0001, 0).edx & 1 << 26 != 0;
        assert!(has_huge_pages, "the fabric needs a processor with pages of 1 GiB");
        // The fabric reaches a PE's memory only through the direct map.
        let features = __cpuid_count(7, 0).ebx;
        Cr4::update(|flags| {
            flags.set(Cr4Flags::SUPERVISOR_MODE_EXECUTION_PROTECTION, features & 1 << 7 != 0);
            flags.set(Cr4Flags::SUPERVISOR_MODE_ACCESS_PREVENTION, features & 1 << 20 != 0);
        });
        &mut *cpu
    }
}
