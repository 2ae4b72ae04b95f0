//! What changes cost, and what happens when space runs out.

use alloc::format;
use alloc::vec::Vec;

use super::{DB, Subject};
use crate::keyspace::{Full, UnixMillis};
use crate::store::{MAX_STEPS, PACE};

fn key(number: usize) -> Vec<u8> {
    format!("key:{number}").into_bytes()
}

/// Returns how many keys fitted.
fn fill(subject: &mut Subject) -> usize {
    let fits = |number: &usize| {
        let is_admitted = subject.keyspace.admit(110, 0).is_ok();
        if is_admitted {
            subject.keyspace.set_string(DB, &key(*number), &[1; 100], None);
            subject.turn();
        }
        is_admitted
    };
    (0..).take_while(fits).count()
}

#[test]
fn a_full_store_refuses_growth_until_keys_are_removed() {
    let mut subject = Subject::new(256 << 10);
    let count = fill(&mut subject);
    assert!(count * 100 > 40 << 10, "{count} keys");
    assert_eq!(subject.keyspace.write_string(DB, &key(0), 0, &[2; 500]), Err(Full));
    let mut subject = subject.rebooted();
    assert_eq!(subject.keyspace.admit(110, 0), Err(Full));
    for number in 0..count {
        assert_eq!(subject.string(&key(number)), Some([1; 100].into()));
        subject.keyspace.remove(DB, &key(number));
        subject.turn();
    }
    assert_eq!(fill(&mut subject.rebooted()), count);
}

#[test]
fn memory_has_its_own_limit_and_a_flush_makes_room_at_once() {
    let mut subject = Subject::new(1 << 20);
    subject.keyspace.limit_memory(10_000);
    let count = fill(&mut subject);
    assert!((20..100).contains(&count), "{count} keys");
    subject.keyspace.flush(DB);
    assert_eq!(fill(&mut subject), count);
}

#[test]
fn a_full_store_is_overwritten_in_short_steps() {
    let mut subject = Subject::new(1 << 20);
    let (count, mut random) = (fill(&mut subject), fastrand::Rng::with_seed(1));
    subject.memory.written.take();
    let (mut total, step_bytes) = (0, subject.store.step_bytes() as usize);
    for _ in 0..20 * count {
        subject.keyspace.set_string(DB, &key(random.usize(..count)), &[2; 100], None);
        subject.turn();
        let written = subject.memory.take_written_bytes();
        assert!(written < 2 * step_bytes, "one turn wrote {written} bytes");
        total += written;
    }
    assert!(total < 20 * count * 130 * (1 + PACE as usize), "{total} bytes for {count} keys");
    assert_eq!(subject.rebooted().model(), subject.model());
}

#[test]
fn a_change_to_a_large_value_writes_little_and_so_does_each_step_of_its_lap() {
    let mut subject = Subject::new(4 << 20);
    for number in 0..4000 {
        subject.keyspace.hash_set(DB, b"hash", &key(number), &[1; 40]);
        subject.keyspace.list_insert(DB, b"list", number, &[1; 40]);
    }
    subject.keyspace.set_string(DB, b"text", &[1; 300_000], None);
    subject.commit();
    subject.memory.written.take();
    subject.keyspace.hash_set(DB, b"hash", &key(7), b"new");
    subject.keyspace.list_insert(DB, b"list", 2000, b"new");
    subject.keyspace.write_string(DB, b"text", 1000, b"new").unwrap();
    subject.keyspace.set_deadline(DB, b"text", Some(UnixMillis(1)));
    subject.keyspace.rename(DB, b"hash", DB, b"other");
    subject.commit();
    assert!(subject.memory.take_written_bytes() < 150);

    subject.keyspace.start_lap();
    let mut steps = 0;
    while !subject.keyspace.continue_lap(4000) {
        assert!(subject.keyspace.journal().unwrap().len() < 4200);
        subject.commit();
        steps += 1;
    }
    assert!(steps > MAX_STEPS);
}

#[test]
fn the_log_shrinks_with_the_keys_and_then_rests() {
    let mut subject = Subject::new(1 << 20);
    fill(&mut subject);
    subject.keyspace.flush(DB);
    subject.commit();
    while subject.tidy() {}
    assert_eq!(subject.store.log_bytes(), 0);
    subject.memory.written.take();
    assert!(!subject.tidy());
    assert_eq!(subject.memory.take_written_bytes(), 0);
}

#[test]
fn a_store_grows_with_its_medium() {
    let mut subject = Subject::new(128 << 10);
    let count = fill(&mut subject);
    let mut image = subject.memory.image();
    image.resize(256 << 10, 0);
    let mut larger = Subject::on(image);
    assert_eq!(larger.model(), subject.model());
    assert!(fill(&mut larger) >= 2 * count);
}
