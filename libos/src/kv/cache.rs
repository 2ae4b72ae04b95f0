//! The handles that a client keeps, by key.

use alloc::collections::VecDeque;
use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::protocol::Loan;
use crate::cep::{Cep, Handle, Window};
use crate::{Error, Result};

/// How many keys are cached. A further one displaces the oldest.
pub const KEYS: usize = 1024;

#[derive(Debug, Default)]
pub struct Cache {
    /// A key whose loan has ended keeps its place.
    loans: HashMap<Rc<[u8]>, Option<Borrowed>, FixedState>,
    order: VecDeque<Rc<[u8]>>,
}

#[derive(Debug)]
struct Borrowed {
    loan: Loan,
    window: Window,
    /// The window lasts as long as this.
    _handle: Handle,
}

impl Cache {
    /// A key's value, if it is lent and the loan has not ended.
    #[inline]
    pub fn read(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(place) = self.loans.get_mut(key) else { return Ok(None) };
        if let Some(Borrowed { loan, window, .. }) = place.as_ref().filter(|it| !it.loan.is_due()) {
            let mut value = vec![0; loan.len as usize];
            match window.read(0, &mut value) {
                Err(error) if error == Error::REVOKED => {}
                result => return result.map(|()| Some(value)),
            }
        }
        *place = None;
        Ok(None)
    }

    /// Keeps a loan, unless it has ended already.
    pub fn insert(&mut self, cep: &Cep, key: &[u8], loan: Loan) -> Result<()> {
        let handle = cep.adopt(loan.handle);
        let window = match handle.window() {
            Err(error) if error == Error::REVOKED => return Ok(()),
            result => result?,
        };
        let key = Rc::<[u8]>::from(key);
        let borrowed = Borrowed { loan, window, _handle: handle };
        if self.loans.insert(key.clone(), Some(borrowed)).is_none() {
            self.order.push_back(key);
        }
        if self.order.len() > KEYS {
            self.order.pop_front().and_then(|oldest| self.loans.remove(&oldest));
        }
        Ok(())
    }
}
