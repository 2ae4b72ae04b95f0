//! LevelDB: creating a database, opening it and 8 puts. It writes 508 bytes in all.

use skerry::fs;
use skerry::prelude::*;

use super::Workload;
use super::content::Content;
use super::trace::Call::{List, Mkdir, Open, Read, Rename, Write};
use super::trace::{Shape, Trace, fails};
use crate::ensure;

const FOLDER: &str = "db";
const CURRENT: &str = "db/CURRENT";
const RECORDS: &str = "db/000003.log";
const RECORD_BYTES: usize = 35;
const PUTS: usize = 8;
/// Their names as `CURRENT` has them, and their lengths.
const MANIFESTS: [(&str, usize); 2] = [("MANIFEST-000001\n", 41), ("MANIFEST-000002\n", 50)];

pub const LEVELDB: Workload = Workload {
    name: "leveldb",
    shape: Shape {
        calls: &[(Open, 14), (Write, 14), (Read, 4), (List, 2), (Rename, 3), (Mkdir, 2)],
        instructions: 2_065_000,
    },
    prepare: || Ok(()),
    run,
    check,
};

fn path_of(manifest: &str) -> String {
    format!("{FOLDER}/{}", manifest.trim_end())
}

fn run(trace: &mut Trace) -> Result<()> {
    let content = trace.content.clone();
    trace.mkdir(FOLDER)?;
    fails(trace.rename("db/LOG", "db/LOG.old"), Error::NotFound)?;
    let mut log = trace.create("db/LOG")?;
    fails(trace.mkdir(FOLDER), Error::AlreadyExists)?;
    let _lock = trace.create("db/LOCK")?;
    trace.open_bystander()?;
    trace.write(&mut log, content.at(0, 55))?;

    let [first @ (name, len), second] = MANIFESTS;
    install(trace, first)?;
    expect(trace, CURRENT, name.as_bytes())?;
    expect(trace, &path_of(name), content.at(0, len))?;
    list(trace, 4)?;
    let mut records = trace.create(RECORDS)?;
    install(trace, second)?;
    list(trace, 6)?;
    trace.write(&mut log, content.at(55, 50))?;

    (0..PUTS)
        .try_for_each(|put| trace.write(&mut records, content.at(put * RECORD_BYTES, RECORD_BYTES)))
}

/// Writes a manifest, and makes it the current one.
fn install(trace: &mut Trace, (name, len): (&str, usize)) -> Result<()> {
    let content = trace.content.clone();
    for (path, bytes) in [(&*path_of(name), content.at(0, len)), ("db/next", name.as_bytes())] {
        let mut file = trace.create(path)?;
        trace.write(&mut file, bytes)?;
    }
    trace.open_bystander()?;
    trace.rename("db/next", CURRENT)
}

/// Reads a file to its end.
fn expect(trace: &mut Trace, path: &str, bytes: &[u8]) -> Result<()> {
    let (mut file, mut buffer) = (trace.open(path)?, [0; 64]);
    [bytes, &[]].into_iter().try_for_each(|expected| {
        ensure(trace.read(&mut file, &mut buffer)? == expected, "a file has the wrong bytes")
    })
}

fn list(trace: &mut Trace, expected: usize) -> Result<()> {
    trace.open_bystander()?;
    ensure(trace.list(FOLDER)?.len() == expected, "the database has the wrong files")
}

fn check() -> Result<()> {
    let (content, [_, (name, len)]) = (Content::new(), MANIFESTS);
    ensure(fs::read(CURRENT)? == name.as_bytes(), "the wrong manifest is current")?;
    content.expect_file(&path_of(name), 0..len)?;
    content.expect_file(RECORDS, 0..PUTS * RECORD_BYTES)
}
