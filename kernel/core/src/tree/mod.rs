//! This kernel's part of the capability trees, in an arena.
//!
//! A child in another group is stood in for by an [edge](Role::Edge). A parent lists only its
//! unmarked children and counts the marked ones, so a revoke needs no cursor: what is still listed
//! is what it has yet to visit.

mod index;

use alloc::vec::Vec;
use core::num::NonZeroU32;
use core::ops::{Index, IndexMut};

use skerry_abi::object::Object;
use skerry_abi::{Key, Rights, Selector};

use self::index::Buckets;
use crate::ddl::Aside;
use crate::vpe::Slot;

/// A place in the arena. It is reused, so it never leaves this kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "observe"), derive(Hash))]
pub struct NodeId(NonZeroU32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parent {
    None,
    Local(NodeId),
    Remote(Key),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Unusable until an exchange is decided.
    Reserved,
    Live,
    /// Usable, but it gets no new children until a revoke of its children returns.
    Pruning,
    /// Unusable, and deleted once its descendants are.
    Marked,
    /// Deleted, but still charged, because a link's backlog has an entry for it.
    Gone,
    Free,
}

/// What is special about a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Plain,
    /// Stands for the child with this key in another group, at the parent's holder's expense.
    Edge,
    /// The root of memory from this kernel's share, charged to its holder.
    Owner,
    /// The root of memory lent to another group. It goes when its child does.
    Loan,
    /// The child of a loan, charged to its holder.
    Borrower,
    /// A session at its service, which is told when the last child has gone.
    Watched,
    /// A send gate or session that its holder derived. Activating it would mint credits.
    Spare,
    /// A VPE's life, the child of its creator's capability. The two end together.
    Life,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub key: Key,
    pub object: Object,
    pub rights: Rights,
    pub holder: Slot,
    pub selector: Option<Selector>,
    pub role: Role,
    pub state: State,
    /// Whether the endpoint with its selector's number is configured from it, or is to be once
    /// its reservation ends.
    pub active: bool,
    /// Whether the work queue, or for an edge a link's backlog, has an entry for it.
    pub queued: bool,
    pub parent: Parent,
    /// How many marked children have yet to be deleted.
    pub dying: u32,
    first_child: Option<NodeId>,
    previous: Option<NodeId>,
    next: Option<NodeId>,
    next_in_bucket: Aside<Option<NodeId>>,
}

impl Node {
    /// A live node without relatives.
    pub fn new(
        key: Key,
        holder: Slot,
        selector: Option<Selector>,
        object: Object,
        rights: Rights,
    ) -> Self {
        Self {
            key,
            object,
            rights,
            holder,
            selector,
            role: Role::Plain,
            state: State::Live,
            active: false,
            queued: false,
            parent: Parent::None,
            dying: 0,
            first_child: None,
            previous: None,
            next: None,
            next_in_bucket: Aside(None),
        }
    }

    pub fn unmarked_child(&self) -> Option<NodeId> {
        self.first_child
    }

    pub fn is_last_sibling(&self) -> bool {
        self.next.is_none()
    }

    pub fn is_childless(&self) -> bool {
        self.first_child.is_none() && self.dying == 0
    }

    pub fn is_usable(&self) -> bool {
        matches!(self.state, State::Live | State::Pruning)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "observe"), derive(Hash))]
pub struct Tree {
    nodes: Vec<Node>,
    /// Free nodes are chained through `next`.
    first_free: Option<NodeId>,
    buckets: Aside<Buckets>,
    /// How many nodes are in use, and how many of those are edges.
    pub used: u32,
    pub edges: u32,
}

impl Tree {
    /// Takes all its memory at once, because growing would need it twice.
    pub fn new(capacity: u32) -> Self {
        let nodes = Vec::with_capacity(capacity as usize);
        Self { nodes, first_free: None, buckets: Aside(Buckets::new(1)), used: 0, edges: 0 }
    }

    #[inline(always)]
    pub fn insert(&mut self, node: Node) -> NodeId {
        self.used += 1;
        self.edges += u32::from(node.role == Role::Edge);
        let Some(id) = self.first_free else {
            let id = NodeId(NonZeroU32::MIN.saturating_add(self.nodes.len() as u32));
            self.nodes.push(node);
            return id;
        };
        self.first_free = self[id].next;
        self[id] = node;
        id
    }

    #[inline(always)]
    pub fn remove(&mut self, id: NodeId) {
        let next = self.first_free.replace(id);
        let node = &mut self.nodes[id.index()];
        (node.state, node.next) = (State::Free, next);
        self.used -= 1;
        self.edges -= u32::from(node.role == Role::Edge);
    }

    /// Lists `child` under `parent`.
    #[inline(always)]
    pub fn attach(&mut self, parent: NodeId, child: NodeId) {
        let next = self[parent].first_child.replace(child);
        if let Some(next) = next {
            self[next].previous = Some(child);
        }
        let child = &mut self[child];
        (child.parent, child.next) = (Parent::Local(parent), next);
    }

    /// Marks a node, and moves it from its local parent's list to that parent's count.
    #[inline(always)]
    pub fn mark(&mut self, id: NodeId) {
        let node = &mut self[id];
        node.state = State::Marked;
        let Parent::Local(parent) = node.parent else { return };
        let (previous, next) = (node.previous.take(), node.next.take());
        self[parent].dying += 1;
        match previous {
            Some(previous) => self[previous].next = next,
            None => self[parent].first_child = next,
        }
        if let Some(next) = next {
            self[next].previous = previous;
        }
    }

    /// Takes the first listed child off its parent's list, as if it were marked and deleted.
    #[inline(always)]
    pub fn detach_first(&mut self, parent: NodeId, child: NodeId) {
        let next = self[child].next;
        self[parent].first_child = next;
        if let Some(next) = next {
            self[next].previous = None;
        }
    }

    /// The part of the arena that holds no node.
    pub fn spare_bytes(&self) -> u64 {
        ((self.nodes.capacity() - self.used as usize) * size_of::<Node>()) as u64
    }

    /// The arena from `position` on, free nodes included.
    pub fn from(&self, position: usize) -> &[Node] {
        self.nodes.get(position..).unwrap_or_default()
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    #[inline(always)]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl IndexMut<NodeId> for Tree {
    #[inline(always)]
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.index()]
    }
}
