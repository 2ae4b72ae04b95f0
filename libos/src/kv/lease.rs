//! Writing a string without the KV service.

use alloc::vec;
use alloc::vec::Vec;

use super::extent::Header;
use super::protocol::Loan;
use crate::cap::Session;
use crate::cep::Handle;
use crate::{Error, Result};

/// The sole use of one key's string, from [`Store::lease`](super::Store::lease).
///
/// It ends before anybody else reads or changes the key, and at the key's deadline. Its methods
/// then fail with [`Error::REVOKED`], and change nothing. So when a write succeeds, nothing has
/// come between it and the lease's earlier reads.
///
/// ```no_run
/// use skerry::prelude::*;
///
/// # fn shout(store: &mut skerry::kv::Store) -> Result<()> {
/// while let Some(mut lease) = store.lease("greeting", 64)? {
///     match lease.read().and_then(|text| lease.write(text.to_ascii_uppercase())) {
///         Err(error) if error == Error::REVOKED => continue,
///         result => return result,
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Lease {
    pub(super) handle: Handle,
    pub(super) loan: Loan,
    pub(super) capacity: u32,
    pub(super) header: Header,
    /// The service ends a session's loans with it.
    pub(super) _session: Session,
}

impl Lease {
    /// The key's value.
    ///
    /// ```no_run
    /// # use skerry::{kv, prelude::*};
    /// # fn example(mut lease: kv::Lease) -> Result<()> {
    /// let value = lease.read()?;
    /// # Ok(()) }
    /// ```
    pub fn read(&self) -> Result<Vec<u8>> {
        self.check_deadline()?;
        let mut value = vec![0; self.loan.len as usize];
        self.handle.load(self.header.start(), &mut value).map(|()| value)
    }

    /// Replaces the value, durably and atomically. The key keeps its deadline.
    ///
    /// ```no_run
    /// # use skerry::{kv, prelude::*};
    /// # fn example(mut lease: kv::Lease) -> Result<()> {
    /// lease.write("new value")?;
    /// # Ok(()) }
    /// ```
    pub fn write(&mut self, value: impl AsRef<[u8]>) -> Result<()> {
        let value = value.as_ref();
        if value.len() > self.capacity as usize {
            return Err(Error::other("the value is longer than the lease's capacity"));
        }
        self.check_deadline()?;
        if Header::is_short(self.capacity) {
            self.handle.store(0, &Header::first_with(value))?;
        } else {
            let header = self.header.other(self.capacity, value.len());
            self.handle.store(header.start(), value)?;
            self.handle.store(0, &header.to_bytes())?;
            self.header = header;
        }
        self.loan.len = value.len() as u32;
        Ok(())
    }

    fn check_deadline(&self) -> Result<()> {
        if self.loan.is_due() { Err(Error::REVOKED) } else { Ok(()) }
    }
}
