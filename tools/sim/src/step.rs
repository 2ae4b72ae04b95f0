//! What can happen next in a world.

use serde::{Deserialize, Serialize};
use skerry_abi::syscall::{Syscall, Verdict};
use skerry_abi::{GroupId, PeId, Selector};

/// One indivisible step of a program or a kernel.
///
/// Steps name PEs, and never keys or VPEs, so that they keep their meaning when shrinking removes
/// earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// A program sends a system call, which waits at its kernel until that takes it.
    Call(PeId, #[serde(with = "as_packed")] Syscall),
    /// A program sends its kernel these bytes.
    Garble(PeId, Vec<u8>),
    /// A service answers the oldest exchange that `client` has asked it for.
    Answer { service: PeId, client: PeId, verdict: Verdict, then_listen: bool },
    /// A program calls through a send endpoint, and sleeps until the call ends.
    Send(PeId, Selector),
    /// A program takes a call from a receive endpoint, and replies.
    Reply(PeId, Selector),
    /// A program faults.
    Crash(PeId),

    /// A kernel takes the oldest system call or fault of its group.
    Take(GroupId),
    /// A kernel takes the oldest message from another.
    Deliver { from: GroupId, to: GroupId },
    /// A kernel learns that a full window has room again.
    Credit(GroupId),
    /// A kernel goes on with its revokes and exits.
    Work(GroupId),
    /// The earliest deadline that a kernel keeps passes.
    Expire(GroupId),
}

impl Step {
    /// A service answers `client`, and listens for the next exchange.
    pub fn answer(service: PeId, client: PeId, verdict: Verdict) -> Self {
        Self::Answer { service, client, verdict, then_listen: true }
    }

    /// The PE whose program takes the step, unless a kernel does.
    pub(crate) fn program(&self) -> Option<PeId> {
        match *self {
            Self::Call(pe, _)
            | Self::Garble(pe, _)
            | Self::Answer { service: pe, .. }
            | Self::Send(pe, _)
            | Self::Reply(pe, _)
            | Self::Crash(pe) => Some(pe),
            _ => None,
        }
    }
}

/// A trace keeps a system call as the bytes that a program sends.
mod as_packed {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
    use skerry_abi::packed;
    use skerry_abi::syscall::Syscall;

    pub fn serialize<S: Serializer>(call: &Syscall, serializer: S) -> Result<S::Ok, S::Error> {
        packed::to_bytes(call).collect::<Vec<_>>().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Syscall, D::Error> {
        packed::from_bytes(&Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
