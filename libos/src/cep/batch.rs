//! Changes that commit together.

use alloc::vec::Vec;
use core::mem::take;

use super::protocol::{Action, BUFFER_BYTES, INLINE_BYTES, Step};
use super::{Cep, Fault, Handle};
use crate::{Error, Result};

/// Stores that take effect in order, and all or none, even across a crash. It holds up to 1,024
/// steps, and 64 KiB including about 16 bytes for each step.
///
/// ```no_run
/// # use skerry::cep::{Cep, Handle};
/// # fn push(cep: &Cep, list: &Handle, node: &Handle, count: u64) -> skerry::Result<()> {
/// cep.batch()
///     .expect(list, 16, &count.to_le_bytes())
///     .store_cap(list, 0, node)
///     .store(list, 16, &(count + 1).to_le_bytes())
///     .commit()
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a batch does nothing until it is committed"]
pub struct Batch<'a> {
    cep: &'a Cep,
    encoded: Vec<u8>,
    /// What is wrong with the first step that could not be added.
    error: Option<Error>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(cep: &'a Cep) -> Self {
        Self { cep, encoded: Vec::new(), error: None }
    }

    /// Makes the batch fail with [`Fault::Unexpected`] unless the memory holds `bytes` before it.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep, handle: Handle) -> Result<()> {
    /// cep.batch().expect(&handle, 0, b"old").store(&handle, 0, b"new").commit()?;
    /// # Ok(()) }
    /// ```
    pub fn expect(&mut self, handle: &Handle, offset: u64, bytes: &[u8]) -> &mut Self {
        self.add(handle, offset, fitting(bytes).map(Action::Expect))
    }

    /// Adds a [`Handle::store`].
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep, handle: Handle, other: Handle) -> Result<()> {
    /// cep.batch().store(&handle, 0, b"both").store(&other, 0, b"or neither").commit()?;
    /// # Ok(()) }
    /// ```
    pub fn store(&mut self, handle: &Handle, offset: u64, bytes: &[u8]) -> &mut Self {
        self.add(handle, offset, fitting(bytes).map(Action::Store))
    }

    /// Adds a [`Handle::store_cap`].
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep, handle: Handle, other: Handle) -> Result<()> {
    /// cep.batch().store_cap(&handle, 0, &other).store(&handle, 16, b"linked").commit()?;
    /// # Ok(()) }
    /// ```
    pub fn store_cap(&mut self, handle: &Handle, offset: u64, stored: &Handle) -> &mut Self {
        self.add(handle, offset, self.cep.own(stored).map(Action::StoreCap))
    }

    fn add(&mut self, handle: &Handle, offset: u64, action: Result<Action>) -> &mut Self {
        if self.error.is_none() {
            self.error = action.and_then(|action| self.encode(handle, offset, action)).err();
        }
        self
    }

    fn encode(&mut self, handle: &Handle, offset: u64, action: Action) -> Result<()> {
        let step = Step { handle: self.cep.own(handle)?, offset, action };
        self.encoded.extend(postcard::to_allocvec(&step).map_err(|_| Error::InvalidInput)?);
        fitting(&self.encoded).map(drop)
    }

    /// Durably applies the steps, whose handles must still be there, and leaves the batch empty.
    ///
    /// ```no_run
    /// # use skerry::{cep::*, prelude::*};
    /// # fn example(cep: Cep, handle: Handle) -> Result<()> {
    /// let mut batch = cep.batch();
    /// batch.store(&handle, 0, b"durable");
    /// batch.commit()?;
    /// # Ok(()) }
    /// ```
    pub fn commit(&mut self) -> Result<()> {
        let encoded = take(&mut self.encoded);
        self.error.take().map_or(Ok(()), Err)?;
        if encoded.len() <= INLINE_BYTES {
            return self.cep.server().commit(&encoded);
        }
        let (memory, id) = self.cep.buffer()?;
        memory.write(0, &encoded)?;
        self.cep.server().commit_buffer(encoded.len() as u32, *id)
    }
}

fn fitting(bytes: &[u8]) -> Result<&[u8]> {
    if bytes.len() <= BUFFER_BYTES { Ok(bytes) } else { Err(Fault::BatchTooLarge.into()) }
}
