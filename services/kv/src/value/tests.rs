//! Each collection against a plain model, as it grows large and shrinks to nothing.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::vec::Vec;

use fastrand::Rng;

use super::*;

const STEPS: usize = 12_000;

/// Mostly true in the first half of a run, and mostly false in the second.
fn grows(rng: &mut Rng, step: usize) -> bool {
    rng.u8(..8) < if step < STEPS / 2 { 6 } else { 1 }
}

fn key(number: usize) -> Vec<u8> {
    format!("{number:0width$}", width = number % 40).into_bytes()
}

#[test]
fn a_table_is_a_map() {
    for range in [7, 150, 3000] {
        let mut rng = Rng::with_seed(range as u64);
        let (mut table, mut model) = (Table::default(), BTreeMap::new());
        for step in 0..STEPS {
            let key = key(rng.usize(..range));
            assert_eq!(table.get(&key), model.get(&key));
            match grows(&mut rng, step) {
                true => assert_eq!(table.insert(&key, step), model.insert(key, step)),
                false => assert_eq!(table.remove(&key), model.remove(&key)),
            }
            assert_eq!(table.len(), model.len());
        }
        model.into_iter().for_each(|(key, value)| assert_eq!(table.remove(&key), Some(value)));
        assert!(table.is_empty());
    }
}

#[test]
fn a_small_table_keeps_its_order() {
    let mut table = Set::default();
    (0..100).for_each(|number| _ = table.insert(&key(number), ()));
    (0..100).step_by(3).for_each(|number| _ = table.remove(&key(number)));
    let rest = (0..100).filter(|number| number % 3 != 0).map(key);
    assert!(table.keys().map(|key| key.to_vec()).eq(rest));
}

#[test]
fn a_scan_meets_what_stays_while_the_table_grows_or_shrinks() {
    for (added, removed) in [(40, 0), (0, 40), (20, 20)] {
        let mut rng = Rng::with_seed(1);
        let mut table = Set::default();
        (0..2000).for_each(|number| _ = table.insert(&key(number), ()));
        let mut unseen: BTreeSet<_> = (0..2000).step_by(50).map(key).collect();
        let mut cursor = 0;
        loop {
            let page = table.scan(cursor, 10);
            cursor = page.start;
            page.for_each(|index| _ = unseen.remove(&**table.at(index).0));
            if cursor == 0 {
                break;
            }
            (0..added).for_each(|_| _ = table.insert(&key(rng.usize(..100_000)), ()));
            let doomed = (0..removed).map(|_| rng.usize(..2000)).filter(|it| it % 50 != 0);
            doomed.for_each(|number| _ = table.remove(&key(number)));
        }
        assert_eq!(unseen.len(), 0);
    }
}

#[test]
fn a_sequence_is_a_vector_and_its_clones_stay_as_they_were() {
    let mut rng = Rng::with_seed(2);
    let (mut sequence, mut model) = (Sequence::default(), Vec::new());
    let mut snapshots = Vec::new();
    for step in 0..STEPS {
        let index = [0, model.len(), rng.usize(..=model.len())][rng.usize(..3)];
        if grows(&mut rng, step) {
            sequence.insert(index, step);
            model.insert(index, step);
        } else {
            let end = index + if rng.u8(..100) == 0 { rng.usize(..100) } else { 1 };
            sequence.remove(index..end);
            model.drain(index..end.min(model.len()));
        }
        assert_eq!((sequence.len(), sequence.get(index)), (model.len(), model.get(index)));
        if step % 500 == 0 && index < model.len() {
            assert_eq!(sequence.set(index, 0), core::mem::take(&mut model[index]));
        }
        if step % 500 == 0 {
            snapshots.push((sequence.clone(), model.clone()));
        }
    }
    for (mut sequence, model) in snapshots {
        assert!(sequence.iter().eq(&model) && sequence.iter().rev().eq(model.iter().rev()));
        sequence.remove(0..usize::MAX);
        assert_eq!(sequence.iter().count(), 0);
    }
}

#[test]
fn a_sorted_set_ranks_by_score_and_then_by_member() {
    let mut rng = Rng::with_seed(3);
    let (mut set, mut model) = (SortedSet::default(), Vec::<Ranked>::new());
    for step in 0..STEPS {
        let member = Bytes::from(&*key(rng.usize(..1500)));
        let rank = model.iter().position(|it| it.member == member);
        assert_eq!(set.rank(&member), rank);
        let old = rank.map(|rank| model.remove(rank).score);
        if grows(&mut rng, step) {
            let new = Ranked { score: Score::new(rng.i8(..).into()).unwrap(), member };
            assert_eq!(set.insert(&new.member, new.score), old);
            model.insert(model.partition_point(|it| *it < new), new);
        } else {
            assert_eq!(set.remove(&member), old);
        }
    }
    assert!(set.order().iter().eq(&model));
}
