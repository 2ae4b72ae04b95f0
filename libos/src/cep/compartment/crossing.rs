//! Invoking and being invoked. The code that [`class`](crate::class) makes uses this.

use core::mem::swap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use super::cargo::Lent;
pub use super::hosted::host;
use super::protocol::{Arrival, Body, CROSS, Departure, Method, OK, append, split};
use super::{Object, cargo, hosted, inside};
use crate::abi::{Time, wire};
use crate::cep::{Cep, Fault, Permissions};
use crate::rpc::{self, Buffer};
use crate::{Error, Result, abi};

/// Sends `departure` with `value`, and leaves the reply in `message`.
#[inline(always)]
fn cross<T: Serialize>(
    cep: &Cep,
    departure: Departure,
    value: &T,
    message: &mut Buffer,
) -> Result<()> {
    message.clear();
    append(message, &(CROSS.to_le_bytes(), departure));
    cargo::encode(cep, value, message)?;
    rpc::transact(&cep.server().session().cap, message, Time::NEVER)
}

#[inline(always)]
fn arrival(message: &[u8]) -> Result<(Arrival, Body<'_>)> {
    match message {
        [OK, rest @ ..] => split(rest),
        _ => Err(refusal(message)),
    }
}

#[cold]
fn refusal(message: &[u8]) -> Error {
    match wire::decode::<Result<()>>(message) {
        Ok(Err(error)) => error,
        _ => abi::Error::Malformed.into(),
    }
}

/// Invokes a method, and until it returns serves the objects that this program hosts.
#[inline]
pub fn invoke<A: Serialize, R: DeserializeOwned>(
    object: &Object,
    method: u32,
    arguments: &A,
) -> Result<R> {
    let cep = object.code.cep();
    let (code, data) = (object.code.id(), cep.own(&object.data)?);
    let mut message = Buffer::new();
    cross(cep, Departure::Invoke { code, data, method: Method(method) }, arguments, &mut message)?;
    loop {
        match arrival(&message)? {
            (Arrival::Returned, body) => return cargo::decode(cep, body)?,
            _ => call_back(cep, &mut message)?,
        }
    }
}

/// Runs the method of a hosted object that `message` calls, and replaces that with the next.
#[inline(never)]
fn call_back(cep: &Cep, message: &mut Buffer) -> Result<()> {
    let mut next = Buffer::new();
    let (Arrival::CalledBack { method, permissions, class }, body) = arrival(message)? else {
        return Err(Error::InvalidData);
    };
    let call = Call { cep, method, permissions, body, unread: true, next: &mut next };
    call.run(|call| hosted::dispatch(cep, class, call))?;
    message.clear();
    message.try_extend_from_slice(&next).map_err(|_| Error::InvalidData)
}

/// Runs the methods of this compartment's object, until that fails.
#[inline]
pub fn serve<T, R>(mut object: T, dispatch: impl Fn(&mut T, &mut Call) -> Result<()>) -> Result<R> {
    let cep = &inside()?;
    let (mut message, mut next) = (&mut Buffer::new(), &mut Buffer::new());
    cross(cep, Departure::Ready, &(), message)?;
    loop {
        let (Arrival::Entered { method, permissions }, body) = arrival(message)? else {
            return Err(Error::InvalidData);
        };
        let call = Call { cep, method, permissions, body, unread: true, next };
        call.run(|call| dispatch(&mut object, call))?;
        swap(&mut message, &mut next);
    }
}

/// A call on its way through a class's dispatch, which either responds to it or fails.
pub struct Call<'a> {
    cep: &'a Cep,
    method: Method,
    permissions: Permissions,
    body: Body<'a>,
    unread: bool,
    /// For the response, and then for what arrives next.
    next: &'a mut Buffer,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn method(&self) -> u32 {
        self.method.0
    }

    /// CHERI's `CCheckPerm`, on the data that the caller invoked.
    #[inline]
    pub fn require(&self, permissions: Permissions) -> Result<()> {
        match permissions - self.permissions {
            missing if missing.is_empty() => Ok(()),
            missing => Err(Fault::Lacks(missing).into()),
        }
    }

    #[inline]
    pub fn arguments<T: Deserialize<'a>>(&mut self) -> Result<T> {
        self.unread = false;
        cargo::decode(self.cep, self.body)
    }

    /// Returns to the caller, and waits for what arrives next.
    #[inline]
    pub fn respond<T: Serialize>(&mut self, result: &Result<T>) -> Result<()> {
        cross(self.cep, Departure::Return, result, self.next)
    }

    #[inline(always)]
    fn run(mut self, dispatch: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        dispatch(&mut self).or_else(|error| self.refuse(error))
    }

    #[cold]
    fn refuse(&mut self, error: Error) -> Result<()> {
        if self.unread {
            cargo::discard(self.cep, self.body);
        }
        self.respond(&Err::<(), _>(error))
    }
}
