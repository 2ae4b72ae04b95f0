//! What a kernel keeps for each PE of its group.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

use skerry_abi::control::PePages;
use skerry_abi::dtu::Ticket;
use skerry_abi::object::{Kind, Limits};
use skerry_abi::syscall::{ExitStatus, Reply, Syscall};
use skerry_abi::{Error, Key, PeId, ProgramName, Result, Selector, Span, VpeId};

use crate::exchange::Exchange;
use crate::notice::Notices;
use crate::space::AddressSpace;
use crate::tree::NodeId;
use crate::{Fabric, Kernel};

/// A PE's place in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u8);

impl Slot {
    /// The kernel's own PE, which holds its loans.
    pub const KERNEL: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Free,
    Kernel,
    Loading,
    Running,
    /// Stopped, while what it holds is revoked.
    Exiting(ExitStatus),
    /// Only its life is left, until its creator's kernel has been told.
    Ended(ExitStatus),
}

/// A system call that could not be answered at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Suspended {
    /// Waits until the node is deleted or, if it is being pruned, childless.
    Revoke(NodeId),
    /// Named a reserved selector, and is tried again when a reservation ends.
    Reservation(Box<Syscall>),
    Exchange(Exchange),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Vpe {
    pub id: VpeId,
    pub stage: Stage,
    pub name: ProgramName,
    /// The next object id. It outlasts the VPE, so that no key repeats.
    next_object: u64,
    pub life: Option<NodeId>,
    pub selectors: Vec<Option<NodeId>>,
    pub limits: Limits,
    pub used: Limits,
    /// How much of `used.capabilities` pays for tables and not for nodes.
    pub table_units: u32,
    /// The reply right of its latest system call other than a listen or an answer.
    pub ticket: Ticket,
    pub suspended: Option<Suspended>,
    pub notices: Notices,
    /// Whether the work queue has an entry for its exit.
    pub queued: bool,
    pub space: AddressSpace,
    pub pages: PePages,
    /// Its endpoint table, once that has outgrown the one in `pages`.
    pub endpoint_table: Option<Span>,
    /// The slots of its receive gates.
    pub slots: Vec<(NodeId, Span)>,
}

impl Vpe {
    fn free(id: VpeId, next_object: u64) -> Self {
        Self {
            id,
            stage: Stage::Free,
            name: ProgramName::new(""),
            next_object,
            life: None,
            selectors: Vec::new(),
            limits: Limits::ZERO,
            used: Limits::ZERO,
            table_units: 0,
            ticket: Ticket::default(),
            suspended: None,
            notices: Notices::default(),
            queued: false,
            space: AddressSpace::default(),
            pages: PePages::default(),
            endpoint_table: None,
            slots: Vec::new(),
        }
    }

    /// Makes the PE available to a VPE with the next id.
    pub fn recycle(&mut self) {
        debug_assert_eq!(self.used, Limits::ZERO, "every charge has its refund");
        *self = Self::free(VpeId::new(self.pe(), self.id.earlier() + 1), self.next_object);
    }

    pub fn pe(&self) -> PeId {
        self.id.pe()
    }

    pub fn is_alive(&self) -> bool {
        matches!(self.stage, Stage::Loading | Stage::Running)
    }

    #[inline(always)]
    pub fn new_key(&mut self, kind: Kind) -> Result<Key> {
        if self.next_object == Key::OBJECT_LIMIT {
            return Err(Error::KernelFull);
        }
        self.next_object += 1;
        Ok(Key::new(self.id, kind, self.next_object - 1))
    }

    #[inline(always)]
    pub fn node_at(&self, selector: Selector) -> Option<NodeId> {
        *self.selectors.get(selector.index())?
    }

    /// Ends its suspended system call.
    #[inline(always)]
    pub fn resume(&mut self, fabric: &mut impl Fabric, reply: &Result<Reply>) {
        self.suspended = None;
        if self.stage == Stage::Running {
            fabric.reply(self.ticket, reply);
        }
    }
}

/// One record for each PE, by [`Slot`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Vpes(Vec<Vpe>);

impl Vpes {
    pub fn new(pes: impl Iterator<Item = PeId>) -> Self {
        let mut vpes = Self(pes.map(|pe| Vpe::free(VpeId::new(pe, 0), 0)).collect());
        let kernel = &mut vpes[Slot::KERNEL];
        (kernel.stage, kernel.limits) = (Stage::Kernel, Limits::NONE);
        kernel.name = ProgramName::new("kernel");
        vpes
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Vpe)> {
        self.0.iter().enumerate().map(|(slot, vpe)| (Slot(slot as u8), vpe))
    }
}

impl Index<Slot> for Vpes {
    type Output = Vpe;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &Vpe {
        &self.0[usize::from(slot.0)]
    }
}

impl IndexMut<Slot> for Vpes {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut Vpe {
        &mut self.0[usize::from(slot.0)]
    }
}

impl Kernel {
    /// The slot of a VPE of this group, unless it has ended.
    pub(crate) fn alive(&self, id: VpeId) -> Result<Slot> {
        let slot = self.membership.slot(id.pe());
        let vpe = &self.vpes[slot];
        if vpe.id == id && vpe.is_alive() { Ok(slot) } else { Err(Error::PeerGone) }
    }

    /// The slot of a message's sender, unless the message outlived it.
    #[inline(always)]
    pub(crate) fn running(&self, id: VpeId) -> Option<Slot> {
        let slot = self.membership.slot(id.pe());
        (self.vpes[slot].id == id && self.vpes[slot].stage == Stage::Running).then_some(slot)
    }
}
