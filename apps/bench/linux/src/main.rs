//! `bench NAME` for Linux, which `cargo xtask bench --vs-linux` runs beside the guest's.
//!
//! The library OS reads like `std`, so the timing and the file benchmarks are the guest's own
//! source, with this crate standing in for `skerry`.

extern crate self as skerry;

#[path = "../../src/files.rs"]
#[expect(dead_code, reason = "Linux has no NVM")]
mod files;
mod peer;
mod spawn;
#[path = "../../src/timing.rs"]
mod timing;

mod prelude {
    pub use std::io::{Error, Read, Result, Write};
}

use std::{env, fs, time};

use self::prelude::*;
use self::timing::measure;

macro_rules! rows {
    ($($name:ident => $time:expr,)*) => {
        |name: &str| match name {
            $(stringify!($name) => $time,)*
            _ => Err(Error::other(format!("no benchmark `{name}`"))),
        }
    };
}

fn main() -> Result<()> {
    let benchmark = include!("rows.rs");
    let arguments = Vec::from_iter(env::args().skip(1));
    match &arguments[..] {
        [flag, service] if flag == peer::FLAG => peer::serve(service),
        names => names.iter().try_for_each(|name| {
            benchmark(name).map(|time| println!("{name} {}", time.as_nanos()))
        }),
    }
}
