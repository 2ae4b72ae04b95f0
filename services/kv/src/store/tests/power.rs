//! Power cuts after every write.

use alloc::vec;
use alloc::vec::Vec;

use fastrand::Rng;

use super::Subject;
use super::model::Model;

const MEDIUM_BYTES: usize = 128 << 10;

/// Plays back what was written since `image` was taken. After each piece, a boot must find the keys
/// as they were `before`, until it finds them as they are `after`. Returns one of those boots.
pub fn cut_everywhere(
    subject: &Subject,
    image: &mut [u8],
    [before, after]: [&Model; 2],
    random: &mut Rng,
) -> Option<Subject> {
    let (mut is_committed, mut boots) = (before == after, Vec::new());
    for (offset, bytes) in subject.memory.written.take() {
        image[offset..][..bytes.len()].copy_from_slice(&bytes);
        let mut boot = Subject::on(image.to_vec());
        let found = boot.model();
        is_committed |= found != *before;
        assert!(!is_committed || found == *after, "found {found:?}\nexpected {after:?}");
        boots.push(boot);
    }
    assert!(is_committed, "a commit was lost");
    random.choice(boots)
}

#[test]
fn a_commit_is_whole_or_absent_and_a_lap_changes_nothing() {
    let (mut laps, mut crashes_in_laps) = (0, 0);
    for seed in 0..3 {
        let (mut random, mut model) = (Rng::with_seed(seed), Model::default());
        let mut subject = Subject::new(MEDIUM_BYTES);
        let mut image = vec![0; MEDIUM_BYTES];
        cut_everywhere(&subject, &mut image, [&model; 2], &mut random);
        for _ in 0..200 {
            let before = model.clone();
            (0..random.u8(1..4)).for_each(|_| model.change(&mut subject.keyspace, &mut random));
            subject.commit();
            let in_commit = cut_everywhere(&subject, &mut image, [&before, &model], &mut random);
            let logged = subject.store.log_bytes();
            subject.tidy();
            laps += u32::from(subject.store.log_bytes() < logged);
            let in_lap = cut_everywhere(&subject, &mut image, [&model; 2], &mut random);
            if let Some(boot) = in_lap.or(in_commit).filter(|_| random.u8(..8) == 0) {
                crashes_in_laps += u32::from(subject.store.lap.is_some());
                subject = boot;
                (model, image) = (subject.model(), subject.memory.image());
            }
        }
    }
    assert!(laps >= 10 && crashes_in_laps >= 3, "{laps} laps, {crashes_in_laps} crashes in them");
}

/// The lap takes one short step after each change, however far behind that leaves it.
#[test]
fn a_lap_alone_rebuilds_keys_that_change_under_it() {
    for seed in 0..40 {
        let (mut random, mut model) = (Rng::with_seed(seed), Model::default());
        let mut subject = Subject::new(1 << 20);
        (0..60).for_each(|_| model.change(&mut subject.keyspace, &mut random));
        subject.commit();
        for _ in 0..6 {
            let start = subject.store.log.head();
            subject.keyspace.start_lap();
            while !subject.keyspace.continue_lap(random.usize(30..300)) {
                model.change(&mut subject.keyspace, &mut random);
            }
            subject.commit();
            assert_eq!(subject.rebooted().model(), model, "seed {seed}, from the last lap");
            subject.store.log.move_tail(start).unwrap();
            assert_eq!(subject.rebooted().model(), model, "seed {seed}, from this lap");
        }
        assert_eq!(subject.model(), model);
    }
}

#[test]
fn a_commit_that_is_longer_than_the_log_is_whole_or_absent() {
    let (mut random, mut model) = (Rng::with_seed(7), Model::default());
    let mut subject = Subject::new(MEDIUM_BYTES);
    for _ in 0..3 {
        let (before, mut image) = (model.clone(), subject.memory.image());
        subject.memory.written.take();
        while subject.keyspace.journal().unwrap().len() <= MEDIUM_BYTES {
            model.change(&mut subject.keyspace, &mut random);
        }
        subject.commit();
        cut_everywhere(&subject, &mut image, [&before, &model], &mut random);
    }
}
