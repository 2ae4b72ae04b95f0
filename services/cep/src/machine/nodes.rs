//! Adding and removing nodes, and keeping their records true.
//!
//! These changes need no journal. A parent's record is written before any that names it and erased
//! after the last, so the records form a tree after every single write.

use skerry::cep::Metadata;
use zerocopy::{FromZeros, IntoBytes};

use super::Machine;
use crate::format::{RealmId, Record, RecordId, kind};
use crate::medium::Medium;
use crate::slab::Weak;
use crate::tree::{Holder, Node, NodeId, Place, State};

impl<M: Medium> Machine<M> {
    /// Room for it must have been reserved.
    #[inline]
    pub(super) fn add_child(&mut self, parent: NodeId, with: Metadata, holder: Holder) -> NodeId {
        let allocation = self.tree[parent].allocation;
        let child = self.tree.insert(Node::new(with, holder, allocation));
        self.tree.attach(child, parent);
        self.made += 1;
        if let Some(allocation) = allocation {
            self.allocations[allocation].anchors += u32::from(holder.is_anchor());
            self.note_use(allocation);
        }
        child
    }

    /// Gives a node one of the reserved records, which has yet to be written. `realm` pays, unless
    /// the node stands for an allocation.
    pub(super) fn take_record(&mut self, id: NodeId, realm: RealmId) -> RecordId {
        let (node, record) = (&mut self.tree[id], self.store.take_record());
        let own = node.allocation.filter(|_| node.holder == Holder::Server);
        let realm = own.map_or(realm, |allocation| self.allocations[allocation].realm);
        node.record = Some((record, realm));
        self.realms[realm].charge_record();
        record
    }

    pub(super) fn record_of(&self, id: NodeId) -> Record {
        let node = &self.tree[id];
        let is_type = node.allocation.is_some_and(|it| self.allocations[it].extent.is_none());
        let (kind, place) = match node.holder {
            Holder::Server => (if is_type { kind::TYPE } else { kind::MEMORY }, 0),
            Holder::Client(..) | Holder::Nobody => (kind::ANCESTOR, 0),
            Holder::Stored(Place::Slot(slot)) => (kind::SLOT, slot.0),
            Holder::Stored(Place::Root(name)) => (kind::ROOT, name.0.get().into()),
        };
        let parent = node.parent.and_then(|parent| self.tree[parent].record);
        let Metadata { base, len, permissions, sealed } = node.capability;
        Record {
            kind,
            state: node.state as u8,
            realm: node.record.map_or(0, |(_, realm)| realm.0),
            permissions: permissions.bits().into(),
            parent: parent.map_or(0, |(record, _)| record.0.get()).into(),
            base: base.into(),
            len: len.into(),
            sealed: sealed.map_or(0, |sealed| sealed.0.get()).into(),
            place: place.into(),
            ..Record::new_zeroed()
        }
    }

    /// Writes a node's record, if it has one.
    #[inline]
    pub(super) fn save(&mut self, id: NodeId) {
        if let Some((record, _)) = self.tree[id].record {
            self.store.write_record(record, self.record_of(id).as_bytes());
        }
    }

    /// Removes a node that has no children. Returns its parent.
    pub(super) fn remove(&mut self, id: NodeId) -> Option<NodeId> {
        if let Some((record, realm)) = self.tree[id].record {
            self.store.erase_record(record);
            self.realms[realm].refund_record();
        }
        let parent = self.tree.detach(id);
        self.tree.remove(id);
        parent
    }

    /// Notes that a node no longer keeps its allocation alive.
    pub(super) fn unanchor(&mut self, id: NodeId) {
        let Node { holder, allocation: Some(allocation), .. } = self.tree[id] else { return };
        let anchors = &mut self.allocations[allocation].anchors;
        *anchors -= u32::from(holder.is_anchor());
        self.garbage.may_have_cycles |= *anchors == 0;
    }

    /// Takes a node from its holder, which has already forgotten it.
    pub(super) fn disown(&mut self, id: NodeId) -> Weak<Node> {
        self.unanchor(id);
        self.tree[id].holder = Holder::Nobody;
        self.tree.downgrade(id)
    }

    /// Invalidates a handle's node. Its record, if it has one, stays the same.
    pub(super) fn vacate(&mut self, id: NodeId) {
        self.disown(id);
        self.tidy(id);
    }

    pub(super) fn tidy_if_there(&mut self, node: Weak<Node>) {
        if let Some(id) = self.tree.upgrade(node) {
            self.tidy(id);
        }
    }

    /// Removes a node that has lost its holder or a child, if it is no longer needed.
    pub(super) fn tidy(&mut self, id: NodeId) {
        let mut next = Some(id);
        while let Some(id) = next {
            let Node { holder, state, first_child, parent, .. } = self.tree[id];
            if holder == Holder::Server && first_child.is_none() {
                return self.doom(id);
            }
            if holder != Holder::Nobody
                || state.is_being_swept()
                || self.tree.has_several_children(id)
            {
                return;
            }
            if let Some((heir, parent)) = first_child.zip(parent) {
                self.tree.detach(heir);
                self.tree.attach(heir, parent);
                self.save(heir);
            }
            next = self.remove(id).filter(|_| first_child.is_none());
        }
    }

    /// Revokes a node that has no children. Returns its parent, which it does not tidy.
    pub(super) fn kill(&mut self, id: NodeId) -> Option<NodeId> {
        self.unanchor(id);
        match self.tree[id].holder {
            Holder::Client(seat, position) => {
                self.close_window(seat, position);
                self.clients[seat].table.set(position, None);
                self.remove(id)
            }
            Holder::Stored(_) => {
                let parent = self.tree.detach(id);
                let node = &mut self.tree[id];
                (node.state, node.allocation) = (State::Revoked, None);
                self.save(id);
                parent
            }
            Holder::Server | Holder::Nobody => self.remove(id),
        }
    }
}
