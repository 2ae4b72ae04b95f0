//! The decoded inodes.
//!
//! On persistent storage they are copies, and can be dropped. Otherwise they are all there is.

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use crate::node::Node;
use crate::store::{HEAP_PER_BLOCK, Store};
use crate::{Error, InodeId, Result, Storage, ensure_heap};

/// When a persistent volume's table is full and at least this large, it is thinned out.
const CROWD: usize = 25_000;
/// Directories with more entries than this take too long to read to be dropped.
const LARGE_DIRECTORY: usize = 1000;

#[derive(Default)]
pub struct Cache {
    nodes: HashMap<InodeId, Node, FixedState>,
}

impl Cache {
    pub fn get(&mut self, store: &mut Store<impl Storage>, id: InodeId) -> Result<&mut Node> {
        if store.journal.persistent && !self.nodes.contains_key(&id) {
            self.load(store, id)?;
        }
        self.nodes.get_mut(&id).ok_or(Error::Corrupt)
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
        self.nodes.try_reserve(self.nodes.len() / 2 + 1).map_err(crate::full)
    }

    /// Drops what can cheaply be read again. Every change is staged as it is made, and reads see
    /// what is staged, so this is safe at any time.
    fn thin_out(&mut self) {
        self.nodes.retain(|_, node| {
            node.pins > 0 || node.directory.as_ref().is_some_and(|all| all.len() > LARGE_DIRECTORY)
        });
    }

    pub fn insert(&mut self, node: Node) {
        self.nodes.insert(node.id, node);
    }

    pub fn remove(&mut self, id: InodeId) {
        self.nodes.remove(&id);
    }
}
