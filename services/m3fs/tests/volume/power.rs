//! Power failures, at every store that the real NVM controller makes.
//!
//! The media keep a copy of themselves at each store, with that store torn in half. Every copy is
//! then booted and mounted, and must show the state before the operation or the one after it.

use std::cell::RefCell;
use std::rc::Rc;

use skerry_m3fs::host::Region;
use skerry_m3fs::{FileType, SystemTime, Volume};
use skerry_nvm::host::{self, Device};
use skerry_nvm::{Media, Medium};

use crate::memory::{BLOCK, ROOT, assert_clean};
use crate::model::Model;
use crate::operation::{Operation, Subject, Tree, tree};

/// Media that record what a power failure at each store would leave.
#[derive(Clone)]
struct Tap {
    device: Device,
    wrecks: Rc<RefCell<Option<Vec<Device>>>>,
}

impl Tap {
    fn new(device: Device) -> Self {
        Self { device, wrecks: Rc::default() }
    }

    /// What `work` returns, and a wreck for each of its stores.
    fn record<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Device>) {
        self.wrecks.replace(Some(Vec::new()));
        (work(), self.wrecks.take().unwrap())
    }

    fn mount(&self) -> Volume<Region<Self>> {
        let region = Region::find(host::boot(self.clone()).unwrap(), "data").unwrap();
        let volume = Volume::mount(region, SystemTime::default).unwrap();
        assert_eq!(volume.frozen(), None);
        volume
    }
}

impl Media for Tap {
    fn size(&self, medium: Medium) -> u64 {
        self.device.size(medium)
    }

    fn load(&self, medium: Medium, offset: u64, bytes: &mut [u8]) -> skerry_nvm::Result<()> {
        self.device.load(medium, offset, bytes)
    }

    fn store(&mut self, medium: Medium, offset: u64, bytes: &[u8]) -> skerry_nvm::Result<()> {
        if let Some(wrecks) = &mut *self.wrecks.borrow_mut() {
            let mut wreck = self.device.fork();
            wreck.cut_power_after(0);
            assert!(wreck.store(medium, offset, bytes).is_err() && wreck.restore_power());
            wrecks.push(wreck);
        }
        self.device.store(medium, offset, bytes)
    }
}

/// Recovers `wreck`, and returns which of `states` it is in. With `again`, the power also fails at
/// every store of that recovery, which must make no difference.
fn recover(wreck: Device, states: &[Tree], again: bool) -> usize {
    let tap = Tap::new(wreck);
    let (mut volume, wrecks) =
        if again { tap.record(|| tap.mount()) } else { (tap.mount(), vec![]) };
    let report = volume.check();
    assert_eq!((report.problems, report.unfinished), (vec![], 0));
    let found = tree(&mut volume).unwrap();
    let state = states.iter().position(|state| *state == found);
    let state = state.unwrap_or_else(|| panic!("found {found:#?}, not one of {states:#?}"));
    assert_eq!(tap.device.reused_pads(), 0);
    for wreck in wrecks {
        assert_eq!(recover(wreck, states, false), state);
    }
    state
}

fn write(path: &str, offset: Option<u64>, len: usize) -> Operation {
    Operation::Write { path: path.into(), offset, len, seed: len as u8 }
}

fn rename(from: &str, to: &str) -> Operation {
    Operation::Rename { from: from.into(), to: to.into() }
}

/// What every sequence starts from: a file, and an open one in a directory.
fn setting() -> Vec<Operation> {
    vec![
        Operation::CreateDirectory("d".into()),
        Operation::CreateFile("a".into()),
        write("a", None, 100),
        Operation::CreateFile("d/b".into()),
        write("d/b", None, 50),
        Operation::Open("d/b".into()),
    ]
}

/// One of each kind of operation, on names that the others touch too.
fn alphabet() -> Vec<Operation> {
    vec![
        Operation::CreateFile("c".into()),
        Operation::CreateDirectory("c".into()),
        Operation::Symlink { path: "c".into(), target: "a".into() },
        Operation::Link { existing: "a".into(), path: "c".into() },
        write("a", Some(10), 20),
        write("a", None, BLOCK),
        Operation::SetLen("a".into(), 30),
        Operation::RemoveFile("a".into()),
        rename("a", "d/b"),
        rename("d/b", "a"),
        Operation::RemoveDirectory("d".into()),
        Operation::Close,
    ]
}

/// The states that `operation` may leave, in order. A write may stop at the end of any block.
fn states(model: &Model, operation: &Operation) -> Vec<Tree> {
    let after = |operation: &Operation| {
        let mut model = model.clone();
        model.apply(operation).map(|()| model.tree())
    };
    let mut states = vec![model.tree()];
    if let Operation::Write { path, offset, len, seed } = operation.clone() {
        let start = offset.map_or(states[0][&path].contents.len(), |offset| offset as usize);
        let parts = (1..len).filter(|len| (start + len).is_multiple_of(BLOCK));
        let parts = parts.map(|len| Operation::Write { path: path.clone(), offset, len, seed });
        states.extend(parts.flat_map(|part| after(&part)));
    }
    states.extend(after(operation));
    states.dedup();
    states
}

