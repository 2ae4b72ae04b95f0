//! Benchmarks, through the library OS as any program uses it.
//!
//! `bench [NAME...]` prints each name and its nanoseconds per operation by the guest's clock.

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

mod capabilities;
mod cep;
mod files;
mod ipc;
mod kv;
mod objects;
mod peer;
mod processes;

use skerry::env;
use skerry::prelude::*;
use skerry::time::{Duration, Instant};

use crate::peer::Place::{Local, Spanning};

type Benchmark = (&'static str, fn() -> Result<Duration>);

const BENCHMARKS: &[Benchmark] = &[
    ("ipc_empty", || ipc::plain::<0>()),
    ("ipc_64", || ipc::plain::<64>()),
    ("ipc_typed", ipc::typed),
    ("exchange_local", || capabilities::exchange(Local)),
    ("exchange_spanning", || capabilities::exchange(Spanning)),
    ("revoke_local", || capabilities::revoke(Local, 1)),
    ("revoke_spanning", || capabilities::revoke(Spanning, 1)),
    ("revoke_100", || capabilities::revoke(Local, 100)),
    ("cep_load_64", cep::load),
    ("cep_load_64_cold", cep::load_cold),
    ("cep_window_64", cep::window),
    ("cep_store_64", cep::store),
    ("cep_load_1m", cep::load_large),
    ("cep_store_1m", cep::store_large),
    ("cep_load_cap", cep::load_cap),
    ("cep_store_cap", cep::store_cap),
    ("cep_derive", cep::derive),
    ("cep_revoke", || cep::revoke(false)),
    ("cep_revoke_window", || cep::revoke(true)),
    ("cep_invoke", objects::invoke),
    ("cep_reset", objects::reset),
    ("spawn", processes::spawn),
    ("fs_stat", files::stat),
    ("fs_open_close", files::open_close),
    ("fs_create_4k", || files::create_write_unlink(files::IN_DRAM)),
    ("fs_read_4m", || files::read(files::IN_DRAM)),
    ("fs_write_4m", || files::write(files::IN_DRAM)),
    ("data_create_4k", || files::create_write_unlink(files::IN_NVM)),
    ("data_read_4m", || files::read(files::IN_NVM)),
    ("data_write_4m", || files::write(files::IN_NVM)),
    ("kv_get_cached", kv::cached),
    ("kv_get_request", kv::request),
    ("kv_get_miss", kv::miss),
    ("kv_set_request", kv::set),
    ("kv_set_leased", kv::leased_write),
];

/// The one row that is no time.
const IDLE_PE_BYTES: &str = "idle_pe_bytes";

/// How many batches are timed. The median counts, so the first, which warms up, does not.
const BATCHES: usize = 21;

/// The time of one call of `operation`. Only `prepare`, which makes its input, and dropping its
/// output are left out.
fn measure<I, O>(
    batch: u32,
    mut prepare: impl FnMut() -> Result<I>,
    mut operation: impl FnMut(&I) -> Result<O>,
) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..BATCHES {
        let inputs: Vec<I> = (0..batch).map(|_| prepare()).collect::<Result<_>>()?;
        let mut outputs = Vec::with_capacity(inputs.len());
        let start = Instant::now();
        for input in &inputs {
            outputs.push(operation(input)?);
        }
        times.push(start.elapsed() / batch);
    }
    times.sort_unstable();
    Ok(times[BATCHES / 2])
}

#[skerry::main]
fn main() -> Result<()> {
    let mut names: Vec<String> = env::args().skip(1).collect();
    if names == [peer::FLAG] {
        return peer::run();
    }
    if skerry::cep::compartment::is_inside() {
        return objects::serve();
    }
    if names.is_empty() {
        names.extend(BENCHMARKS.iter().map(|(name, _)| name.to_string()));
    }
    for name in names {
        if name == IDLE_PE_BYTES {
            println!("{name} {}", processes::idle_bytes()?);
            continue;
        }
        let known = || BENCHMARKS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let found = BENCHMARKS.iter().find(|(other, _)| *other == name);
        let (_, benchmark) = found.ok_or_else(|| {
            Error::other(format_args!("no benchmark `{name}`; there are {}", known()))
        })?;
        println!("{name} {}", benchmark().map_err(|error| error.about(&name))?.as_nanos());
    }
    Ok(())
}
