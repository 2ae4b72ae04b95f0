//! Damage to the log, and to the space that it grows into.

use alloc::vec::Vec;

use fastrand::Rng;

use super::memory::Memory;
use super::model::Model;
use super::{DB, Subject};
use crate::store::{BLOCK_BYTES, OnDamage, Store};

const MEDIUM_BYTES: usize = 128 << 10;

#[test]
fn the_log_grows_over_damage() {
    let first = Subject::new(MEDIUM_BYTES).store.log.superblock().lending_area().end;
    for block in 1..24 {
        let mut subject = Subject::new(MEDIUM_BYTES);
        subject.memory.damage.set(Some(first + block * BLOCK_BYTES));
        for index in 0..30 {
            subject.keyspace.list_insert(DB, b"list", index, &[index as u8; 40]);
            subject.commit();
        }
        assert_eq!(subject.memory.damage.get(), None);
        assert_eq!(subject.rebooted().model(), subject.model());
    }
}

#[test]
fn truncating_keeps_only_whole_keys_of_one_moment() {
    let (mut random, mut model) = (Rng::with_seed(3), Model::default());
    let mut subject = Subject::new(MEDIUM_BYTES);
    (0..150).for_each(|_| model.change(&mut subject.keyspace, &mut random));
    subject.commit();
    let (start, mut moments, mut is_over) = (subject.store.log.head(), Vec::new(), false);
    subject.memory.written.take();
    subject.keyspace.start_lap();
    while !is_over {
        moments.push(model.clone());
        is_over = subject.keyspace.continue_lap(200);
        model.change(&mut subject.keyspace, &mut random);
        subject.commit();
    }
    moments.push(model);
    let (written, mut kept) = (subject.memory.written.take(), 0);
    subject.store.log.move_tail(start).unwrap();

    for (offset, _) in written {
        let memory = Memory::new(subject.memory.image());
        memory.damage.set(Some(offset as u64));
        let (store, keyspace) = Store::open(memory.clone(), OnDamage::Truncate).unwrap();
        assert!(store.damage().is_some());
        let mut salvaged = Subject { memory, store, keyspace };
        let found = salvaged.model();
        let has_all =
            |moment: &Model| found.0.iter().all(|(key, it)| moment.0.get(key) == Some(it));
        assert!(moments.iter().any(has_all), "damage at {offset:x} left {found:?}");
        assert_eq!(salvaged.rebooted().model(), found);
        kept = kept.max(found.0.len());
    }
    assert!(kept >= 3, "{kept} keys");
}
