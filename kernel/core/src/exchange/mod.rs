//! Exchanges: one request, one outcome and, if the child goes to the other side, one decision.
//!
//! [`caller`] is the asking VPE's kernel and [`host`] is the kernel that is asked. When they are
//! the same kernel the same steps run as plain calls, and parent and child are linked directly.

mod caller;
mod host;

use skerry_abi::object::Gate;
use skerry_abi::syscall::Origin;
use skerry_abi::{Error, GroupId, Key, Note, Time};

use crate::ddl::Groups;
use crate::tree::NodeId;
use crate::{Ask, Offer};

/// An exchange as the caller's kernel keeps it, until the outcome arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exchange {
    pub id: Key,
    pub ask: Ask,
    /// The kernel that owes the outcome.
    pub peer: GroupId,
    /// The kernels to ask next, if that one has no instance or no memory.
    pub untried: Groups,
    /// The session or name that it goes through. Marking that cancels it.
    pub via: Option<NodeId>,
    /// The caller's new capability.
    pub reserved: Option<NodeId>,
    /// The caller's capability that is to get a child. The key tells whether the node is still it.
    pub parent: Option<(NodeId, Key)>,
    pub deadline: Option<Time>,
    /// Why the peer has been asked to cancel.
    pub cancelled: Option<Error>,
}

impl Exchange {
    #[inline]
    pub fn new(id: Key, ask: Ask, peer: GroupId) -> Self {
        Self {
            id,
            ask,
            peer,
            untried: Groups::NONE,
            via: None,
            reserved: None,
            parent: None,
            deadline: None,
            cancelled: None,
        }
    }
}

/// An exchange as the host keeps it, until the service answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inquiry {
    pub id: Key,
    pub gate: Gate,
    pub origin: Origin,
    /// What is delegated. An obtain has none.
    pub offer: Option<Offer>,
    pub note: Note,
}
