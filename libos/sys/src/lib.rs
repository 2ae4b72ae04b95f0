//! The lowest layer of the library OS, and the only one that knows where a program runs.
//!
//! In the guest a DTU command is a `syscall` instruction, and this crate also supplies the entry
//! point, the heap and the panic handler. On the host a VPE is a thread, and its commands go to
//! whichever `host::Host` that thread was given. Everything above is the same in both.

#![cfg_attr(guest, no_std)]
#![allow(unsafe_code)]

mod function;
#[cfg(guest)]
pub mod guest;
#[cfg(not(guest))]
pub mod host;
mod port;

use core::ops::Range;

pub use function::Function;
#[cfg(guest)]
use guest as platform;
#[cfg(not(guest))]
use host as platform;
pub use platform::{borrow, load, read, startup, store, write};
pub use port::{Buffer, Port};
use skerry_abi::dtu::{CallSlot, Command, Mailbox, Source, Sources};
use skerry_abi::syscall::{Reply, Syscall};
use skerry_abi::{Error, Result, Selector, Time};

/// The selectors that the heap keeps for itself, two for each time that it grows.
pub const HEAP_SELECTORS: Range<u32> = 128..256;
/// The call slot of [`syscall`].
pub const SYSCALL_SLOT: CallSlot = CallSlot::new(0);

/// Makes a system call and waits for its reply, through the spare mailbox.
#[inline(always)]
pub fn syscall(call: &Syscall) -> Result<Reply> {
    let mut port = Port::open(Mailbox::Spare);
    let len = port.pack(call);
    exchange(&mut port, len)
}

fn exchange(port: &mut Port, len: usize) -> Result<Reply> {
    let reply = Sources::of(Source::call(SYSCALL_SLOT));
    let mut result = Err(Error::NotSent);
    loop {
        result = match result {
            // The usual reply is worth telling apart without decoding it.
            Ok(()) if port.inbox() == DONE => return Ok(Reply::Done),
            Ok(()) => return port.unpack()?,
            Err(Error::NotSent) => {
                port.call(Selector::SYSCALL, len, SYSCALL_SLOT, reply, Time::NEVER)
            }
            Err(Error::Interrupted) => port.wait(reply, Time::NEVER),
            Err(error) => return Err(error),
        };
    }
}

/// The encoding of `Ok(Reply::Done)`.
const DONE: [u8; 2] = [0, 0];

/// The fabric's clock.
#[inline]
pub fn now() -> Time {
    Time(platform::issue(Command::Now).unwrap_or(0))
}

/// Lets the other PEs of this vCPU run.
pub fn yield_now() {
    let _ = platform::issue(Command::Yield);
}

/// Writes up to `len` zeros through a memory endpoint, and returns how many.
#[inline]
pub fn clear(endpoint: Selector, offset: u64, len: u64) -> Result<u64> {
    platform::issue(Command::Clear { endpoint, offset, len })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn done_is_recognised_by_its_real_encoding() {
        assert_eq!(skerry_abi::packed::from_bytes::<Result<Reply>>(&DONE), Ok(Ok(Reply::Done)));
    }
}
