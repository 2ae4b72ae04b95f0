//! The keyspace and the store together, against a model and on a medium in memory.

extern crate std;

mod damage;
mod fixture;
mod limits;
mod loans;
mod memory;
mod model;
mod power;

use alloc::rc::Rc;
use alloc::vec;

use self::memory::Memory;
use self::model::Model;
use super::{OnDamage, Store};
use crate::keyspace::{Db, Keyspace};

const DB: Db = Db::FIRST;

/// A store that is in use.
struct Subject {
    memory: Rc<Memory>,
    store: Store,
    keyspace: Keyspace,
}

impl Subject {
    fn new(bytes: usize) -> Self {
        Self::on(vec![0; bytes])
    }

    fn on(image: vec::Vec<u8>) -> Self {
        let memory = Memory::new(image);
        let (store, keyspace) = Store::open(memory.clone(), OnDamage::Refuse).unwrap();
        Self { memory, store, keyspace }
    }

    /// What a boot would find now.
    fn rebooted(&self) -> Self {
        Self::on(self.memory.image())
    }

    fn commit(&mut self) {
        self.store.commit(&mut self.keyspace).unwrap();
    }

    fn tidy(&mut self) -> bool {
        self.store.tidy(&mut self.keyspace).unwrap()
    }

    /// The end of one of the service's turns.
    fn turn(&mut self) {
        self.commit();
        self.tidy();
    }

    fn model(&mut self) -> Model {
        Model::of(&mut self.keyspace)
    }

    fn string(&mut self, key: &[u8]) -> Option<vec::Vec<u8>> {
        super::string(&mut self.keyspace, DB, key).map(<[u8]>::to_vec)
    }
}
