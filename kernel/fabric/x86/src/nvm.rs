//! The NVM controller, between the DTUs and the two files that QEMU maps into the machine.
//!
//! It has a lock of its own, held for one page at a time, so NVM traffic holds up no message.

use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use skerry_abi::boot::NvmDevices;
use skerry_abi::dtu::MAX_TRANSFER_BYTES;
use skerry_abi::log::SYSTEM_FAILURE;
use skerry_abi::{Error, PhysAddr, Result, Span, VirtAddr};
use skerry_nvm::{self as nvm, Address, Controller, Entropy, Media, Medium, PAGE_BYTES, Workspace};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use x86_64::instructions::random::RdRand;

use crate::paging::{self, AddressSpace};
use crate::physical::at;
use crate::transfer::Direction;
use crate::{clock, report};

const _: () = assert!(Address::END.0 <= skerry_abi::boot::NVM.len);

struct Nvm {
    /// `None` in a machine without NVM.
    controller: Option<Controller<Mapped, &'static mut Workspace>>,
    /// A PE's buffer may lie in two frames, and a write within one NVM page must not be split.
    staging: [u8; PAGE_BYTES],
}

static NVM: SpinMutex<Nvm> = SpinMutex::new(Nvm { controller: None, staging: [0; _] });
static WORKSPACE: SpinMutex<Workspace> = SpinMutex::new(Workspace::new());

/// Starts the controller, which recovers if it has to. Only the first vCPU runs yet.
pub fn boot(devices: NvmDevices) {
    paging::extend_direct_map(devices.image.end());
    let (workspace, started) = (SpinMutexGuard::leak(WORKSPACE.lock()), clock::now());
    let controller =
        Controller::boot(Mapped(devices), workspace, entropy()).unwrap_or_else(|error| {
            report::tell(format_args!("{error}"));
            report::power_off(SYSTEM_FAILURE)
        });
    if let Some(recovery) = controller.recovery() {
        let micros = (clock::now().0 - started.0) / 1000;
        let (millis, micros) = (micros / 1000, micros % 1000);
        report::tell(format_args!(
            "the last boot was cut short; the NVM recovered in {millis}.{micros:03} ms"
        ));
        if recovery.lost_segments > 0 {
            report::tell(format_args!(
                "part of the NVM is damaged; the launcher's `nvm verify` shows where"
            ));
        }
    }
    NVM.lock().controller = Some(controller);
}

/// Spares the next boot a recovery. Transfers fail from now on.
pub fn shut_down() {
    if let Some(controller) = &mut NVM.lock().controller {
        // Mapped files do not fail, so an error means that another vCPU came first.
        let _ = controller.shut_down();
    }
}

/// Moves some of `span`, up to the end of a page, and returns how many bytes that was.
#[inline(never)]
pub fn transfer(
    space: AddressSpace,
    direction: Direction,
    span: Span,
    buffer: VirtAddr,
) -> Result<u64> {
    let mut done = 0;
    while done < span.len.min(MAX_TRANSFER_BYTES) {
        let address = Address(span.start + done);
        let len = (span.len - done).min(PAGE_BYTES as u64 - address.0 % PAGE_BYTES as u64);
        let buffer = VirtAddr(buffer.0.wrapping_add(done));
        match within_page(space, direction, address, buffer, len as usize) {
            Ok(()) => done += len,
            Err(error) if done == 0 => return Err(error),
            // The PE meets the error when it continues.
            Err(_) => break,
        }
    }
    Ok(done)
}

/// Zeroes some of `span`, up to the end of a page, and returns how many bytes that was.
pub fn clear(span: Span) -> Result<u64> {
    let len = span.len.min(MAX_TRANSFER_BYTES - span.start % PAGE_BYTES as u64);
    let controller = &mut NVM.lock().controller;
    let cleared =
        controller.as_mut().ok_or(Error::OutOfRange)?.clear(Address(span.start), len as usize);
    cleared.map(|()| len).map_err(refusal)
}

fn within_page(
    space: AddressSpace,
    direction: Direction,
    address: Address,
    buffer: VirtAddr,
    len: usize,
) -> Result<()> {
    let Nvm { controller, staging } = &mut *NVM.lock();
    let (controller, bytes) = (controller.as_mut().ok_or(Error::OutOfRange)?, &mut staging[..len]);
    let usable = |usable| if usable { Ok(()) } else { Err(Error::BadAddress) };
    match direction {
        Direction::Read => {
            controller.read(address, bytes).map_err(refusal)?;
            usable(space.write(buffer, bytes))
        }
        Direction::Write => {
            usable(space.read(buffer, bytes))?;
            controller.write(address, bytes).map_err(refusal)
        }
    }
}

fn refusal(error: nvm::Error) -> Error {
    match error {
        nvm::Error::OutOfRange => Error::OutOfRange,
        nvm::Error::Offline => Error::ShuttingDown,
        _ => Error::Damaged,
    }
}

/// QEMU takes `rdrand`'s bytes from the host's own generator.
fn entropy() -> Entropy {
    let source = RdRand::new().expect("the NVM needs a processor with rdrand");
    let mut entropy = Entropy([0; _]);
    for word in entropy.0.as_chunks_mut().0 {
        *word = (0..100)
            .find_map(|_| source.get_u64())
            .expect("rdrand gives random numbers")
            .to_le_bytes();
    }
    entropy
}

/// The files, in the direct map. Holding this proves that they are mapped there.
struct Mapped(NvmDevices);

impl Mapped {
    fn span(&self, medium: Medium) -> Span {
        match medium {
            Medium::Image => self.0.image,
            Medium::Chip => self.0.chip,
        }
    }

    #[inline(always)]
    fn place(&self, medium: Medium, offset: u64, len: usize) -> nvm::Result<*mut u8> {
        let place = self.span(medium).narrow(Span::new(offset, len as u64));
        place.map(|place| at(PhysAddr(place.start))).map_err(|_| nvm::Error::Offline)
    }
}

impl Media for Mapped {
    fn size(&self, medium: Medium) -> u64 {
        self.span(medium).len
    }

    #[inline(always)]
    fn load(&self, medium: Medium, offset: u64, bytes: &mut [u8]) -> nvm::Result<()> {
        let place = self.place(medium, offset, bytes.len())?;
        // SAFETY: the place lies within a mapped file, and `bytes` does not. The host may change
        // the file meanwhile, which is why the controller verifies the copy.
        unsafe { place.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        // The compiler must not go back to the file for bytes that it has copied.
        compiler_fence(SeqCst);
        Ok(())
    }

    #[inline(always)]
    fn store(&mut self, medium: Medium, offset: u64, bytes: &[u8]) -> nvm::Result<()> {
        let place = self.place(medium, offset, bytes.len())?;
        // SAFETY: the place lies within a mapped file, to which nothing else in the machine refers.
        unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        // x86 keeps stores in order, and the compiler must too.
        compiler_fence(SeqCst);
        Ok(())
    }
}
