//! The upcall: a program's own handler for faults, foreign system calls, a timer and arrivals.

use core::cell::Cell;
use core::ptr;

use skerry_abi::dtu::{Command, Sources};
use skerry_abi::upcall::Frame;
use skerry_abi::{Result, Time, VirtAddr};

use super::execute;

/// Runs with the upcall masked. The program continues with the frame as the handler leaves it.
pub type Handler = fn(&mut Frame);

crate::vpe_local! {
    static HANDLER: Cell<Option<Handler>> = Cell::new(None);
}

extern "C" fn enter(frame: &mut Frame) -> ! {
    if let Some(handler) = HANDLER.with(Cell::get) {
        handler(frame);
    }
    let frame = VirtAddr(ptr::from_mut(frame).expose_provenance() as u64);
    // SAFETY: whoever installed the handler vouches for the registers that it left.
    let result = unsafe { execute(Command::Resume { frame }.to_registers()) };
    panic!("the upcall could not return: {result:?}");
}

/// Registers `handler`, masked, to run on `stack`.
///
/// # Safety
/// The handler may run between any two instructions. It must leave alone whatever the interrupted
/// code may be using, which includes the heap and the mailboxes, and must fit its stack.
pub unsafe fn install(handler: Handler, stack: &'static mut [u8]) -> Result<()> {
    HANDLER.with(|current| current.set(Some(handler)));
    let entry = VirtAddr((enter as *const ()).expose_provenance() as u64);
    let stack = VirtAddr(stack.as_mut_ptr_range().end.expose_provenance() as u64);
    // SAFETY: the fabric will write only to the stack, which the caller has given up.
    unsafe { execute(Command::SetUpcall { entry, stack }.to_registers()) }.map(drop)
}

/// Chooses which arrivals, and what time, enter the handler.
pub fn arm(sources: Sources, timer: Time) -> Result<()> {
    super::issue(Command::ArmUpcall { sources, timer }).map(drop)
}

/// Masks or unmasks the upcall, and returns whether it was masked.
pub fn set_masked(masked: bool) -> Result<bool> {
    super::issue(Command::MaskUpcall { masked }).map(|was| was != 0)
}
