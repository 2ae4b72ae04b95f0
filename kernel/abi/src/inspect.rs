//! What a kernel tells about itself. Listings are read one record at a time, so a busy system
//! may change in between.

use serde::{Deserialize, Serialize};

use crate::object::{Limits, Object};
use crate::packed::Packed;
use crate::{GroupId, Key, PeId, ProgramName, Rights, Selector, VpeId};

/// A place in a listing. The first is `Cursor(0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub struct Cursor(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Query {
    Kernel,
    Vpe(Cursor),
    Capability(Cursor),
}

/// The answer to a [`Query`], with the cursor of the next record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Record {
    Kernel(KernelInfo),
    Vpe(VpeInfo, Cursor),
    Capability(CapabilityInfo, Cursor),
    /// A long stretch of the table is empty: ask again from here.
    Skipped(Cursor),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub struct KernelInfo {
    pub group: GroupId,
    /// The kernel's own PE counts as used.
    pub pes: u16,
    pub free_pes: u16,
    pub memory_bytes: u64,
    pub free_memory_bytes: u64,
    /// Capabilities held in this group.
    pub capabilities: u32,
    /// Links from them to children in other groups.
    pub remote_children: u32,
    /// How much of its heap the kernel uses, not counting the free nodes of its arena.
    pub heap_bytes: u64,
    pub traffic: Traffic,
}

/// What a kernel has done since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub struct Traffic {
    pub syscalls: u64,
    /// Inter-kernel messages.
    pub sent: u64,
    pub received: u64,
    /// Capabilities that this group's VPEs obtained, delegated or gave, by where the other VPE was.
    pub local_exchanges: u64,
    pub spanning_exchanges: u64,
    /// Capabilities deleted in this group.
    pub revoked: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub struct VpeInfo {
    pub id: VpeId,
    pub name: ProgramName,
    pub group: GroupId,
    pub activity: Activity,
    /// See [`Usage::busy_nanos`].
    pub busy_nanos: u64,
    pub used: Limits,
    pub limits: Limits,
}

/// What the fabric knows of a PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Usage {
    pub activity: Activity,
    /// For how long its program has had a vCPU, its DTU commands included.
    pub busy_nanos: u64,
}

/// What a VPE is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub enum Activity {
    /// Created, and not yet started.
    Loading,
    /// Running, or ready to.
    Running,
    /// Waiting for time to pass.
    Sleeping,
    /// Waiting for a message from anyone.
    Receiving,
    /// Waiting for the program on this PE to reply or to make room.
    WaitingOn(PeId),
    /// Ended, while what it held is revoked.
    Exiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Packed)]
pub struct CapabilityInfo {
    pub key: Key,
    pub parent: Option<Key>,
    pub holder: VpeId,
    /// `None` for one that its holder cannot name: a VPE's life, or a kernel's loan of memory.
    pub selector: Option<Selector>,
    pub object: Object,
    pub rights: Rights,
    /// Whether a revoke has reached it and waits for its descendants.
    pub revoking: bool,
}
