//! What the simulator needs to see of a kernel. A kernel that boots is built without this.

use core::hash::{BuildHasher, Hash, Hasher};

use skerry_abi::VpeId;
use skerry_abi::inspect::CapabilityInfo;
use skerry_abi::object::Limits;

use crate::Kernel;
use crate::tree::{NodeId, State, Tree};
use crate::vpe::Stage;

impl Kernel {
    /// The listing that [`Kernel::inspect`] gives one record at a time, with its gaps. A
    /// capability keeps its place in it.
    #[inline]
    pub fn capabilities(&self) -> impl ExactSizeIterator<Item = Option<CapabilityInfo>> {
        self.tree.from(0).iter().map(|node| self.describe(node))
    }

    /// Each VPE, what it is charged for, and its limits.
    #[inline]
    pub fn accounts(&self) -> impl Iterator<Item = (VpeId, Limits, Limits)> {
        let vpes = self.vpes.iter().filter(|(_, vpe)| vpe.stage != Stage::Free);
        vpes.map(|(_, vpe)| (vpe.id, vpe.used, vpe.limits))
    }

    /// How many entries wait behind the windows of all its links.
    pub fn backlog(&self) -> usize {
        self.links.backlog()
    }

    /// A hash of the whole state that does not depend on where in the arena each node lies.
    ///
    /// It builds on the derived [`Hash`], so a new field is part of it without further ado.
    pub fn fingerprint(&self, hashers: &impl BuildHasher) -> u64 {
        let nodes = self.tree.from(0).iter().filter(|node| node.state != State::Free);
        let hashes = nodes.map(|node| self.hash_by_keys(hashers, node));
        hashes.fold(self.hash_by_keys(hashers, self), u64::wrapping_add)
    }

    fn hash_by_keys(&self, hashers: &impl BuildHasher, value: &impl Hash) -> u64 {
        let mut hasher = ByKeys { tree: &self.tree, inner: hashers.build_hasher() };
        value.hash(&mut hasher);
        hasher.finish()
    }
}

/// [`Kernel::fingerprint`] hashes the nodes one by one, and the rest follows from them.
impl Hash for Tree {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Nothing else in a kernel is an `i32`, so [`ByKeys`] can tell that this is a node.
impl Hash for NodeId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_i32(self.index() as i32);
    }
}

/// Hashes a node's key in place of its id.
struct ByKeys<'a, H> {
    tree: &'a Tree,
    inner: H,
}

macro_rules! forward {
    ($($method:ident($type:ty),)*) => {$(
        #[inline]
        fn $method(&mut self, value: $type) {
            self.inner.$method(value)
        }
    )*};
}

impl<H: Hasher> Hasher for ByKeys<'_, H> {
    #[inline]
    fn write_i32(&mut self, index: i32) {
        // An exchange may outlive the nodes that it names.
        let node = self.tree.from(index as usize).first().filter(|node| node.state != State::Free);
        node.map(|node| node.key).hash(&mut self.inner);
    }

    forward! {
        write(&[u8]),
        write_u8(u8),
        write_u16(u16),
        write_u32(u32),
        write_u64(u64),
        write_usize(usize),
    }

    fn finish(&self) -> u64 {
        self.inner.finish()
    }
}
