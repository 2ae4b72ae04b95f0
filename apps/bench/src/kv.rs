//! The KV service's native path, with a value of 64 bytes.

use skerry::kv::Store;
use skerry::prelude::*;
use skerry::time::Duration;

use crate::measure;

const KEY: &str = "bench";
const VALUE: [u8; 64] = [1; 64];

/// Times `operation` while the key exists.
fn with_key<T>(batch: u32, mut operation: impl FnMut(&mut Store) -> Result<T>) -> Result<Duration> {
    let mut store = Store::connect("kv")?;
    store.set(KEY, VALUE)?;
    let time = measure(batch, || Ok(()), |()| operation(&mut store));
    store.remove(KEY).and(time)
}

pub fn cached() -> Result<Duration> {
    with_key(200, |store| store.get(KEY))
}

/// The service answers with the value, from its DRAM.
pub fn request() -> Result<Duration> {
    with_key(200, |store| store.fetch(KEY))
}

/// The service answers with a handle, as each key has changed since it was read.
pub fn miss() -> Result<Duration> {
    let mut store = Store::connect("kv")?;
    let (writer, mut count) = (Store::connect("kv")?, 0..);
    let fresh_key = || {
        let key = format!("{KEY}:{}", count.next().unwrap_or(0) % 20);
        writer.set(&key, VALUE).map(|()| key)
    };
    let time = measure(20, fresh_key, |key| store.get(key));
    (0..20).try_for_each(|index| writer.remove(format!("{KEY}:{index}")).map(drop)).and(time)
}

pub fn set() -> Result<Duration> {
    with_key(50, |store| store.set(KEY, VALUE))
}

pub fn leased_write() -> Result<Duration> {
    let mut held = None;
    with_key(50, |store| match &mut held {
        Some(lease) => skerry::kv::Lease::write(lease, VALUE),
        None => store.lease(KEY, VALUE.len()).map(|lease| held = lease),
    })
}
