//! Calls that make gates, service instances and sessions. All descend from a receive gate.

use skerry_abi::control::{Binding, Control, Slots};
use skerry_abi::dtu::MAX_MESSAGE_BYTES;
use skerry_abi::object::{Channel, Gate, Object};
use skerry_abi::syscall::SESSION_CREDITS;
use skerry_abi::{Badge, Error, Generation, Label, NameId, PhysAddr, Result, Rights, Selector};

use super::{Checked, Handled};
use crate::tree::{NodeId, Role};
use crate::vpe::Slot;
use crate::{Fabric, Kernel};

impl Kernel {
    pub(super) fn create_receive_gate(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        into: Selector,
        count: u16,
        max_message_bytes: u16,
    ) -> Checked<Handled> {
        if into.0 >= Selector::WAITABLE {
            return Err(Error::BadSelector.into());
        }
        if count == 0 || usize::from(max_message_bytes) > MAX_MESSAGE_BYTES {
            return Err(Error::OutOfRange.into());
        }
        // A fresh object id is also a generation that the endpoint has not had.
        let generation = Generation(self.request_id(slot)?.object() as u32);
        let pe = self.vpes[slot].pe();
        let gate = Gate { pe, endpoint: into.0 as u8, generation, max_message_bytes };
        let pages = self.take_pages(slot, Slots::bytes(count, max_message_bytes))?;
        let created =
            self.create(slot, Some(into), Object::ReceiveGate(gate), Rights::PASS | Rights::KEEP);
        let id = created.inspect_err(|_| self.return_pages(slot, pages))?;

        self.tree[id].active = true;
        self.vpes[slot].slots.push((id, pages));
        let slots = Slots { base: PhysAddr(pages.start), count, max_message_bytes };
        fabric.control(Control::Configure {
            pe,
            endpoint: into,
            binding: Binding::Receive { generation, slots },
        });
        Ok(Handled::Done)
    }

    /// Frees the slots of a deleted receive gate.
    pub(crate) fn return_slots(&mut self, slot: Slot, gate: NodeId) {
        let slots = &mut self.vpes[slot].slots;
        if let Some(position) = slots.iter().position(|&(owner, _)| owner == gate) {
            let (_, pages) = slots.remove(position);
            self.return_pages(slot, pages);
        }
    }

    pub(super) fn create_send_gate(
        &mut self,
        slot: Slot,
        gate: Selector,
        into: Selector,
        label: Label,
        credits: u8,
    ) -> Checked<Handled> {
        let (parent, gate) = self.receive_gate(slot, gate)?;
        if credits == 0 {
            return Err(Error::OutOfRange.into());
        }
        self.create_child(
            parent,
            into,
            Object::SendGate(Channel { gate, label, credits }),
            Rights::PASS,
        )?;
        Ok(Handled::Done)
    }

    pub(super) fn register(
        &mut self,
        slot: Slot,
        name: Selector,
        gate: Selector,
        into: Selector,
    ) -> Checked<Handled> {
        let (name, _) = self.single_name(self.usable(slot, name)?, Rights::SERVE)?;
        let (parent, gate) = self.receive_gate(slot, gate)?;
        let instance = self.create_child(
            parent,
            into,
            Object::Service { gate, name },
            self.tree[parent].rights,
        )?;
        self.instances.insert((name, self.tree[instance].key), gate);
        Ok(Handled::Done)
    }

    pub(super) fn create_session(
        &mut self,
        slot: Slot,
        parent: Selector,
        into: Selector,
        label: Label,
    ) -> Checked<Handled> {
        let parent = self.usable(slot, parent)?;
        let (Object::Service { gate, .. } | Object::ReceiveGate(gate)) = self.tree[parent].object
        else {
            return Err(Error::WrongKind.into());
        };
        let object = Object::Session(Channel { gate, label, credits: SESSION_CREDITS });
        let session = self.create_child(parent, into, object, self.tree[parent].rights)?;
        self.tree[session].role = Role::Watched;
        Ok(Handled::Done)
    }

    fn receive_gate(&self, slot: Slot, selector: Selector) -> Checked<(NodeId, Gate)> {
        let id = self.usable(slot, selector)?;
        let Object::ReceiveGate(gate) = self.tree[id].object else {
            return Err(Error::WrongKind.into());
        };
        Ok((id, gate))
    }

    /// The name and badge of a capability to exactly one name, if it has `rights`.
    pub(super) fn single_name(
        &self,
        id: NodeId,
        rights: Rights,
    ) -> Result<(NameId, Option<Badge>)> {
        let node = &self.tree[id];
        match node.object {
            Object::Name { names, .. } if names.len != 1 => Err(Error::OutOfRange),
            Object::Name { .. } if !node.rights.contains(rights) => Err(Error::MissingRight),
            Object::Name { names, badge } => Ok((NameId(names.start as u16), badge)),
            _ => Err(Error::WrongKind),
        }
    }
}
