//! Files: the common operations in DRAM, and sequential transfers in DRAM and in NVM. The peer on
//! Linux has this file too.

use skerry::fs::{self, File};
use skerry::prelude::*;
use skerry::time::Duration;

use crate::measure;

pub const IN_DRAM: &str = "/tmp/bench";
pub const IN_NVM: &str = "/data/bench";

const FILE_BYTES: usize = 4 << 20;
const CALL_BYTES: usize = 8 << 10;

/// Times `operation` while there is a file of `len` bytes at `path`.
fn with_file(
    path: &str,
    len: usize,
    batch: u32,
    mut operation: impl FnMut() -> Result<()>,
) -> Result<Duration> {
    fs::write(path, vec![1; len])?;
    let time = measure(batch, || Ok(()), |()| operation());
    fs::remove_file(path).and(time)
}

pub fn stat() -> Result<Duration> {
    with_file(IN_DRAM, 1, 100, || fs::metadata(IN_DRAM).map(drop))
}

pub fn open_close() -> Result<Duration> {
    with_file(IN_DRAM, 1, 100, || File::open(IN_DRAM).map(drop))
}

pub fn create_write_unlink(path: &str) -> Result<Duration> {
    let page = vec![1; 4096];
    measure(
        100,
        || Ok(()),
        |()| {
            File::create(path)?.write_all(&page)?;
            fs::remove_file(path)
        },
    )
}

pub fn read(path: &str) -> Result<Duration> {
    let mut buffer = vec![0; CALL_BYTES];
    with_file(path, FILE_BYTES, 1, || {
        let mut file = File::open(path)?;
        while file.read(&mut buffer)? > 0 {}
        Ok(())
    })
}

/// The file is new each time, and its blocks are those that the last one had.
pub fn write(path: &str) -> Result<Duration> {
    let buffer = vec![1; CALL_BYTES];
    fs::write(path, "")?;
    let time = measure(
        1,
        || fs::remove_file(path),
        |()| {
            let mut file = File::create(path)?;
            (0..FILE_BYTES / CALL_BYTES).try_for_each(|_| file.write_all(&buffer))
        },
    );
    fs::remove_file(path).and(time)
}
