//! Revocation: mark downwards, ask other kernels, sweep upwards.
//!
//! A marked node is unusable at once, but stays linked to its parent until its whole subtree is
//! gone. So a revoke that meets another one simply waits for the same nodes.

mod shortcuts;

use skerry_abi::control::Control;
use skerry_abi::object::Object;
use skerry_abi::syscall::{ExitStatus, Reply, Scope};
use skerry_abi::{Error, Key, Rights};

use crate::link::Entry;
use crate::tree::{NodeId, Parent, Role, State};
use crate::vpe::{Slot, Stage, Suspended};
use crate::{Fabric, Kernel};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Mark this node's children if it is being revoked, then see whether it is finished.
    Node(NodeId),
    Exit(Slot),
}

impl Kernel {
    /// Starts a revoke for the node's holder, and replies when it is complete.
    #[inline(always)]
    pub(crate) fn revoke(&mut self, fabric: &mut impl Fabric, id: NodeId, scope: Scope) {
        let node = &mut self.tree[id];
        self.vpes[node.holder].suspended = Some(Suspended::Revoke(id));
        match (node.state, scope) {
            (State::Live, Scope::Whole) => {
                // Marking comes before asking, unless it has nothing to take away.
                if !node.active && matches!(node.object, Object::Memory(_)) {
                    self.ask_for_only_child(fabric, id);
                }
                self.mark(fabric, id);
            }
            (State::Live, Scope::Children) => {
                node.state = State::Pruning;
                if !self.ask_for_only_child(fabric, id) {
                    self.schedule(id);
                }
            }
            // Another revoke came first, and this one ends with it.
            _ => {}
        }
    }

    /// The parent's kernel asks for a child to be revoked.
    pub(crate) fn revoke_key(&mut self, fabric: &mut impl Fabric, key: Key) {
        // For an unknown or marked key, the unlink is on its way or will be.
        if let Some(id) = self.tree.find(key)
            && self.tree[id].is_usable()
        {
            self.mark(fabric, id);
        }
    }

    /// A child in another group is gone, with its whole subtree.
    #[inline(always)]
    pub(crate) fn unlink(
        &mut self,
        fabric: &mut impl Fabric,
        key: Key,
        status: Option<ExitStatus>,
    ) {
        let edge = self.tree.unpublish(key).expect("each edge is unlinked once");
        if self.tree[edge].state == State::Live {
            self.tree.mark(edge);
        }
        if status.is_some() || !self.finish_pruning(fabric, edge) {
            self.leave_parent(fabric, edge, status);
        }
    }

    /// Makes an unmarked node unusable, and sees to it that its subtree follows.
    #[inline(always)]
    pub(crate) fn mark(&mut self, fabric: &mut impl Fabric, id: NodeId) {
        self.tree.mark(id);
        let node = &mut self.tree[id];
        if node.role == Role::Edge {
            node.queued = true;
            return self.links.push(self.membership.owner(node.key.pe()), Entry::Revoke(id));
        }
        self.retire(fabric, id);
    }

    /// The rest of marking, for a node that is not an edge.
    #[inline(never)]
    fn retire(&mut self, fabric: &mut impl Fabric, id: NodeId) {
        self.disable(fabric, id);
        let node = &self.tree[id];
        if node.unmarked_child().is_some() {
            self.schedule(id);
        } else if node.dying == 0 && !node.queued {
            self.delete(fabric, id);
        }
    }

