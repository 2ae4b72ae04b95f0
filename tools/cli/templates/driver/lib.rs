//! What a driver of QEMU's `edu` card offers its clients.

#![cfg_attr(guest, no_std)]

use skerry::prelude::*;

#[skerry::protocol]
pub trait {{Name}} {
    /// Has the card compute `n!`, for `n` up to 12.
    fn factorial(&mut self, n: u32) -> Result<u32>;
    /// Copies `bytes` to the start of the card's own memory.
    fn store(&mut self, bytes: &[u8]) -> Result<()>;
    /// Copies the first `len` bytes out of the card's own memory.
    fn load(&mut self, len: usize) -> Result<Vec<u8>>;
}
