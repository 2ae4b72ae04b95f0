//! Distributed data lookup: from a key to its kernel.

use alloc::vec::Vec;
use core::hash::{Hash, Hasher};

use skerry_abi::boot::Topology;
use skerry_abi::{GroupId, PeId};

use crate::vpe::Slot;

/// Which kernel owns each PE, and so each key. Every kernel has a copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Membership {
    pes: Vec<(GroupId, Slot)>,
    kernels: Vec<PeId>,
}

impl Membership {
    pub fn new(topology: Topology) -> Self {
        let group = |group| (0..topology.pes_per_group).map(move |slot| (group, Slot(slot)));
        Self {
            pes: topology.group_ids().flat_map(group).collect(),
            kernels: topology.group_ids().map(|group| topology.kernel_pe(group)).collect(),
        }
    }

    pub fn owner(&self, pe: PeId) -> GroupId {
        self.pes[pe.index()].0
    }

    /// Where its owner keeps the PE's record.
    pub fn slot(&self, pe: PeId) -> Slot {
        self.pes[pe.index()].1
    }

    pub fn kernel_pe(&self, group: GroupId) -> PeId {
        self.kernels[group.index()]
    }

    pub fn groups(&self) -> Groups {
        Groups(u64::MAX >> (64 - self.kernels.len()))
    }
}

/// A set of groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Groups(u64);

impl Groups {
    pub const NONE: Self = Self(0);

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, group: GroupId) -> bool {
        self.0.checked_shr(group.0.into()).is_some_and(|bits| bits & 1 == 1)
    }

    pub fn with(self, group: GroupId) -> Self {
        Self(self.0 | 1 << group.0)
    }

    pub fn without(self, group: GroupId) -> Self {
        Self(self.0 & !(1 << group.0))
    }

    pub fn except(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    /// The first member from `start` on, going round.
    pub fn first_from(self, start: GroupId) -> Option<GroupId> {
        let distance = self.0.rotate_right(start.0.into()).trailing_zeros() as u8;
        (!self.is_empty()).then(|| GroupId((start.0 + distance) % 64))
    }

    pub fn iter(mut self) -> impl Iterator<Item = GroupId> {
        core::iter::from_fn(move || {
            self.first_from(GroupId(0)).inspect(|&first| self = self.without(first))
        })
    }
}

/// State that follows from the rest, or that decides nothing. Comparing and hashing skip it.
#[derive(Clone, Debug, Default)]
pub struct Aside<T>(pub T);

impl<T> PartialEq for Aside<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Aside<T> {}

impl<T> Hash for Aside<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
