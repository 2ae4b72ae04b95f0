//! The host version: each VPE is a thread, and a [`Host`] plays its DTU.

use std::cell::{RefCell, UnsafeCell};
use std::mem::ManuallyDrop;

use skerry_abi::dtu::{Command, HEADER_BYTES, Header, MAX_MESSAGE_BYTES};
use skerry_abi::{Error, Result, Selector, VirtAddr, layout};

/// All of a PE's mailboxes, laid out as in the guest.
#[repr(C, align(4096))]
struct Mailboxes([u8; layout::MAILBOXES.len as usize]);

/// What stands in for the fabric, for one VPE. A command that blocks parks the thread.
pub trait Host {
    /// Carries out any command but a read or a write. `outbox` is its payload, and `inbox` takes
    /// what arrives.
    fn execute(
        &mut self,
        command: Command,
        outbox: &[u8],
        inbox: &mut dyn FnMut(Header, &[u8]),
    ) -> Result<u64>;
    fn read(&mut self, endpoint: Selector, offset: u64, buffer: &mut [u8]) -> Result<usize>;
    fn write(&mut self, endpoint: Selector, offset: u64, bytes: &[u8]) -> Result<usize>;
    /// Reads mapped memory.
    fn load(&mut self, address: VirtAddr, buffer: &mut [u8]);
    /// Writes mapped memory.
    fn store(&mut self, address: VirtAddr, bytes: &[u8]);
    fn startup(&self) -> &'static [u8];
}

thread_local! {
    static HOST: RefCell<Option<Box<dyn Host>>> = const { RefCell::new(None) };
    static MAILBOXES: Box<UnsafeCell<Mailboxes>> = Box::new(UnsafeCell::new(Mailboxes([0; _])));
}

/// Makes this thread a VPE.
pub fn attach(host: impl Host + 'static) {
    HOST.set(Some(Box::new(host)));
}

fn with_host<T>(action: impl FnOnce(&mut dyn Host) -> Result<T>) -> Result<T> {
    HOST.with_borrow_mut(|host| action(host.as_deref_mut().ok_or(Error::Inactive)?))
}

pub(crate) fn mailboxes() -> *mut u8 {
    MAILBOXES.with(|mailboxes| mailboxes.get().cast())
}

pub(crate) const BLOCK_BYTES: usize = 1;

/// # Safety
/// The two do not overlap, and each has room for `len` bytes.
pub(crate) unsafe fn copy_blocks(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for it.
    unsafe { to.copy_from_nonoverlapping(from, len) }
}

pub(crate) fn issue(command: Command) -> Result<u64> {
    let Some(payload) = command.payload() else {
        return with_host(|host| host.execute(command, &[], &mut |_, _| {}));
    };
    let place = |offset: u64| mailboxes().wrapping_add(offset as usize);
    let (outbox, inbox) =
        (place(payload.mailbox.outbox_offset()), place(payload.mailbox.inbox_offset()));
    let len = usize::from(payload.len).min(MAX_MESSAGE_BYTES);
    // SAFETY: the command comes from the mailbox's port, which lends out nothing meanwhile.
    let outbox = unsafe { std::slice::from_raw_parts(outbox.add(HEADER_BYTES), len) };
    let mut deliver = |header: Header, bytes: &[u8]| {
        assert!(bytes.len() == header.len.into() && bytes.len() <= MAX_MESSAGE_BYTES);
        // SAFETY: as above, and the header and the bytes fit the inbox's page.
        unsafe {
            inbox.cast::<Header>().write(header);
            inbox.add(HEADER_BYTES).copy_from(bytes.as_ptr(), bytes.len());
        }
    };
    with_host(|host| host.execute(command, outbox, &mut deliver))
}

pub fn read(endpoint: Selector, offset: u64, buffer: &mut [u8]) -> Result<usize> {
    with_host(|host| host.read(endpoint, offset, buffer))
}

pub fn write(endpoint: Selector, offset: u64, bytes: &[u8]) -> Result<usize> {
    with_host(|host| host.write(endpoint, offset, bytes))
}

pub fn load(address: VirtAddr, buffer: &mut [u8]) -> Result<()> {
    with_host(|host| {
        host.load(address, buffer);
        Ok(())
    })
}

pub fn store(address: VirtAddr, bytes: &[u8]) -> Result<()> {
    with_host(|host| {
        host.store(address, bytes);
        Ok(())
    })
}

pub fn borrow<T>(address: VirtAddr, len: usize, action: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
    let mut bytes = vec![0; len];
    load(address, &mut bytes)?;
    let outcome = action(&mut bytes);
    store(address, &bytes).map(|()| outcome)
}

pub fn startup() -> &'static [u8] {
    with_host(|host| Ok(host.startup())).unwrap_or_default()
}

/// A value that each VPE has its own of. As in the guest, it is never dropped.
pub struct VpeLocal<T: 'static>(pub &'static std::thread::LocalKey<ManuallyDrop<T>>);

impl<T> VpeLocal<T> {
    pub fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        self.0.with(|value| action(value))
    }
}

/// Declares a static that each VPE has its own of.
#[macro_export]
macro_rules! vpe_local {
    (static $name:ident: $type:ty = $value:expr;) => {
        static $name: $crate::host::VpeLocal<$type> = {
            ::std::thread_local! {
                static KEY: ::core::mem::ManuallyDrop<$type> = const { ::core::mem::ManuallyDrop::new($value) };
            }
            $crate::host::VpeLocal(&KEY)
        };
    };
}

/// Only a trace of the guest needs the names of methods.
#[macro_export]
macro_rules! name_methods {
    ($lines:literal) => {};
}

/// In a guest, `$start` is the program's entry point. Here it is checked, and no code is made of it.
#[macro_export]
macro_rules! entry {
    ($start:expr) => {
        fn main() {
            const _: fn() -> ! = $start;
            ::std::eprintln!(
                "This program runs inside Skerry. Boot it with `skerry run` or `cargo xtask run`."
            );
            ::std::process::exit(2)
        }
    };
}
