//! Invoking and being invoked. The code that [`class`](crate::class) makes uses this.

use core::mem::swap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use super::cargo::Lent;
pub use super::hosted::host;
use super::protocol::{Arrival, Body, Departure, Method};
use super::{Object, cargo, hosted, inside, objects};
use crate::abi::Time;
use crate::cap::{Capability, SendCap};
use crate::cep::{Cep, Fault, Permissions};
use crate::rpc::{self, Buffer};
use crate::sys::Port;
use crate::{Error, Result};

/// Sends `departure` with `value`, and returns the port with the reply in its inbox.
#[inline(always)]
fn cross<T: Serialize>(cep: &Cep, departure: Departure, value: &T) -> Result<Port> {
    let gate = cep.0.crossings.get().map_or_else(|| open_gate(cep), Ok)?;
    rpc::round_trip_with(
        gate.as_cap(),
        Time::NEVER,
        #[inline(always)]
        |port| cargo::encode(cep, departure, value, port.both().1),
    )
}

#[cold]
fn open_gate(cep: &Cep) -> Result<&SendCap> {
    let gate = objects(cep).gate()?;
    Ok(cep.0.crossings.get_or_init(|| gate))
}

/// Moves the reply to `message`, so that other calls can be made while it is read.
#[inline(always)]
fn keep(port: Port, message: &mut Buffer) {
    port.copy_inbox(message);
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
    let port = cross(cep, Departure::Invoke { code, data, method: Method(method) }, arguments)?;
    match Arrival::read(port.inbox())? {
        (Arrival::Returned, body @ Body { carried: [], .. }) => cargo::decode(cep, body)?,
        _ => finish(cep, port),
    }
}

/// The rest of an invocation that calls back, or whose result has handles.
#[inline(never)]
fn finish<R: DeserializeOwned>(cep: &Cep, port: Port) -> Result<R> {
    let (mut message, mut next) = (&mut Buffer::new(), &mut Buffer::new());
    keep(port, message);
    loop {
        match Arrival::read(message)? {
            (Arrival::Returned, body) => return cargo::decode(cep, body)?,
            (Arrival::CalledBack { method, permissions, class }, body) => {
                let call = Call { cep, method, permissions, body, unread: true, next };
                call.run(|call| hosted::dispatch(cep, class, call))?;
            }
            (Arrival::Entered { .. }, _) => return Err(Error::InvalidData),
        }
        swap(&mut message, &mut next);
    }
}

/// Runs the methods of this compartment's object, until that fails.
#[inline]
pub fn serve<T, R>(mut object: T, dispatch: impl Fn(&mut T, &mut Call) -> Result<()>) -> Result<R> {
    let cep = &inside()?;
    let (mut message, mut next) = (&mut Buffer::new(), &mut Buffer::new());
    keep(cross(cep, Departure::Ready, &())?, message);
    loop {
        let (Arrival::Entered { method, permissions }, body) = Arrival::read(message)? else {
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
        cross(self.cep, Departure::Return, result).map(|port| keep(port, self.next))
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
