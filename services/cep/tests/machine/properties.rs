//! Random histories against the reference model, with revocations that overlap other calls.
//!
//! After each call, every handle must allow exactly what the model's does, and every window be open
//! exactly if its handle is live. So no call gains a right or makes a capability of data, and none
//! is usable once the revoke of an ancestor has returned.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use skerry::cep::Permissions;

use crate::call::{Call, Revocation, choose};
use crate::memory::{Memory, Rig};
use crate::model::Model;
use crate::snapshot::Snapshot;
use crate::subject::{ROOM, Subject};

/// How often the histories reached each situation.
type Marks = BTreeMap<String, usize>;

/// Runs `test` on lists of seeds. `PROPTEST_CASES` raises their number.
pub fn for_histories(cases: u32, len: usize, test: impl Fn(&[u64])) {
    let default = Config::default();
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { default.cases } else { cases };
    let mut runner = TestRunner::new(Config { cases, failure_persistence: None, ..default });
    let histories = prop::collection::vec(any::<u64>().no_shrink(), 0..len);
    let outcome = runner.run(&histories, |seeds| {
        test(&seeds);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn run(seeds: &[u64], marks: &mut Marks) {
    let mut mark = |name: &str, count| *marks.entry(name.into()).or_default() += count;
    let mut subject = Subject::new();
    for &seed in seeds {
        let (who, call) = choose(&subject.model, seed);
        if let Call::Revoke(Revocation::Handle(hand) | Revocation::Free(hand))
        | Call::Copy(hand)
        | Call::SetRoot { handle: hand, .. } = call
            && seed % 3 == 0
        {
            subject.add_ballast(who, hand);
        }
        let is_overlap = subject.is_sweeping();
        if subject.call(who, &call) {
            let name = format!("{call:?}");
            mark(name.split([' ', '(']).next().unwrap(), 1);
            mark("a call during a sweep", is_overlap.into());
        }
        if seed % 4 == 0 {
            subject.step();
        }
        subject.audit();
        if seed % 97 == 0 {
            subject.settle();
            mark("a revoked window", subject.revoked_windows());
            subject = Subject::boot(Memory::holding(subject.memory.bytes()), subject.model);
            let found = Snapshot::of_machine(&subject.machine, &subject.memory);
            assert_eq!(found, Snapshot::of_model(&subject.model));
            mark("a boot with a revoked slot", found.stored.values().any(Option::is_none).into());
        }
    }
    subject.settle();
    subject.audit();
    let revoked = subject.model.caps.iter().filter(|it| it.is_revoked);
    mark("a revoked sealed capability", revoked.filter(|it| it.allows.sealed.is_some()).count());
    check_allocations(&subject.model);
    check_nothing_leaks(subject);
}

/// No type was given out twice, and no capability has more than its parent.
fn check_allocations(model: &Model) {
    let types = model.objects.iter().filter(|it| it.bytes.is_none());
    let numbers: Vec<_> = types.map(|it| model.caps[it.first].allows.base).collect();
    assert_eq!(BTreeSet::from_iter(&numbers).len(), numbers.len());
    for cap in &model.caps {
        let (own, wider) = (cap.allows, cap.parent.map_or(cap.allows, |it| model.caps[it].allows));
        assert!(wider.permissions.contains(own.permissions));
        assert!(wider.base <= own.base && own.base + own.len <= wider.base + wider.len);
        assert!(!own.permissions.contains(Permissions::GLOBAL | Permissions::STORE_LOCAL));
    }
}

/// Without roots and clients, the whole region can be allocated again, and reads as zeros.
fn check_nothing_leaks(mut subject: Subject) {
    for (realm, name) in subject.model.roots.clone().into_keys() {
        let who = subject.model.present().find(|&it| subject.model.clients[it].realm == realm);
        assert!(subject.call(who.unwrap(), &Call::RemoveRoot(name)));
    }
    let Subject { memory, mut machine, .. } = subject;
    while let [client, ..] = &machine.clients(0).items[..] {
        machine.disconnect(client.id);
        while machine.is_busy() {
            machine.step();
        }
    }
    let realm = machine.realm("main", None).unwrap();
    let mut rig = Rig { me: machine.connect(realm).unwrap(), memory, machine, realm };
    let all = rig.allocate(ROOM);
    assert!(rig.load(all, 0, ROOM).unwrap() == [0; ROOM]);
    assert_eq!(rig.machine.next_tag(rig.me, all, 0), Ok(None));
    assert_eq!(rig.census(), (0, 2, 0));
    let realms = rig.machine.describe(String::new()).realms;
    let used: Vec<_> = realms.iter().map(|(_, it)| (it.used_bytes, it.handles)).collect();
    assert_eq!(used, [(ROOM as u64, 1), (0, 0)]);
}

#[test]
fn no_history_differs_from_the_model() {
    let marks = RefCell::new(Marks::new());
    for_histories(500, 400, |seeds| run(seeds, &mut marks.borrow_mut()));
    // Each kind of call has succeeded, and four situations have come up.
    let marks = marks.into_inner();
    assert!(marks.len() == 24 + 4 && marks.values().all(|&count| count >= 10), "{marks:#?}");
}
