//! A million capabilities, and fairness while they are dealt with.
//!
//! A turn is a bounded amount of work, so counting turns measures time without a clock.

use skerry::cep::{Fault, HandleId, MAX_HANDLES};
use skerry_cep::{Outcome, Progress};

use crate::memory::{Rig, fault};

/// The position of the parent of the handle at a position.
type Shape = fn(usize) -> usize;

const FAN: Shape = |_| 0;
const CHAIN: Shape = |position| position - 1;
const BINARY: Shape = |position| position / 2;

fn grow(rig: &mut Rig, shape: Shape, count: usize) -> Vec<HandleId> {
    let mut handles = vec![rig.allocate(64)];
    (1..count).for_each(|position| handles.push(rig.copy(handles[shape(position)])));
    handles
}

#[test]
fn a_million_are_revoked_in_linear_time() {
    for shape in [FAN, CHAIN, BINARY] {
        let [tenth, whole] = [100_000, 1_000_000].map(|count| {
            let mut rig = Rig::new(4096);
            let handles = grow(&mut rig, shape, count);
            let (outcome, turns) = rig.count_turns(|machine, me| machine.revoke(me, handles[0]));
            assert_eq!(outcome, Ok(Outcome::Done));
            assert!(handles.iter().all(|&handle| rig.is_revoked(handle)));
            assert_eq!(rig.census(), (4096, 0, 0));
            turns
        });
        assert!(tenth > 50 && whole <= 10 * tenth, "{tenth} and {whole} turns");
    }
}

/// Each drop would move all the leaves to the next link, if children moved at once.
#[test]
fn a_chain_above_a_fan_is_dropped_in_linear_time() {
    let mut rig = Rig::new(4096);
    let chain = grow(&mut rig, CHAIN, 200_000);
    let leaves: Vec<_> = (0..200_000).map(|_| rig.copy(chain[199_999])).collect();
    chain[1..].iter().rev().for_each(|&link| rig.drop(link));
    assert_eq!(rig.census().1, 200_000 + 3);
    rig.revoke(chain[0]).unwrap();
    assert!(leaves.iter().all(|&leaf| rig.is_revoked(leaf)));
}

#[test]
fn a_table_and_a_realm_end_where_they_say() {
    let mut rig = Rig::new(4096);
    let (first, memory) = (rig.me, grow(&mut rig, FAN, MAX_HANDLES as usize)[0]);
    assert_eq!(rig.machine.copy(first, memory), fault(Fault::TableFull));
    assert_eq!(rig.machine.clone_table(first), fault(Fault::TableFull));
    rig.me = rig.connect();
    let other = grow(&mut rig, FAN, MAX_HANDLES as usize / 4)[0];
    assert_eq!(rig.machine.copy(rig.me, other), fault(Fault::TableFull));
    rig.machine.disconnect(first);
    rig.settle();
    assert!(rig.count_turns(|machine, me| machine.clone_table(me)).1 > 100);
    assert_eq!(rig.machine.usage(rig.me).map(|it| it.handles), Ok(MAX_HANDLES / 2));
}

#[test]
fn a_short_job_does_not_wait_for_a_long_one() {
    let mut rig = Rig::new(4096);
    let [long, short] = [100_000, 3000].map(|count| grow(&mut rig, FAN, count)[0]);
    let [_, short] = [long, short].map(|top| rig.machine.revoke(rig.me, top).unwrap());
    let finished = (0..6).find_map(|_| rig.machine.step());
    assert_eq!(finished.map(|(job, _)| Progress::Later(job)), Some(short));
    assert!(rig.machine.is_busy());
}

#[test]
fn a_holder_cannot_outgrow_a_sweep() {
    let mut rig = Rig::new(4096);
    let chain = grow(&mut rig, CHAIN, 20_000);
    let mut fresh = Vec::new();
    rig.machine.revoke(rig.me, chain[0]).unwrap();
    for _ in 0..25 {
        fresh.extend((0..5000).filter_map(|_| rig.machine.copy(rig.me, chain[1]).ok()));
        rig.machine.step();
    }
    assert!(!rig.machine.is_busy() && fresh.len() > 50_000);
    assert!(fresh.iter().all(|&handle| rig.is_revoked(handle)));
}
