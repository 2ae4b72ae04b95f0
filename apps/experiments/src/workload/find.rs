//! find: looking at each of 80 entries of a directory.

use skerry::fs;
use skerry::prelude::*;

use super::trace::Call::{List, Stat};
use super::trace::{Shape, Trace};
use super::{Workload, provide, shared};
use crate::ensure;

const TREE: &str = "tree";
const ENTRIES: usize = 80;

pub const FIND: Workload = Workload {
    name: "find",
    shape: Shape { calls: &[(Stat, 81), (List, 2)], instructions: 1_426_000 },
    prepare: || provide(TREE, make_tree),
    run,
    // It leaves nothing behind, and has checked what it found.
    check: || Ok(()),
};

/// The last entry is an empty directory.
fn make_tree(path: &str) -> Result<()> {
    fs::create_dir_all(&format!("{path}/{ENTRIES}"))?;
    (1..ENTRIES).try_for_each(|name| fs::write(&format!("{path}/{name}"), ""))
}

fn run(trace: &mut Trace) -> Result<()> {
    ensure(visit(trace, &shared(TREE))? == 1 + ENTRIES, "it found the wrong number of entries")
}

/// Counts what is at and below `path`.
fn visit(trace: &mut Trace, path: &str) -> Result<usize> {
    let mut found = 1;
    if trace.stat(path)?.is_dir() {
        for entry in trace.list(path)? {
            found += visit(trace, &entry.path())?;
        }
    }
    Ok(found)
}
