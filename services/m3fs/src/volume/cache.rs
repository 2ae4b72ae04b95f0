//! The decoded inodes.
//!
//! On persistent storage they are copies, and can be dropped. Otherwise they are all there is.

use core::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::node::Node;
use crate::store::{HEAP_PER_BLOCK, Store};
use crate::{Error, InodeId, Result, Storage, ensure_heap};

/// When a persistent volume's table is full and at least this large, it is thinned out.
const CROWD: usize = 25_000;
/// Directories with more entries than this take too long to read to be dropped.
const LARGE_DIRECTORY: usize = 1000;

#[derive(Default)]
pub struct Cache {
    nodes: HashTable<Node>,
    /// Where the last one was found. A request asks for the same inode many times.
    last: usize,
}

fn hash(id: InodeId) -> u64 {
    FixedState::default().hash_one(id)
}

impl Cache {
    #[inline(always)]
    pub fn get(&mut self, store: &mut Store<impl Storage>, id: InodeId) -> Result<&mut Node> {
        if self.nodes.get_bucket(self.last).is_none_or(|node| node.id != id) {
            self.find(store, id)?;
        }
        self.nodes.get_bucket_mut(self.last).ok_or(Error::Corrupt)
    }

    #[inline(never)]
    fn find(&mut self, store: &mut Store<impl Storage>, id: InodeId) -> Result<()> {
        let index = |cache: &Self| cache.nodes.find_bucket_index(hash(id), |node| node.id == id);
        let mut found = index(self);
        if found.is_none() && store.journal.persistent {
            self.load(store, id)?;
            found = index(self);
        }
        found.map(|index| self.last = index).ok_or(Error::Corrupt)
    }

    #[cold]
    fn load(&mut self, store: &mut Store<impl Storage>, id: InodeId) -> Result<()> {
        ensure_heap(HEAP_PER_BLOCK)?;
        self.make_room(store)?;
        self.insert(Node::load(store, id)?);
        Ok(())
    }

    /// Makes sure that [`Self::insert`] cannot fail.
    pub fn make_room(&mut self, store: &Store<impl Storage>) -> Result<()> {
        if self.nodes.len() < self.nodes.capacity() {
            return Ok(());
        }
        if store.journal.persistent && self.nodes.len() >= CROWD {
            self.thin_out();
        }
        self.nodes.try_reserve(self.nodes.len() / 2 + 1, |node| hash(node.id)).map_err(crate::full)
    }

    /// Drops what can cheaply be read again. Every change is staged as it is made, and reads see
    /// what is staged, so this is safe at any time.
    fn thin_out(&mut self) {
        self.nodes.retain(|node| {
            node.pins > 0 || node.directory.as_ref().is_some_and(|all| all.len() > LARGE_DIRECTORY)
        });
    }

    pub fn insert(&mut self, node: Node) {
        self.remove(node.id);
        self.nodes.insert_unique(hash(node.id), node, |node| hash(node.id));
    }

    pub fn remove(&mut self, id: InodeId) {
        _ = self.nodes.find_entry(hash(id), |node| node.id == id).map(|entry| entry.remove());
    }
}
