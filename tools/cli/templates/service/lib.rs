#![cfg_attr(guest, no_std)]

use skerry::prelude::*;

#[skerry::protocol]
pub trait {{Name}} {
    /// Greets `name`, and counts the calls of this session.
    fn greet(&mut self, name: &str) -> Result<String>;
}
