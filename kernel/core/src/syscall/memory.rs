//! Calls that allocate and map memory.

use skerry_abi::control::Control;
use skerry_abi::object::Object;
use skerry_abi::{Error, PAGE_SIZE, Region, Rights, Selector, Span, layout};

use super::{Checked, Handled};
use crate::exchange::Exchange;
use crate::space::check_access;
use crate::tree::{NodeId, Parent, Role, State};
use crate::vpe::Slot;
use crate::{Ask, Fabric, Kernel};

impl Kernel {
    pub(super) fn allocate(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        into: Selector,
        bytes: u64,
    ) -> Checked<Handled> {
        let bytes = match bytes {
            0 => return Err(Error::OutOfRange.into()),
            _ if bytes > layout::USER.len => return Err(Error::OutOfMemory.into()),
            _ => bytes.next_multiple_of(PAGE_SIZE),
        };
        self.check_memory(slot, bytes)?;
        let placeholder = Object::Memory(Region::dram(Span::new(0, bytes)));
        let id = self.create(slot, Some(into), placeholder, Rights::ACCESS | Rights::PASS)?;
        self.vpes[slot].used.memory_bytes += bytes;

        let node = &mut self.tree[id];
        if let Ok(pages) = self.dram.allocate_data(bytes) {
            (node.role, node.object) = (Role::Owner, Object::Memory(Region::dram(pages)));
            fabric.control(Control::Zero { pages });
            return Ok(Handled::Done);
        }
        // The search starts here, where it fails again, so one kernel needs no case of its own.
        (node.role, node.state) = (Role::Borrower, State::Reserved);
        let exchange = Exchange::new(node.key, Ask::Borrow { bytes }, self.group);
        let untried = self.membership.groups().without(self.group);
        self.ask(fabric, slot, &Exchange { reserved: Some(id), untried, ..exchange })
    }

    pub(super) fn map(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        memory: Option<(Selector, u64)>,
        into: Selector,
        addresses: Span,
        access: Rights,
    ) -> Checked<Handled> {
        let (mut parent, mut pages, mut rights) = (None, None, Rights::empty());
        if let Some((memory, offset)) = memory {
            let id = self.usable(slot, memory)?;
            let Object::Memory(region) = self.tree[id].object else {
                return Err(Error::WrongKind.into());
            };
            (parent, rights) = (Some(id), self.tree[id].rights & Rights::ACCESS);
            pages = Some(region.narrow(Span::new(offset, addresses.len))?);
            check_access(rights, Rights::READ)?;
        }
        check_access(rights, access)?;
        self.make_room(slot, into)?;
        self.map_pages(fabric, slot, addresses, pages, access)?;

        let mapping = self.create(slot, Some(into), Object::Mapping(addresses), rights)?;
        if let Some(parent) = parent {
            self.tree.attach(parent, mapping);
        }
        Ok(Handled::Done)
    }

    /// The second part becomes a sibling, so the parent has to be the caller's own.
    pub(super) fn split(
        &mut self,
        slot: Slot,
        mapping: Selector,
        offset: u64,
        into: Selector,
    ) -> Checked<Handled> {
        let (id, addresses) = self.mapping(slot, mapping)?;
        let head = addresses.narrow(Span::new(0, offset))?;
        let tail = Span::new(head.end(), addresses.len - offset);
        if !head.is_pages() || !tail.is_pages() {
            return Err(Error::Unaligned.into());
        }
        let (object, rights) = (Object::Mapping(tail), self.tree[id].rights);
        match self.tree[id].parent {
            Parent::None => self.create(slot, Some(into), object, rights),
            Parent::Local(parent) if self.tree[parent].holder == slot => {
                match self.tree[parent].state {
                    State::Live => self.create_child(parent, into, object, rights),
                    _ => Err(Error::Revoked),
                }
            }
            _ => Err(Error::MissingRight),
        }?;
        self.tree[id].object = Object::Mapping(head);
        [head, tail].into_iter().for_each(|part| self.vpes[slot].space.occupy(part));
        Ok(Handled::Done)
    }

    pub(super) fn protect(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        mapping: Selector,
        access: Rights,
    ) -> Checked<Handled> {
        let (id, addresses) = self.mapping(slot, mapping)?;
        let rights = self.tree[id].rights;
        check_access(rights, access)?;
        if rights.contains(Rights::READ) {
            fabric.control(Control::Protect { pe: self.vpes[slot].pe(), addresses, access });
        }
        Ok(Handled::Done)
    }

    fn mapping(&self, slot: Slot, selector: Selector) -> Checked<(NodeId, Span)> {
        let id = self.usable(slot, selector)?;
        let Object::Mapping(addresses) = self.tree[id].object else {
            return Err(Error::WrongKind.into());
        };
        Ok((id, addresses))
    }
}
