//! The derivation tree: a node for each capability, wherever it is.
//!
//! Invalidating a capability makes its children its parent's. That would take a step for each
//! child, so a node with several stays, held by [`Holder::Nobody`], until at most one is left.
//! There are never more such nodes than others.

use skerry::cep::Metadata;

use crate::format::{RealmId, RecordId};
use crate::medium::{Address, Extent};
use crate::slab::{Id, Slab};
use crate::table::{Position, Seat};

pub type NodeId = Id<Node>;
pub type Tree = Slab<Node>;

/// Where a capability can be stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Slot(Address),
    /// Under the name in this record.
    Root(RecordId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// The server keeps the first capability to each allocation.
    Server,
    Client(Seat, Position),
    Stored(Place),
    Nobody,
}

impl Holder {
    /// Whether the capability keeps its allocation alive, whatever becomes of others.
    pub fn is_anchor(self) -> bool {
        matches!(self, Self::Client(..) | Self::Stored(Place::Root(_)))
    }
}

/// Only a live capability can be used. The numbers are part of the format.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Live = 0,
    /// Its descendants are being revoked, and then it is live again.
    Emptying = 1,
    /// Its descendants are being revoked, and then it is too.
    Dying = 2,
    /// It has left the tree, but still fills its slot or name.
    Revoked = 3,
}

impl State {
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::Live, Self::Emptying, Self::Dying, Self::Revoked].get(usize::from(number)).copied()
    }

    pub fn is_being_swept(self) -> bool {
        matches!(self, Self::Emptying | Self::Dying)
    }
}

/// Memory or an object type. Each has a subtree of its own under the region's root.
pub struct Allocation {
    /// The top of that subtree, from when it has one.
    pub origin: Option<NodeId>,
    pub realm: RealmId,
    /// `None` for a type.
    pub extent: Option<Extent>,
    /// How many of its capabilities are [anchors](Holder::is_anchor).
    pub anchors: u32,
    /// The last collection that found it in use.
    pub seen: u32,
}

pub struct Node {
    pub capability: Metadata,
    pub holder: Holder,
    pub state: State,
    /// `None` once it is revoked.
    pub allocation: Option<Id<Allocation>>,
    /// Its record, and who pays for that. The parent of a durable node is durable.
    pub record: Option<(RecordId, RealmId)>,
    pub parent: Option<NodeId>,
    pub first_child: Option<NodeId>,
    next: Option<NodeId>,
    previous: Option<NodeId>,
}

impl Node {
    #[inline]
    pub fn new(capability: Metadata, holder: Holder, allocation: Option<Id<Allocation>>) -> Self {
        let [parent, first_child, next, previous] = [None; _];
        let (state, record) = (State::Live, None);
        Self { capability, holder, state, allocation, record, parent, first_child, next, previous }
    }
}

impl Tree {
    /// Makes `child`, which has no parent, a child of `parent`.
    #[inline]
    pub fn attach(&mut self, child: NodeId, parent: NodeId) {
        let next = self[parent].first_child.replace(child);
        if let Some(next) = next {
            self[next].previous = Some(child);
        }
        let node = &mut self[child];
        (node.parent, node.next) = (Some(parent), next);
    }

    /// Takes a node from its parent, and returns that.
    pub fn detach(&mut self, id: NodeId) -> Option<NodeId> {
        let node = &mut self[id];
        let (parent, next, previous) =
            (node.parent.take()?, node.next.take(), node.previous.take());
        match previous {
            Some(previous) => self[previous].next = next,
            None => self[parent].first_child = next,
        }
        if let Some(next) = next {
            self[next].previous = previous;
        }
        Some(parent)
    }

    pub fn has_several_children(&self, id: NodeId) -> bool {
        self[id].first_child.is_some_and(|child| self[child].next.is_some())
    }
}
