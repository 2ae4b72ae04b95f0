//! CEP memory, through handles and through a window.

use core::hint::black_box;

use skerry::cep::{Cep, Handle, Permissions};
use skerry::prelude::*;
use skerry::time::Duration;

use crate::measure;

const BATCH: u32 = 256;
/// Short accesses go round this much memory.
const SMALL_BYTES: u64 = 16 << 10;
const LARGE_BYTES: usize = 1 << 20;

fn filled(len: u64) -> Result<Handle> {
    let memory = Cep::connect("cep")?.allocate(len)?;
    memory.store(0, &vec![7; len as usize]).map(|()| memory)
}

/// The offsets of the lines of `len` bytes, round and round.
fn lines(len: u64) -> impl FnMut() -> Result<u64> {
    let mut offset = 0;
    move || {
        offset = (offset + 64) % len;
        Ok(offset)
    }
}

fn time_reads(len: u64, read: impl Fn(u64, &mut [u8]) -> Result<()>) -> Result<Duration> {
    let mut line = [0; 64];
    let time = measure(BATCH, lines(len), |&offset| read(offset, black_box(&mut line)))?;
    assert_eq!(line, [7; 64]);
    Ok(time)
}

/// Lines that have been loaded before.
pub fn load() -> Result<Duration> {
    let memory = filled(SMALL_BYTES)?;
    time_reads(SMALL_BYTES, |offset, line| memory.load(offset, line))
}

/// Each line is loaded only once.
pub fn load_cold() -> Result<Duration> {
    let memory = filled(LARGE_BYTES as u64)?;
    time_reads(LARGE_BYTES as u64, |offset, line| memory.load(offset, line))
}

pub fn window() -> Result<Duration> {
    let memory = filled(SMALL_BYTES)?;
    let window = memory.window()?;
    time_reads(SMALL_BYTES, |offset, line| window.read(offset, line))
}

pub fn store() -> Result<Duration> {
    let memory = filled(SMALL_BYTES)?;
    measure(BATCH, lines(SMALL_BYTES), |&offset| memory.store(offset, black_box(&[8; 64])))
}

pub fn load_large() -> Result<Duration> {
    let (memory, mut bytes) = (filled(LARGE_BYTES as u64)?, vec![0; LARGE_BYTES]);
    measure(1, || Ok(()), |()| memory.load(0, &mut bytes))
}

pub fn store_large() -> Result<Duration> {
    let (memory, bytes) = (filled(LARGE_BYTES as u64)?, vec![8; LARGE_BYTES]);
    measure(1, || Ok(()), |()| memory.store(0, &bytes))
}

/// Each replaces another.
pub fn store_cap() -> Result<Duration> {
    let memory = filled(SMALL_BYTES)?;
    measure(BATCH, lines(SMALL_BYTES), |&offset| memory.store_cap(offset, &memory))
}

pub fn load_cap() -> Result<Duration> {
    let memory = filled(SMALL_BYTES)?;
    memory.store_cap(0, &memory)?;
    measure(BATCH, || Ok(()), |()| memory.load_cap(0))
}

pub fn derive() -> Result<Duration> {
    let memory = filled(SMALL_BYTES)?;
    measure(BATCH, lines(SMALL_BYTES), |&at| memory.derive(at..at + 64, Permissions::LOAD))
}

/// A handle whose child another client holds, with a window if `has_window`.
pub fn revoke(has_window: bool) -> Result<Duration> {
    let (memory, other) = (filled(SMALL_BYTES)?, Cep::connect("cep")?);
    other.accept(memory.cep().identity()?, BATCH)?;
    let receiver = other.identity()?;
    let lend = || {
        let (kept, given) = memory.grant(0..64, Permissions::LOAD, receiver)?;
        let given = other.adopt(given);
        Ok((has_window.then(|| given.window()).transpose()?, given, kept))
    };
    measure(BATCH / 8, lend, |(.., kept)| kept.revoke())
}
