//! Benchmarks, through the library OS as any program uses it.
//!
//! `bench [NAME...]` prints each name and its figure: nanoseconds per operation by the guest's
//! clock, or bytes.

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
mod timing;

use skerry::env;
use skerry::prelude::*;
use skerry::time::Duration;

use crate::peer::Place::{Local, Spanning};
use crate::timing::measure;

/// What a benchmark finds: a time, or a number of bytes.
trait Figure {
    fn number(self) -> u64;
}

impl Figure for Duration {
    fn number(self) -> u64 {
        self.as_nanos() as u64
    }
}

impl Figure for u64 {
    fn number(self) -> u64 {
        self
    }
}

macro_rules! rows {
    ($($name:ident => $figure:expr,)*) => {
        &[$((stringify!($name), || $figure.map(Figure::number))),*]
    };
}

type Benchmark = (&'static str, fn() -> Result<u64>);

const BENCHMARKS: &[Benchmark] = include!("rows.rs");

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
        let known = || BENCHMARKS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let found = BENCHMARKS.iter().find(|(other, _)| *other == name);
        let (_, benchmark) = found.ok_or_else(|| {
            Error::other(format_args!("no benchmark `{name}`; there are {}", known()))
        })?;
        println!("{name} {}", benchmark().map_err(|error| error.about(&name))?);
    }
    Ok(())
}
