//! SQLite: creating a table, 8 inserts and a select. Each change has a rollback journal.

use skerry::fs::{self, File};
use skerry::prelude::*;

use super::Workload;
use super::content::Content;
use super::trace::Call::{Open, Read, Seek, Stat, Unlink, Write};
use super::trace::{Shape, Trace, fails};
use crate::ensure;

const DATABASE: &str = "db";
const JOURNAL: &str = "db-journal";
const JOURNAL_HEADER_BYTES: usize = 512;
const PAGE_BYTES: usize = 4096;
const PAGES: usize = 3;
/// After each, the database is the part of the stream that starts at its number.
const TRANSACTIONS: usize = 9;

pub const SQLITE: Workload = Workload {
    name: "sqlite",
    shape: Shape {
        calls: &[(Open, 20), (Stat, 101), (Seek, 137), (Write, 117), (Read, 21), (Unlink, 9)],
        instructions: 4_428_000,
    },
    prepare: || Ok(()),
    run,
    check,
};

fn run(trace: &mut Trace) -> Result<()> {
    trace.open_bystander()?;
    let mut database = trace.create(DATABASE)?;
    trace.read(&mut database, &mut [0; 100])?;
    for number in 1..=TRANSACTIONS {
        commit(trace, &mut database, number)?;
    }
    fails(trace.stat(JOURNAL), Error::NotFound)?;
    trace.stat_open(&database)?;
    expect::<16>(trace, &mut database, TRANSACTIONS, 24)?;
    expect::<PAGE_BYTES>(trace, &mut database, TRANSACTIONS, PAGE_BYTES)
}

fn commit(trace: &mut Trace, database: &mut File, number: usize) -> Result<()> {
    let content = trace.content.clone();
    let page = |number: usize, index| content.at(number + index * PAGE_BYTES, PAGE_BYTES);

    // Has another connection crashed, or changed the database?
    for path in [JOURNAL, "db-wal", JOURNAL] {
        fails(trace.stat(path), Error::NotFound)?;
    }
    for _ in 0..3 {
        trace.stat_open(database)?;
        trace.stat(DATABASE)?;
    }
    expect::<16>(trace, database, number - 1, 24)?;

    let mut journal = trace.create(JOURNAL)?;
    trace.stat_open(&journal)?;
    let mut end = write_at(trace, &mut journal, 0, &[0; JOURNAL_HEADER_BYTES])?;
    for index in 0..PAGES {
        let old = if number == 1 { b"new page" } else { page(number - 1, index) };
        for bytes in [&(index as u32).to_be_bytes(), old, &old[..4]] {
            end = write_at(trace, &mut journal, end, bytes)?;
        }
    }
    trace.seek(&mut journal, end)?;
    ensure(trace.read(&mut journal, &mut [0; 8])?.is_empty(), "the journal goes on")?;
    ensure(trace.stat_open(&journal)?.len() == end as u64, "the journal has the wrong length")?;
    trace.open_bystander()?;

    for index in 0..PAGES {
        write_at(trace, database, index * PAGE_BYTES, page(number, index))?;
    }
    drop(journal);
    trace.unlink(JOURNAL)
}

/// Returns where the bytes end.
fn write_at(trace: &mut Trace, file: &mut File, offset: usize, bytes: &[u8]) -> Result<usize> {
    trace.seek(file, offset)?;
    trace.write(file, bytes).map(|()| offset + bytes.len())
}

/// Reads a part of the database, which so many transactions have changed.
fn expect<const LEN: usize>(
    trace: &mut Trace,
    database: &mut File,
    committed: usize,
    offset: usize,
) -> Result<()> {
    let mut buffer = [0; LEN];
    trace.seek(database, offset)?;
    let found = trace.read(database, &mut buffer)?;
    let expected = trace.content.at(committed + offset, if committed == 0 { 0 } else { LEN });
    ensure(found == expected, "the database has the wrong bytes")
}

fn check() -> Result<()> {
    ensure(!fs::exists(JOURNAL)?, "a journal is left")?;
    Content::new().expect_file(DATABASE, TRANSACTIONS..TRANSACTIONS + PAGES * PAGE_BYTES)
}
