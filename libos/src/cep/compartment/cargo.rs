//! The handles in a method's arguments or result, which travel beside the encoded value.

use arrayvec::ArrayVec;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use zerocopy::IntoBytes;

use super::protocol::{Body, Carried, Tenure};
use super::{MAX_CAPABILITIES, MAX_PAYLOAD_BYTES, with};
use crate::cep::{Cep, Handle};
use crate::rpc::{self, Buffer, Ferry};
use crate::{Error, Result, abi};

/// The handles of the value that is being encoded, or those yet to be decoded, last first.
pub struct Cargo {
    /// `None` outside a crossing.
    cep: Option<Cep>,
    carried: ArrayVec<Carried, MAX_CAPABILITIES>,
    tenure: Tenure,
}

impl Cargo {
    pub const fn new() -> Self {
        Self { cep: None, carried: ArrayVec::new_const(), tenure: Tenure::Given }
    }
}

#[inline(always)]
fn with_cargo<T>(action: impl FnOnce(&mut Cargo) -> T) -> T {
    with(|state| action(&mut state.cargo.borrow_mut()))
}

/// Appends `value` and its handles to `message`.
#[inline(always)]
pub fn encode<T: Serialize>(cep: &Cep, value: &T, message: &mut Buffer) -> Result<()> {
    let start = message.len();
    with_cargo(|cargo| cargo.cep = Some(cep.clone()));
    let encoded = rpc::encode(Ferry::None, value, message);
    let fits = message.len() - start <= MAX_PAYLOAD_BYTES;
    with_cargo(|cargo| {
        cargo.cep = None;
        if fits {
            if !cargo.carried.is_empty() {
                message.extend(cargo.carried.as_bytes().iter().copied());
            }
            message.push(cargo.carried.len() as u8);
        }
        cargo.carried.clear();
    });
    encoded?;
    if fits { Ok(()) } else { Err(abi::Error::MessageTooLong.into()) }
}

/// Decodes a value with its handles, and drops any that it has no place for.
#[inline(always)]
pub fn decode<'a, T: Deserialize<'a>>(cep: &Cep, body: Body<'a>) -> Result<T> {
    if body.carried.is_empty() {
        return rpc::decode(Ferry::None, body.payload);
    }
    unload(cep, body.carried);
    let value = rpc::decode(Ferry::None, body.payload);
    discard_rest();
    value
}

/// Drops the handles of a body that nobody will read.
#[cold]
pub fn discard(cep: &Cep, body: Body) {
    unload(cep, body.carried);
    discard_rest();
}

fn unload(cep: &Cep, carried: &[Carried]) {
    with_cargo(|cargo| {
        cargo.cep = Some(cep.clone());
        cargo.carried.extend(carried.iter().rev().copied());
    });
}

fn discard_rest() {
    while next().is_some() {}
    with_cargo(|cargo| cargo.cep = None);
}

fn next() -> Option<Handle> {
    let (cep, carried) = with_cargo(|cargo| cargo.cep.clone().zip(cargo.carried.pop()))?;
    Some(match carried.tenure() {
        Tenure::Given => cep.adopt(carried.handle()),
        // The server takes it out of the table.
        Tenure::Lent => Handle::borrowed(cep, carried.handle()),
    })
}

/// An argument whose handles are lent for the call.
pub struct Lent<'a, T: ?Sized>(pub &'a T);

impl<T: Serialize + ?Sized> Serialize for Lent<'_, T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        with_cargo(|cargo| cargo.tenure = Tenure::Lent);
        let result = self.0.serialize(serializer);
        with_cargo(|cargo| cargo.tenure = Tenure::Given);
        result
    }
}

/// A handle can be an argument or a result of a [class](crate::class)'s method, and of nothing else.
impl Serialize for Handle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let loaded = with_cargo(|cargo| {
            let id = cargo.cep.as_ref().ok_or(Error::Unsupported)?.own(self)?;
            let carried = Carried::new(id, cargo.tenure);
            cargo.carried.try_push(carried).map_err(|_| Error::TooManyCapabilities)
        });
        loaded.map_err(|error| <S::Error as ser::Error>::custom(rpc::blame(error)))?;
        serializer.serialize_unit()
    }
}

impl<'de> Deserialize<'de> for Handle {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <()>::deserialize(deserializer)?;
        next().ok_or_else(|| de::Error::custom("a handle is missing"))
    }
}
