//! CEP memory, through the running server. The server's own tests cover its rules.

pub mod memory;
pub mod sharing;
mod steps;

use skerry::cep::{Cep, Fault, Handle};
use skerry::prelude::*;
pub use steps::child;

fn connect() -> Result<Cep> {
    Cep::connect("cep")
}

fn fault<T>(fault: Fault) -> Result<T> {
    Err(fault.into())
}

fn first_byte(handle: &Handle) -> Result<u8> {
    let mut byte = [0];
    handle.load(0, &mut byte).map(|()| byte[0])
}
