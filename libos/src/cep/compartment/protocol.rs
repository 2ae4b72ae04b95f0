//! What a CEP server does for objects. Programs have no need of it.
//!
//! Control passes between a caller and a method by *crossings*. Whoever gives up control sends the
//! server a [`Departure`], and gets an [`Arrival`] as the reply when control comes back. So the
//! server's answer to one party's request goes to another, and an invocation is two calls.
//!
//! After either of these come the encoded arguments or result, which the server does not read, then
//! a [`Carried`] for each capability in them, and last a byte that counts those.

use core::time::Duration;

use serde::{Deserialize, Serialize};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{MAX_CAPABILITIES, MAX_PAYLOAD_BYTES};
use crate::cap::Session;
use crate::cep::{HandleId, ObjectType, Permissions};
use crate::process::ProcessClient;
use crate::rpc::{Append, Buffer};
use crate::{Error, MAX_MESSAGE_BYTES, Result, abi, protocol};

/// The opcode of a crossing. No method of a protocol has it.
pub const CROSS: u32 = 15;
/// Stands before an [`Arrival`], where an error would have the other tag of a `Result`.
pub const OK: u8 = 0;
/// The most that stands before a payload.
const MAX_HEAD_BYTES: usize = 32;

const _: () = assert!(
    MAX_HEAD_BYTES + MAX_PAYLOAD_BYTES + size_of::<[Carried; MAX_CAPABILITIES]>()
        < MAX_MESSAGE_BYTES
);

#[protocol]
pub trait Objects {
    /// Takes charge of the object that `code` and `data` make, until the client unbinds it or
    /// ends. `key` has to be able to unseal them.
    fn bind(
        &mut self,
        key: HandleId,
        code: HandleId,
        data: HandleId,
        home: Home,
    ) -> Result<ObjectId>;
    fn unbind(&mut self, object: ObjectId) -> Result<()>;
    /// Stops the object's compartment, and returns the session for a new one, which holds `data`.
    fn restart(&mut self, object: ObjectId, data: HandleId) -> Result<Session>;
    /// Has the server kill `process` when it stops the compartment.
    fn supervise(&mut self, object: ObjectId, process: ProcessClient) -> Result<()>;
    /// Fails with the reason why the object's compartment has stopped, if it has.
    fn status(&mut self, object: ObjectId) -> Result<()>;
    /// For a compartment: a handle to its data.
    fn data(&mut self) -> Result<HandleId>;
}

/// An object is known by the type and the bounds of its sealed data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId {
    pub base: u64,
    pub len: u64,
    pub class: ObjectType,
}

/// Where an object's methods run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Home {
    /// In the client that bound it, while that waits for an invocation of its own.
    Host,
    /// In a compartment, for at most `budget` each.
    Compartment { budget: Duration },
}

/// A hash of a method's name and its class's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Method(#[serde(with = "postcard::fixint::le")] pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Departure {
    /// CHERI's `CCall`.
    Invoke { code: HandleId, data: HandleId, method: Method },
    /// CHERI's `CReturn`.
    Return,
    /// A new compartment waits for its first call.
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    /// The result of the client's invocation.
    Returned,
    /// A call of the compartment's object, through data with these `permissions`.
    Entered { method: Method, permissions: Permissions },
    /// The same for an object that the client hosts, each of which has a class of its own.
    CalledBack { method: Method, permissions: Permissions, class: ObjectType },
}

/// A capability that crosses.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Carried {
    handle: U64,
    lent: u8,
}

/// For how long the receiver of a capability has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    Given,
    /// Until the method returns.
    Lent,
}

impl Carried {
    pub fn new(handle: HandleId, tenure: Tenure) -> Self {
        Self { handle: handle.0.into(), lent: (tenure == Tenure::Lent).into() }
    }

    pub fn handle(self) -> HandleId {
        HandleId(self.handle.get())
    }

    pub fn tenure(self) -> Tenure {
        if self.lent == 0 { Tenure::Given } else { Tenure::Lent }
    }
}

/// What follows a [`Departure`] or an [`Arrival`].
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    pub payload: &'a [u8],
    pub carried: &'a [Carried],
}

/// Writes the reply that gives a party control. `body` came out of [`split`].
#[inline(always)]
pub fn compose(reply: &mut Buffer, arrival: Arrival, Body { payload, carried }: Body) {
    append(reply, &(OK, arrival));
    let _ = reply.try_extend_from_slice(payload);
    if !carried.is_empty() {
        let _ = reply.try_extend_from_slice(carried.as_bytes());
    }
    let _ = reply.try_push(carried.len() as u8);
}

/// Appends a value that is short and has no capabilities.
#[inline(always)]
pub fn append(message: &mut Buffer, value: &impl Serialize) {
    let _ = postcard::serialize_with_flavor(value, Append(message));
}

/// Takes a crossing apart.
#[inline(always)]
pub fn split<'a, Head: Deserialize<'a>>(message: &'a [u8]) -> Result<(Head, Body<'a>)> {
    let malformed = || Error::from(abi::Error::Malformed);
    let (head, rest) = postcard::take_from_bytes(message).map_err(|_| malformed())?;
    let (&count, rest) = rest.split_last().ok_or_else(malformed)?;
    let (payload, carried) =
        <[Carried]>::ref_from_suffix_with_elems(rest, count.into()).map_err(|_| malformed())?;
    if carried.len() > MAX_CAPABILITIES || payload.len() > MAX_PAYLOAD_BYTES {
        return Err(abi::Error::MessageTooLong.into());
    }
    Ok((head, Body { payload, carried }))
}
