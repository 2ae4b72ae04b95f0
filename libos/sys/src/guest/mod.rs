//! The guest version: DTU commands are `syscall` instructions.

pub mod heap;
mod panic;
#[doc(hidden)]
pub mod probe;
pub mod registry;
pub mod upcall;

use core::arch::{asm, global_asm};
use core::{ptr, slice};

use skerry_abi::dtu::Command;
use skerry_abi::{Error, Result, Selector, Span, VirtAddr, layout};

global_asm!(include_str!("runtime.s"));
// The zero frame pointer ends every backtrace.
global_asm!(".globl _start", "_start:", "xor ebp, ebp", "call skerry_start", "ud2");

/// # Safety
/// The command may not change memory that Rust relies on.
#[inline(always)]
unsafe fn execute([number, a, b, c, d]: [u64; 5]) -> Result<u64> {
    let result: u64;
    // SAFETY: the fabric keeps the registers that a C function would, and the caller vouches for
    // the rest.
    unsafe {
        asm!(
            "syscall",
            inout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            clobber_abi("C"),
            options(nostack),
        );
    }
    Error::unpack(result)
}

/// Issues a command that touches no memory but a mailbox, whose port the caller holds.
#[inline(always)]
pub(crate) fn issue(command: Command) -> Result<u64> {
    // SAFETY: within this crate, only `read` and the upcall module build other commands.
    unsafe { execute(command.to_registers()) }
}

#[inline(always)]
pub(crate) fn mailboxes() -> *mut u8 {
    ptr::with_exposed_provenance_mut(layout::MAILBOXES.start as usize)
}

pub(crate) const BLOCK_BYTES: usize = 32;

/// Copies at least `len` bytes. Most messages fit one block, which costs less than a call of
/// `memcpy` would.
///
/// # Safety
/// The two do not overlap, and each has room for a block and for `len` rounded up to blocks.
#[inline(always)]
pub(crate) unsafe fn copy_blocks(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the room. What lies beyond `len` is copied and never read.
    unsafe {
        asm!(
            "2:",
            "movups {low}, [{from} + {done}]",
            "movups {high}, [{from} + {done} + 16]",
            "movups [{to} + {done}], {low}",
            "movups [{to} + {done} + 16], {high}",
            "add {done}, {block}",
            "cmp {done}, {len}",
            "jb 2b",
            from = in(reg) from, to = in(reg) to, len = in(reg) len,
            done = inout(reg) 0_usize => _, low = out(xmm_reg) _, high = out(xmm_reg) _,
            block = const BLOCK_BYTES,
            options(nostack),
        );
    }
}

/// Fills the start of `buffer` through a memory or port endpoint, and returns how much.
#[inline(always)]
pub fn read(endpoint: Selector, offset: u64, buffer: &mut [u8]) -> Result<usize> {
    let (len, buffer) =
        (buffer.len() as u64, VirtAddr(buffer.as_mut_ptr().expose_provenance() as u64));
    // SAFETY: the DTU writes only within the buffer, which is borrowed for that.
    unsafe { execute(Command::Read { endpoint, offset, buffer, len }.to_registers()) }
        .map(|moved| moved as usize)
}

/// Writes the start of `bytes` through a memory or port endpoint, and returns how much.
#[inline(always)]
pub fn write(endpoint: Selector, offset: u64, bytes: &[u8]) -> Result<usize> {
    let (len, buffer) = (bytes.len() as u64, VirtAddr(bytes.as_ptr().expose_provenance() as u64));
    issue(Command::Write { endpoint, offset, buffer, len }).map(|moved| moved as usize)
}

/// A pointer into the part of the address space that holds no Rust values.
fn mapped(address: VirtAddr, len: usize) -> Result<*mut u8> {
    let offset = address.0.checked_sub(layout::MAPPINGS.start).ok_or(Error::BadAddress)?;
    layout::MAPPINGS.narrow(Span::new(offset, len as u64))?;
    Ok(ptr::with_exposed_provenance_mut(address.0 as usize))
}

/// Copies from a mapping. If that is gone, the program faults.
pub fn load(address: VirtAddr, buffer: &mut [u8]) -> Result<()> {
    // SAFETY: the source holds no Rust values, and an access to it succeeds or stops the PE.
    unsafe { buffer.as_mut_ptr().copy_from(mapped(address, buffer.len())?, buffer.len()) };
    Ok(())
}

/// Copies to a mapping. If that is gone or read-only, the program faults.
pub fn store(address: VirtAddr, bytes: &[u8]) -> Result<()> {
    // SAFETY: the target holds no Rust values, and an access to it succeeds or stops the PE.
    unsafe { mapped(address, bytes.len())?.copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

/// Runs `action` on bytes of a writable mapping, in place. If that is gone, the program faults.
pub fn borrow<T>(address: VirtAddr, len: usize, action: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
    // SAFETY: they hold no Rust values, and an access succeeds or stops the PE. If another program
    // shares them the slice is not unique, which is harmless only while no caller branches on them
    // or reads one twice. docs/security.md lists this.
    Ok(action(unsafe { slice::from_raw_parts_mut(mapped(address, len)?, len) }))
}

/// What the program's loader left for it.
pub fn startup() -> &'static [u8] {
    let block = ptr::with_exposed_provenance::<u64>(layout::STARTUP.start as usize);
    // SAFETY: every loader maps a start-up block here, and nothing writes to it afterwards.
    unsafe { slice::from_raw_parts(block.add(1).cast(), block.read() as usize) }
}

/// A value that each VPE has its own of.
pub struct VpeLocal<T>(pub T);

// SAFETY: a PE has one thread, and an upcall handler promises not to touch these values.
unsafe impl<T> Sync for VpeLocal<T> {}

impl<T> VpeLocal<T> {
    #[inline(always)]
    pub fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        action(&self.0)
    }
}

/// Declares a static that each VPE has its own of.
#[macro_export]
macro_rules! vpe_local {
    (static $name:ident: $type:ty = $value:expr;) => {
        static $name: $crate::guest::VpeLocal<$type> = $crate::guest::VpeLocal($value);
    };
}

/// Puts a byte string in the program's [`METHODS_SECTION`](skerry_abi::trace::METHODS_SECTION).
#[macro_export]
macro_rules! name_methods {
    ($lines:literal) => {
        const _: () = {
            #[allow(unsafe_code)]
            #[used]
            #[unsafe(link_section = ".skerry.methods")]
            static METHODS: [u8; $lines.len()] = *$lines;
        };
    };
}

/// Makes `$start`, a `fn() -> !`, the program's entry point.
#[macro_export]
macro_rules! entry {
    ($start:expr) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C" fn skerry_start() -> ! {
            let start: fn() -> ! = $start;
            start()
        }
    };
}
