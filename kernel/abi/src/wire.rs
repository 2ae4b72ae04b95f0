//! The encoding of structured values: postcard, with nothing left over.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Writes `value` at the start of `buffer` and returns its length.
#[inline]
pub fn encode<T: Serialize + ?Sized>(value: &T, buffer: &mut [u8]) -> Result<usize> {
    postcard::to_slice(value, buffer).map(|used| used.len()).map_err(|_| Error::MessageTooLong)
}

/// Reads a value that fills `bytes` exactly.
#[inline]
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(Error::Malformed),
    }
}

/// Reads a value from the start of `bytes`, which are padded.
pub fn decode_start<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Error::Malformed)
}
