//! Storage that has lost bytes, and storage that holds nonsense.

use proptest::collection::vec;
use proptest::prelude::*;
use skerry_m3fs::{Address, BLOCK_BYTES, Block, Error, New, Problem, Storage, SystemTime, Volume};

use crate::memory::{LINE, Memory, ROOT, pattern, read_file, write_file};
use crate::operation::tree;

const FILES: [&str; 4] = ["top", "d/one", "d/two", "d/e/sieve"];

/// A volume with something of every kind in it.
fn populated() -> Memory {
    let mut volume = Memory::new(64, true).mount();
    volume.create(ROOT, "d", New::Directory, 0o755).unwrap();
    volume.create(ROOT, "d/e", New::Directory, 0o755).unwrap();
    volume.create(ROOT, "d/link", New::Symlink("one"), 0o777).unwrap();
    let ids =
        FILES.map(|path| write_file(&mut volume, path, &pattern(path.len() as u8, 5000)).unwrap());
    (1..9).for_each(|extent| volume.write_all_at(ids[3], extent * 20_000, b"x").unwrap());
    for name in ["orphan", "freed"] {
        let id = write_file(&mut volume, name, b"gone").unwrap();
        (name == "orphan").then(|| volume.pin(id).unwrap());
        volume.remove_file(ROOT, name).unwrap();
    }
    volume.into_storage()
}

#[test]
fn a_lost_block_costs_at_most_the_file_whose_data_it_held() {
    let whole = populated();
    let expected = FILES.map(|path| read_file(&mut whole.clone().mount(), path).unwrap());
    let mut losses = 0;
    for block in 0..u64::from(whole.blocks) {
        let lines = block * BLOCK_BYTES / LINE..(block + 1) * BLOCK_BYTES / LINE;
        let mut volume = Memory { damaged: lines.collect(), ..whole.clone() }.mount();
        assert_eq!(volume.check().problems, [], "block {block}");
        let read = FILES.map(|path| read_file(&mut volume, path));
        let lost: Vec<_> =
            read.iter().zip(&expected).filter(|(a, b)| a.as_ref() != Ok(b)).collect();
        assert!(matches!(lost[..], [] | [(Err(Error::DAMAGED), _)]), "block {block}");
        losses += lost.len();
    }
    assert_eq!(losses, FILES.len() * 2 + 8);
}

#[test]
fn an_inode_lost_in_both_copies_costs_only_its_file() {
    let mut volume = populated().mount();
    let (id, _) = volume.lookup(ROOT, "d/one").unwrap();
    let line = volume.metadata(id).unwrap().inode * 2;
    let memory = Memory { damaged: [line, line + 64].into(), ..volume.into_storage() };
    let mut volume = memory.mount();
    assert_eq!(read_file(&mut volume, "d/one"), Err(Error::DAMAGED));
    assert_eq!(read_file(&mut volume, "d/two"), Ok(pattern(5, 5000)));
    let problem = Problem::Unreadable { path: "/d/one".into(), error: Error::DAMAGED };
    assert_eq!(volume.check().problems[0], problem);
}

#[test]
fn the_check_notices_broken_rules() {
    let mut volume = populated().mount();
    let (id, _) = volume.lookup(ROOT, "top").unwrap();
    let record = volume.metadata(id).unwrap().inode * 128;
    volume.create(ROOT, "d/e/last", New::File, 0).unwrap();
    let whole = volume.into_storage();
    let problems = |address, bytes: &[u8]| {
        let mut memory = whole.clone();
        memory.write(Address(address), bytes).unwrap();
        Volume::mount_read_only(memory).unwrap().check().problems
    };
    let (path, bitmap) = (|| String::from("/top"), Block(4).address().0);
    assert_eq!(
        problems(record + 4, &[3]),
        [Problem::WrongLinkCount { path: path(), stored: 3, found: 1 }]
    );
    assert_eq!(problems(record + 8, &[1, 0]), [Problem::BlocksPastSize { path: path() }]);
    assert!(problems(record + 60, &[8]).contains(&Problem::Shared { path: "/top".into() }));
    assert_eq!(problems(bitmap + 7, &[0xc0]), [Problem::LeakedBlocks(2)]);
    assert_eq!(problems(bitmap + 1, &[0xfe]), [Problem::UnmarkedBlocks(1)]);
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(1500) })]

    /// Whatever the metadata says, every operation ends, without a panic.
    #[test]
    fn nonsense_is_refused_or_survived(
        changes in vec((any::<prop::sample::Index>(), 0..4u64, prop_oneof![0..70u8, any::<u8>()]), 1..4),
    ) {
        static WHOLE: std::sync::LazyLock<(Memory, Vec<u64>)> = std::sync::LazyLock::new(|| {
            let memory = populated();
            let metadata = memory.contents.iter().filter(|(block, bytes)| {
                memory.contents.get(&(**block + 1)) == Some(bytes) && bytes[0] != b'x'
            });
            let addresses = metadata.flat_map(|(block, bytes)| {
                (block.address().0..).zip(bytes).filter(|(_, byte)| **byte != 0).map(|(at, _)| at)
            });
            let addresses = addresses.collect();
            (memory, addresses)
        });
        let mut memory = WHOLE.0.clone();
        for (index, beyond, byte) in changes {
            memory.write(Address(index.get(&WHOLE.1) + beyond), &[byte]).unwrap();
        }
        if let Ok(mut volume) = Volume::mount(memory, SystemTime::default) {
            // What passes the check must work.
            let sound = volume.check().problems.is_empty() && volume.frozen().is_none();
            let mut outcomes = Vec::new();
            for path in FILES {
                let Ok((id, _)) = volume.lookup(ROOT, path) else { continue };
                outcomes.push(volume.write_all_at(id, 4000, &[1; 5000]));
                outcomes.push(volume.set_len(id, 100));
                outcomes.push(volume.rename(ROOT, path, "moved"));
                outcomes.push(volume.create(ROOT, path, New::Directory, 0).map(drop));
            }
            outcomes.push(volume.remove_file(ROOT, "d/link"));
            prop_assert!(!sound || !outcomes.contains(&Err(Error::Corrupt)));
            prop_assert!(!sound || tree(&mut volume).is_ok());
        }
    }
}