    /// Takes away every use of a node: its endpoint, its pages, and what waits on it.
    #[inline(always)]
    fn disable(&mut self, fabric: &mut impl Fabric, id: NodeId) {
        let node = &self.tree[id];
        let (slot, role) = (node.holder, node.role);
        if let (true, Some(endpoint)) = (node.active, node.selector) {
            fabric.control(Control::Invalidate { pe: node.key.pe(), endpoint });
        }
        match node.object {
            Object::Mapping(addresses) => {
                self.vpes[slot].space.vacate(addresses);
                if node.rights.contains(Rights::READ) {
                    fabric.control(Control::Unmap { pe: node.key.pe(), addresses });
                }
            }
            Object::ReceiveGate(gate) => self.turn_away(fabric, slot, Some(gate)),
            Object::Service { name, .. } => drop(self.instances.remove(&(name, node.key))),
            Object::Vpe(_) if role == Role::Life => self.stop(fabric, slot, ExitStatus::Killed),
            Object::Vpe(_) | Object::Session(_) | Object::Name { .. } => {
                self.vpes[slot].notices.forget(node.key);
                if matches!(&self.vpes[slot].suspended, Some(Suspended::Exchange(exchange)) if exchange.via == Some(id))
                {
                    self.cancel(fabric, slot, Error::Revoked);
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    pub(crate) fn schedule(&mut self, id: NodeId) {
        if !core::mem::replace(&mut self.tree[id].queued, true) {
            self.work.push_back(Work::Node(id));
        }
    }

    /// Does a bounded part of the queued work. What is unfinished goes to the back.
    #[inline(never)]
    pub(crate) fn step(&mut self, fabric: &mut impl Fabric) {
        let mut budget = self.config.nodes_per_step;
        while budget > 0
            && let Some(work) = self.work.pop_front()
        {
            let before = budget;
            match work {
                Work::Node(id) => self.visit(fabric, id, &mut budget),
                Work::Exit(slot) => self.continue_exit(fabric, slot, &mut budget),
            }
            budget = budget.min(before - 1);
        }
    }

    fn visit(&mut self, fabric: &mut impl Fabric, id: NodeId, budget: &mut u32) {
        while self.tree[id].state != State::Live
            && let Some(child) = self.tree[id].unmarked_child()
        {
            if *budget == 0 {
                return self.work.push_back(Work::Node(id));
            }
            *budget -= 1;
            if !self.take_leaf(id, child) {
                self.mark(fabric, child);
            }
        }

        let node = &mut self.tree[id];
        node.queued = false;
        if !node.is_childless() {
            return;
        }
        match node.state {
            State::Marked => self.delete(fabric, id),
            _ if node.role == Role::Loan => self.mark(fabric, id),
            state => {
                node.state = State::Live;
                if state == State::Pruning {
                    self.vpes[node.holder].resume(fabric, &Ok(Reply::Done));
                }
                self.report_if_abandoned(fabric, id);
            }
        }
    }

    /// Removes a marked node whose subtree is gone. Only now can its memory be used again.
    #[inline(always)]
    fn delete(&mut self, fabric: &mut impl Fabric, id: NodeId) {
        self.traffic.0.revoked += 1;
        let node = &self.tree[id];
        let (slot, selector) = (node.holder, node.selector);
        let mut status = None;
        match (node.role, &node.object) {
            (Role::Owner, Object::Memory(region)) => self.return_pages(slot, region.span),
            (Role::Loan, Object::Memory(region)) => self.dram.free(region.span),
            (Role::Borrower, Object::Memory(region)) => {
                self.vpes[slot].used.memory_bytes -= region.span.len
            }
            (Role::Life, _) => {
                if let Stage::Ended(ended) = self.vpes[slot].stage {
                    status = Some(ended);
                }
            }
            (_, Object::ReceiveGate(_)) => self.return_slots(slot, id),
            _ => {}
        }

        let vpe = &mut self.vpes[slot];
        if let Some(entry) = selector.and_then(|selector| vpe.selectors.get_mut(selector.index())) {
            *entry = None;
        }
        if matches!(vpe.suspended, Some(Suspended::Revoke(awaited)) if awaited == id) {
            vpe.resume(fabric, &Ok(Reply::Done));
        }
        self.leave_parent(fabric, id, status);
    }

    /// The last step for a node or an edge. `status` is given if it stood for a VPE's life.
    #[inline(always)]
    fn leave_parent(&mut self, fabric: &mut impl Fabric, id: NodeId, status: Option<ExitStatus>) {
        match self.tree[id].parent {
            Parent::None => {}
            Parent::Local(parent) => {
                let node = &mut self.tree[parent];
                node.dying -= 1;
                let waits =
                    node.state != State::Live || matches!(node.role, Role::Loan | Role::Watched);
                if waits && node.is_childless() {
                    self.schedule(parent);
                }
                if let Some(status) = status {
                    self.report_exit(fabric, parent, status);
                }
            }
            Parent::Remote(parent) => {
                self.tree[id].queued = true;
                let key = self.tree[id].key;
                self.tree.unpublish(key);
                let entry = if status.is_some() { Entry::Exited(id) } else { Entry::Unlink(id) };
                self.links.push(self.membership.owner(parent.pe()), entry);
            }
        }
        if self.tree[id].queued {
            self.tree[id].state = State::Gone;
        } else {
            self.release(id);
        }
    }
}
