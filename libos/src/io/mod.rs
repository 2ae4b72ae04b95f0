//! Reading and writing: the traits, the standard streams, pipes and the log.

mod bells;
mod print;
mod stdio;
mod stream;

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

pub use bells::Bells;
#[doc(hidden)]
pub use print::print_to;
/// Bytes in a result. A `Vec<u8>` works too, but is encoded one byte at a time.
pub use serde_bytes::ByteBuf as Bytes;
#[doc(hidden)]
pub use stdio::Wiring;
pub use stdio::{Stdio, pipe, redirect, stderr, stdin, stdout};
pub use stream::*;

use crate::{Error, Result};

/// How much [`copy`] and [`Read::read_to_end`] move at a time.
const CHUNK_BYTES: usize = 64 << 10;

pub trait Read {
    /// Fills the start of `buffer`, and returns how much. That is 0 only at the end.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize>;

    fn read_exact(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            match self.read(buffer)? {
                0 => return Err(Error::UnexpectedEof),
                count => buffer = &mut buffer[count..],
            }
        }
        Ok(())
    }

    /// Appends all that is left to `bytes`, and returns how much that was.
    fn read_to_end(&mut self, bytes: &mut Vec<u8>) -> Result<usize> {
        copy(self, bytes).map(|count| count as usize)
    }

    fn read_to_string(&mut self, text: &mut String) -> Result<usize> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        text.push_str(str::from_utf8(&bytes).map_err(|_| Error::other("the text is not UTF-8"))?);
        Ok(bytes.len())
    }
}

pub trait Write {
    /// Writes the start of `bytes`, and returns how much.
    fn write(&mut self, bytes: &[u8]) -> Result<usize>;

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn write_all(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            match self.write(bytes)? {
                0 => return Err(Error::BrokenPipe),
                count => bytes = bytes.get(count..).ok_or(Error::InvalidData)?,
            }
        }
        Ok(())
    }

    /// Makes `write!` work. The text is written in one piece.
    fn write_fmt(&mut self, text: fmt::Arguments) -> Result<()> {
        self.write_all(alloc::fmt::format(text).as_bytes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum SeekFrom {
    Start(u64),
    End(i64),
    Current(i64),
}

pub trait Seek {
    /// Moves the position, and returns it.
    fn seek(&mut self, to: SeekFrom) -> Result<u64>;
}

impl Read for &[u8] {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let (first, rest) = self.split_at(buffer.len().min(self.len()));
        buffer[..first.len()].copy_from_slice(first);
        *self = rest;
        Ok(first.len())
    }
}

impl Write for Vec<u8> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.try_reserve(bytes.len()).map_err(|_| crate::abi::Error::OutOfMemory)?;
        self.extend_from_slice(bytes);
        Ok(bytes.len())
    }
}

/// Copies all that is left of `from`, and returns how much that was.
pub fn copy(from: &mut (impl Read + ?Sized), to: &mut (impl Write + ?Sized)) -> Result<u64> {
    let (mut chunk, mut total) = (alloc::vec![0; CHUNK_BYTES], 0);
    loop {
        match from.read(&mut chunk)? {
            0 => return Ok(total),
            count => {
                to.write_all(&chunk[..count])?;
                total += count as u64;
            }
        }
    }
}
