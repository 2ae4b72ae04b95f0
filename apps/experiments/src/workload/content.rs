//! The bytes that workloads write, and expect to read.

use alloc::rc::Rc;
use core::ops::Range;

use skerry::fs::File;
use skerry::prelude::*;

use crate::ensure;

/// A prime, so that a block in the wrong place is noticed.
const PERIOD: usize = 1021;
/// The most that can be asked for at once.
const PIECE_BYTES: usize = 64 << 10;

/// An endless stream. Files differ by where in it they start.
#[derive(Clone)]
pub struct Content(Rc<Vec<u8>>);

impl Content {
    pub fn new() -> Self {
        let period: Vec<u8> = (0..PERIOD).map(|index| (index * index / 3 + index) as u8).collect();
        Self(period.repeat(PIECE_BYTES / PERIOD + 2).into())
    }

    pub fn at(&self, offset: usize, len: usize) -> &[u8] {
        &self.0[offset % PERIOD..][..len]
    }

    fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let end = range.end;
        range.step_by(PIECE_BYTES).map(move |start| self.at(start, PIECE_BYTES.min(end - start)))
    }

    pub fn write(&self, file: &mut File, range: Range<usize>) -> Result<()> {
        self.pieces(range).try_for_each(|piece| file.write_all(piece))
    }

    /// Fails unless the file goes on with this part of the stream.
    pub fn expect(&self, file: &mut File, range: Range<usize>) -> Result<()> {
        let mut buffer = vec![0; PIECE_BYTES.min(range.len())];
        self.pieces(range).try_for_each(|piece| {
            file.read_exact(&mut buffer[..piece.len()])?;
            ensure(buffer.starts_with(piece), "a file has the wrong bytes")
        })
    }

    /// Fails unless the file at `path` is just this part of the stream.
    pub fn expect_file(&self, path: &str, range: Range<usize>) -> Result<()> {
        let check = || {
            let mut file = File::open(path)?;
            ensure(file.metadata()?.len() == range.len() as u64, "it has the wrong length")?;
            self.expect(&mut file, range)
        };
        check().map_err(|error| error.about(path))
    }
}