/// Cuts the power at every store of the last of `sequence`, and returns how many there were.
fn cut_last(setting: &[Operation], sequence: &[Operation], during_recovery: bool) -> usize {
    let tap = Tap::new(Device::with_region(64 * BLOCK as u64).0);
    let (mut subject, mut model) = (Subject::new(tap.mount()), Model::new());
    let (last, earlier) = sequence.split_last().unwrap();
    for operation in setting.iter().chain(earlier) {
        assert_eq!((subject.apply(operation), model.apply(operation)), (Ok(()), Ok(())));
    }
    let states = states(&model, last);
    let (outcome, mut wrecks) = tap.record(|| subject.apply(last));
    assert_eq!(outcome, Ok(()));

    wrecks.push(tap.device.fork());
    let reached: Vec<_> =
        wrecks.into_iter().map(|wreck| recover(wreck, &states, during_recovery)).collect();
    assert!(reached.is_sorted(), "{sequence:?} went back: {reached:?}");
    assert_eq!((reached[0], reached.last()), (0, Some(&(states.len() - 1))), "{sequence:?}");
    reached.len() - 1
}

/// Every sequence of 1 to `len` operations that all succeed. One that fails stores nothing.
fn sequences(len: usize) -> Vec<Vec<Operation>> {
    let mut start = Model::new();
    setting().iter().for_each(|operation| start.apply(operation).unwrap());
    let (mut found, mut pending) = (Vec::new(), vec![(start, Vec::new())]);
    while let Some((model, sequence)) = pending.pop() {
        for operation in alphabet().into_iter().filter(|_| sequence.len() < len) {
            let mut model = model.clone();
            if model.apply(&operation).is_ok() {
                found.push([&sequence[..], &[operation]].concat());
                pending.push((model, found[found.len() - 1].clone()));
            }
        }
    }
    found
}

/// Shares the sequences among the host's cores.
fn cut_all(len: usize, during_recovery: bool) {
    let sequences = sequences(len);
    let share =
        sequences.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    let cut = |sequence: &Vec<_>| cut_last(&setting(), sequence, during_recovery);
    let cuts: usize = std::thread::scope(|scope| {
        let spawn = |some| scope.spawn(move || <[_]>::iter(some).map(cut).sum::<usize>());
        let threads: Vec<_> = sequences.chunks(share).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{} sequences, {cuts} cuts", sequences.len());
    assert!(cuts > 10 * sequences.len());
}

#[test]
fn up_to_three_operations() {
    cut_all(3, false);
}

#[test]
fn one_operation_and_its_recovery() {
    cut_all(1, true);
}

#[test]
#[ignore = "takes long"]
fn up_to_three_operations_and_their_recovery() {
    cut_all(3, true);
}

#[test]
fn formatting() {
    let tap = Tap::new(Device::with_region(200 << 20).0);
    let (_, wrecks) = tap.record(|| tap.mount());
    assert!(!wrecks.is_empty());
    for wreck in wrecks {
        recover(wreck, &[Model::new().tree()], false);
    }
}

#[test]
fn freeing_more_than_one_transaction_can() {
    let mut setting = setting();
    setting.extend((1..40).map(|extent| write("a", Some(extent * 2 * BLOCK as u64), 1)));
    for last in [Operation::SetLen("a".into(), 5), Operation::RemoveFile("a".into())] {
        cut_last(&setting, &[last], false);
    }
}

#[test]
fn bytes_that_were_never_settled_or_were_cut_off_do_not_come_back() {
    for last in [write("a", None, 500), Operation::SetLen("a".into(), 30)] {
        let tap = Tap::new(Device::with_region(64 * BLOCK as u64).0);
        let mut subject = Subject::new(tap.mount());
        setting().iter().for_each(|operation| subject.apply(operation).unwrap());
        for wreck in tap.record(|| subject.apply(&last).unwrap()).1 {
            let mut volume = Tap::new(wreck).mount();
            let Ok((id, FileType::File)) = volume.lookup(ROOT, "a") else { panic!("a is gone") };
            let (end, mut tail) = (volume.metadata(id).unwrap().len, [1; BLOCK]);
            volume.set_len(id, end + BLOCK as u64).unwrap();
            assert_eq!(volume.read_at(id, end, &mut tail), Ok(BLOCK));
            assert!(tail == [0; BLOCK]);
            assert_clean(&mut volume);
        }
    }
}
