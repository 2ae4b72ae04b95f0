//! The usual revokes, without the work queue and the backlogs.
//!
//! Each shortcut does what those would have done within the same event. Where it does not apply,
//! it changes nothing and returns `false`.

use skerry_abi::object::Object;
use skerry_abi::syscall::Reply;
use skerry_abi::{GroupId, Key, Selector};

use crate::tree::{NodeId, Parent, Role, State};
use crate::vpe::Slot;
use crate::{Fabric, Kernel, Keys, Message};

impl Kernel {
    /// Where a node is held, if nothing but that selector depends on it.
    #[inline(always)]
    fn leaf(&self, id: NodeId) -> Option<(Slot, Selector)> {
        let node = &self.tree[id];
        let (Role::Plain, State::Live, Object::Memory(_), Some(selector)) =
            (node.role, node.state, &node.object, node.selector)
        else {
            return None;
        };
        // An exit shortens its holder's table.
        let is_listed = selector.index() < self.vpes[node.holder].selectors.len();
        (!node.active && !node.queued && node.is_childless() && is_listed)
            .then_some((node.holder, selector))
    }

    #[inline(always)]
    fn delete_leaf(&mut self, id: NodeId, (slot, selector): (Slot, Selector)) {
        self.vpes[slot].selectors[selector.index()] = None;
        self.traffic.0.revoked += 1;
        self.release(id);
    }

    /// Deletes the first child of a node that is being visited, if it is a leaf.
    #[inline(always)]
    pub(super) fn take_leaf(&mut self, parent: NodeId, id: NodeId) -> bool {
        let Some(place) = self.leaf(id) else { return false };
        self.tree.detach_first(parent, id);
        self.delete_leaf(id, place);
        true
    }

    /// Deletes a leaf that its parent's kernel asks for, and sends the unlink.
    #[inline(always)]
    pub(crate) fn take_remote_leaf(
        &mut self,
        fabric: &mut impl Fabric,
        from: GroupId,
        key: Key,
    ) -> bool {
        let Some(id) = self.tree.find(key) else { return false };
        let Some(place) = self.leaf(id) else { return false };
        let sent = self.send_at_once(fabric, from, &Message::Unlink(Keys::one(key)));
        if sent {
            self.tree.unpublish(key);
            self.delete_leaf(id, place);
        }
        sent
    }

    /// Marks a node's only unmarked child and asks for it, if that is in another group.
    #[inline(always)]
    pub(super) fn ask_for_only_child(&mut self, fabric: &mut impl Fabric, id: NodeId) -> bool {
        let Some(child) = self.tree[id].unmarked_child() else { return false };
        let edge = &self.tree[child];
        if edge.role != Role::Edge || !edge.is_last_sibling() {
            return false;
        }
        let (to, request) =
            (self.membership.owner(edge.key.pe()), Message::Revoke(Keys::one(edge.key)));
        let sent = self.send_at_once(fabric, to, &request);
        if sent {
            self.tree.mark(child);
        }
        sent
    }

    /// Deletes an unlinked edge and replies, if a revoke of its parent's children waits for it alone.
    #[inline(always)]
    pub(super) fn finish_pruning(&mut self, fabric: &mut impl Fabric, edge: NodeId) -> bool {
        let (Parent::Local(id), false) = (self.tree[edge].parent, self.tree[edge].queued) else {
            return false;
        };
        let parent = &mut self.tree[id];
        let is_last = parent.dying == 1 && parent.unmarked_child().is_none() && !parent.queued;
        if parent.state != State::Pruning || !is_last {
            return false;
        }
        (parent.state, parent.dying) = (State::Live, 0);
        self.vpes[parent.holder].resume(fabric, &Ok(Reply::Done));
        self.release(edge);
        self.report_if_abandoned(fabric, id);
        true
    }
}
