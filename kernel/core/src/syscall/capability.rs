//! Calls on a capability of any kind: derive, activate and describe.

use skerry_abi::control::{Binding, Control, ENDPOINT_BYTES, PePages};
use skerry_abi::object::{Narrowing, Object};
use skerry_abi::syscall::Description;
use skerry_abi::{Error, PhysAddr, Result, Selector, Span};

use super::{Checked, Handled};
use crate::tree::{NodeId, Role};
use crate::vpe::Slot;
use crate::{Fabric, Kernel};

impl Kernel {
    pub(super) fn derive(
        &mut self,
        slot: Slot,
        from: Selector,
        into: Selector,
        narrowing: &Narrowing,
    ) -> Checked<Handled> {
        let parent = self.usable(slot, from)?;
        let object = self.tree[parent].object.narrow(narrowing)?;
        let child =
            self.create_child(parent, into, object, self.tree[parent].rights & narrowing.rights)?;
        if matches!(object, Object::SendGate(_) | Object::Session(_)) {
            self.tree[child].role = Role::Spare;
        }
        Ok(Handled::Done)
    }

    pub(super) fn description(&self, id: NodeId) -> Description {
        let node = &self.tree[id];
        Description {
            key: node.key,
            object: node.object,
            rights: node.rights,
            has_children: !node.is_childless(),
        }
    }

    /// Configures a live node's endpoint. Doing so only once is what keeps credits from being minted.
    pub(crate) fn activate(&mut self, fabric: &mut impl Fabric, id: NodeId) -> Result<()> {
        let node = &self.tree[id];
        let (slot, pe, rights) = (node.holder, node.key.pe(), node.rights);
        let Some(endpoint) = node.selector.filter(|_| !node.active) else { return Ok(()) };
        let binding = match node.object {
            _ if node.role == Role::Spare => return Err(Error::MissingRight),
            Object::Memory(region) => Binding::Memory { region, rights },
            Object::SendGate(channel) | Object::Session(channel) => Binding::Send(channel),
            Object::Ports(ports) => Binding::Ports { ports, rights },
            Object::Interrupt(lines) if lines.len != 1 => return Err(Error::OutOfRange),
            Object::Interrupt(_) if endpoint.0 >= Selector::WAITABLE => {
                return Err(Error::BadSelector);
            }
            Object::Interrupt(lines) => Binding::Interrupt { line: lines.start as u8 },
            _ => return Err(Error::WrongKind),
        };
        let reaches = |table: Span| u64::from(endpoint.0) * ENDPOINT_BYTES < table.len;
        if endpoint.0 >= PePages::FIRST_ENDPOINTS
            && !self.vpes[slot].endpoint_table.is_some_and(reaches)
        {
            self.grow_endpoints(fabric, slot, endpoint)?;
        }
        self.tree[id].active = true;
        fabric.control(Control::Configure { pe, endpoint, binding });
        Ok(())
    }

    /// Makes a VPE's endpoint table reach `last`.
    #[inline(never)]
    fn grow_endpoints(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        last: Selector,
    ) -> Result<()> {
        let count = (last.0 + 1).next_power_of_two();
        let bytes = u64::from(count) * ENDPOINT_BYTES;
        let table = self.take_pages(slot, bytes)?;
        fabric.control(Control::GrowEndpoints {
            pe: self.vpes[slot].pe(),
            table: PhysAddr(table.start),
            count,
        });
        if let Some(old) = self.vpes[slot].endpoint_table.replace(table) {
            self.return_pages(slot, old);
        }
        Ok(())
    }
}
