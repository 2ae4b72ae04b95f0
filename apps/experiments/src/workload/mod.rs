//! Programs with the calls, the data and the computation of the traces that SemperOS replayed.
//!
//! Each works in its current folder. What it only reads lies in the folder above, where the
//! instances on one file service share it.

mod archive;
mod content;
mod find;
mod leveldb;
mod postmark;
mod sqlite;
mod trace;
pub mod web;

use skerry::prelude::*;
use skerry::{env, fs};

use self::trace::{Shape, Trace};
use crate::run::instance::{self, Job};

pub const ROLE: &str = "workload";

pub struct Workload {
    name: &'static str,
    shape: Shape,
    /// Makes its input.
    pub prepare: fn() -> Result<()>,
    run: fn(&mut Trace) -> Result<()>,
    /// Fails unless its output is right.
    pub check: fn() -> Result<()>,
}

const WORKLOADS: [&Workload; 6] = [
    &archive::TAR,
    &archive::UNTAR,
    &find::FIND,
    &sqlite::SQLITE,
    &leveldb::LEVELDB,
    &postmark::POSTMARK,
];

pub fn named(name: &str) -> Result<&'static Workload> {
    WORKLOADS.into_iter().find(|workload| workload.name == name).ok_or_else(|| {
        let known = WORKLOADS.map(|workload| workload.name).join(", ");
        Error::other(format_args!("no workload `{name}`; there are {known} and {}", web::NAME))
    })
}

/// Prepares, and waits to be released.
pub fn serve(name: &str) -> Result<()> {
    if name == web::NAME {
        return instance::serve(web::Load::new()?);
    }
    let workload = named(name)?;
    (workload.prepare)()?;
    instance::serve(Replay { workload, trace: Trace::new(&workload.shape)? })
}

struct Replay {
    workload: &'static Workload,
    trace: Trace,
}

impl Job for Replay {
    fn run(&mut self) -> Result<()> {
        (self.workload.run)(&mut self.trace)
    }

    fn check(&mut self) -> Result<()> {
        self.trace.check(1)?;
        (self.workload.check)()
    }
}

/// The path of an input that instances share.
fn shared(name: &str) -> String {
    let folder = env::current_dir();
    format!("{}/{name}", folder.rsplit_once('/').map_or("", |(parent, _)| parent))
}

/// Has `make` make a shared input, unless another instance has.
fn provide(name: &str, make: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let path = shared(name);
    if fs::exists(&path)? { Ok(()) } else { make(&path) }
}
