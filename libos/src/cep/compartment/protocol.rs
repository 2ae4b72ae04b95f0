//! What a CEP server does for objects. Programs have no need of it.
//!
//! Control passes between a caller and a method by *crossings*, which go through a gate of their
//! own. Whoever gives up control sends the server a [`Departure`], and gets an [`Arrival`] as the
//! reply when control comes back. So the server's answer to one party's request goes to another,
//! and an invocation is two calls.
//!
//! Either is a head of fixed size. Then come the encoded arguments or result, which the server does
//! not read, and a [`Carried`] for each capability in them.

use core::num::NonZeroU64;
use core::time::Duration;

use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{MAX_CAPABILITIES, MAX_PAYLOAD_BYTES};
use crate::abi::wire;
use crate::cap::{SendCap, Session};
use crate::cep::{HandleId, ObjectType, Permissions};
use crate::process::ProcessClient;
use crate::{Error, MAX_MESSAGE_BYTES, Result, abi, protocol};

pub const HEAD_BYTES: usize = size_of::<Head>();
const _: () = assert!(
    HEAD_BYTES + MAX_PAYLOAD_BYTES + size_of::<[Carried; MAX_CAPABILITIES]>() <= MAX_MESSAGE_BYTES
);

#[protocol]
pub trait Objects {
    /// Where this client's crossings go.
    fn gate(&mut self) -> Result<SendCap>;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// CHERI's `CCall`.
    Invoke { code: HandleId, data: HandleId, method: Method },
    /// CHERI's `CReturn`.
    Return,
    /// A new compartment waits for its first call.
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Head {
    operands: [U64; 2],
    method: U32,
    kind: u8,
    /// How many capabilities end the message.
    carried: u8,
}

/// The kinds of head. After the last comes an encoded error.
const INVOKE: u8 = 0;
const RETURN: u8 = 1;
const READY: u8 = 2;
const ENTER: u8 = 3;
const CALL_BACK: u8 = 4;
const REFUSE: u8 = 5;

impl Head {
    #[inline(always)]
    fn new(kind: u8, Method(method): Method, operands: [u64; 2]) -> Self {
        Self { operands: operands.map(U64::new), method: method.into(), kind, carried: 0 }
    }

    #[inline(always)]
    fn bare(kind: u8) -> Self {
        Self::new(kind, Method(0), [0; 2])
    }

    /// Completes a message in `room` whose payload is there already, and returns its length.
    #[inline(always)]
    fn enclose(self, room: &mut [u8], payload_bytes: usize, carried: &[Carried]) -> usize {
        let (head, end) =
            (Self { carried: carried.len() as u8, ..self }, HEAD_BYTES + payload_bytes);
        room[..HEAD_BYTES].copy_from_slice(head.as_bytes());
        if !carried.is_empty() {
            room[end..][..size_of_val(carried)].copy_from_slice(carried.as_bytes());
        }
        end + size_of_val(carried)
    }

    #[inline(always)]
    fn split(message: &[u8]) -> Option<(&Self, Body<'_>)> {
        let (head, rest) = Self::ref_from_prefix(message).ok()?;
        let (payload, carried) =
            <[Carried]>::ref_from_suffix_with_elems(rest, head.carried.into()).ok()?;
        let fits = carried.len() <= MAX_CAPABILITIES && payload.len() <= MAX_PAYLOAD_BYTES;
        fits.then_some((head, Body { payload, carried }))
    }
}

impl Departure {
    /// Completes the request in `room`, whose payload follows [`HEAD_BYTES`]. Returns its length.
    #[inline(always)]
    pub fn write(self, room: &mut [u8], payload_bytes: usize, carried: &[Carried]) -> usize {
        let head = match self {
            Self::Invoke { code, data, method } => Head::new(INVOKE, method, [code.0, data.0]),
            Self::Return => Head::bare(RETURN),
            Self::Ready => Head::bare(READY),
        };
        head.enclose(room, payload_bytes, carried)
    }

    #[inline(always)]
    pub fn read(message: &[u8]) -> Result<(Self, Body<'_>)> {
        let (head, body) = Head::split(message).ok_or(abi::Error::Malformed)?;
        let [code, data] = head.operands.map(|operand| HandleId(operand.get()));
        match head.kind {
            INVOKE => Ok((Self::Invoke { code, data, method: Method(head.method.get()) }, body)),
            RETURN => Ok((Self::Return, body)),
            READY => Ok((Self::Ready, body)),
            _ => Err(abi::Error::Malformed.into()),
        }
    }
}

impl Arrival {
    /// Writes the reply to `room`, and returns its length. `body` is that of a [`Departure`].
    #[inline(always)]
    pub fn write(self, room: &mut [u8], Body { payload, carried }: Body) -> usize {
        let head = match self {
            Self::Returned => Head::bare(RETURN),
            Self::Entered { method, permissions } => {
                Head::new(ENTER, method, [permissions.bits().into(), 0])
            }
            Self::CalledBack { method, permissions, class } => {
                Head::new(CALL_BACK, method, [permissions.bits().into(), class.0.get()])
            }
        };
        room[HEAD_BYTES..][..payload.len()].copy_from_slice(payload);
        head.enclose(room, payload.len(), carried)
    }

    /// Writes a reply that gives control back with an error, and returns its length.
    pub fn refuse(room: &mut [u8], error: &Error) -> usize {
        let len = wire::encode(error, &mut room[HEAD_BYTES..][..MAX_PAYLOAD_BYTES]).unwrap_or(0);
        Head::bare(REFUSE).enclose(room, len, &[])
    }

    #[inline(always)]
    pub fn read(message: &[u8]) -> Result<(Self, Body<'_>)> {
        let (head, body) = Head::split(message).ok_or(abi::Error::Malformed)?;
        let (method, [permissions, class]) = (Method(head.method.get()), head.operands);
        let permissions = Permissions::from_bits_retain(permissions.get() as u32);
        match (head.kind, NonZeroU64::new(class.get()).map(ObjectType)) {
            (RETURN, _) => Ok((Self::Returned, body)),
            (ENTER, _) => Ok((Self::Entered { method, permissions }, body)),
            (CALL_BACK, Some(class)) => Ok((Self::CalledBack { method, permissions, class }, body)),
            _ => Err(refusal(body.payload)),
        }
    }
}

#[cold]
fn refusal(payload: &[u8]) -> Error {
    wire::decode(payload).unwrap_or_else(Error::from)
}
