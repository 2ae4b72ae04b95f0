//! Random operations, compared with the model.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use skerry_m3fs::{Block, Error, FileType, New, Volume};

use crate::memory::{BLOCK, Memory, ROOT, assert_clean, pattern, read_file};
use crate::model::Model;
use crate::operation::{Operation, Subject, tree};

/// Few paths, so that operations meet, with names of one, two and five lines.
fn path() -> impl Strategy<Value = String> {
    let name = select(vec!["a".to_owned(), "b".into(), "é".repeat(40), "x".repeat(255)]);
    prop_oneof![3 => vec(name.clone(), 1), 2 => vec(name.clone(), 2), 1 => vec(name, 3)]
        .prop_map(|names| names.join("/"))
}

/// Small and large, and often at the edge of a block.
fn bytes() -> impl Strategy<Value = u64> {
    let edge = (1..40u64, 0..3u64).prop_map(|(block, by)| block * BLOCK as u64 + by - 1);
    prop_oneof![1..200u64, 1..20_000u64, edge]
}

fn write(path: impl Strategy<Value = String>) -> impl Strategy<Value = Operation> {
    let len = prop_oneof![4 => 1..300u64, 1 => bytes()];
    (path, proptest::option::weighted(0.7, bytes()), len, any::<u8>()).prop_map(
        |(path, offset, len, seed)| Operation::Write { path, offset, len: len as usize, seed },
    )
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        5 => path().prop_map(Operation::CreateFile),
        4 => path().prop_map(Operation::CreateDirectory),
        1 => (path(), path()).prop_map(|(path, target)| Operation::Symlink { path, target }),
        2 => (path(), path()).prop_map(|(existing, path)| Operation::Link { existing, path }),
        2 => path().prop_map(Operation::RemoveFile),
        2 => path().prop_map(Operation::RemoveDirectory),
        5 => (path(), path()).prop_map(|(from, to)| Operation::Rename { from, to }),
        1 => (path(), 0..0o7777u16).prop_map(|(path, mode)| Operation::SetMode(path, mode)),
        3 => (path(), prop_oneof![Just(0), bytes()]).prop_map(|(p, len)| Operation::SetLen(p, len)),
        12 => write(path()),
        2 => path().prop_map(Operation::Abandon),
        2 => path().prop_map(Operation::Open),
        1 => Just(Operation::Close),
    ]
}

/// Operations on two files, which leave them with many extents.
fn data_operation() -> impl Strategy<Value = Operation> {
    let path = || select(vec!["a".to_owned(), "b".into()]);
    prop_oneof![
        20 => write(path()),
        1 => (path(), bytes()).prop_map(|(path, len)| Operation::SetLen(path, len)),
        1 => path().prop_map(Operation::Abandon),
    ]
}

/// Operations on one directory, which grows and shrinks by blocks.
fn name_operation() -> impl Strategy<Value = Operation> {
    let name = || (0..60usize).prop_map(|number| format!("{number:0len$}", len = 255 - number * 3));
    prop_oneof![
        3 => name().prop_map(Operation::CreateFile),
        2 => name().prop_map(Operation::RemoveFile),
        2 => (name(), name()).prop_map(|(from, to)| Operation::Rename { from, to }),
    ]
}

/// Applies `operations`, with a crash and a new mount after every `remount_every` of them.
fn compare(operations: &[Operation], remount_every: Option<usize>) {
    let mut subject = Subject::new(Memory::new(4000, remount_every.is_some()).mount());
    let mut model = Model::new();
    for (count, operation) in (1..).zip(operations) {
        assert_eq!(subject.apply(operation), model.apply(operation), "{operation:?}");
        if remount_every.is_some_and(|every| count % every == 0) {
            let mut stopped = Volume::mount_read_only(subject.volume.into_storage()).unwrap();
            assert_clean(&mut stopped);
            subject = Subject::new(stopped.into_storage().mount());
            assert_eq!(subject.volume.check().unfinished, 0);
            model.open.clear();
        }
    }
    assert_eq!(tree(&mut subject.volume), Ok(model.tree()));
    for (&id, &inode) in subject.open.iter().zip(&model.open) {
        let expected = &model.inodes[inode];
        if expected.file_type == FileType::File {
            let mut bytes = vec![0xee; expected.contents.len() + 1];
            let len = subject.volume.read_at(id, 0, &mut bytes).unwrap();
            assert!(bytes[..len] == expected.contents, "an open file changed");
        }
    }
    while !subject.open.is_empty() {
        subject.apply(&Operation::Close).unwrap();
    }
    assert_clean(&mut subject.volume);
}

fn with_two_files(operations: Vec<Operation>) -> Vec<Operation> {
    ["a", "b"]
        .map(|path| Operation::CreateFile(path.into()))
        .into_iter()
        .chain(operations)
        .collect()
}

/// DRAM, or NVM that is mounted again now and then.
fn medium() -> impl Strategy<Value = Option<usize>> {
    proptest::option::weighted(0.7, 1..60usize)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(96) })]

    #[test]
    fn everything_matches_the_model(operations in vec(operation(), 1..150), medium in medium()) {
        compare(&operations, medium);
    }

    #[test]
    fn sparse_files_match_the_model(operations in vec(data_operation(), 1..100), medium in medium()) {
        compare(&with_two_files(operations), medium);
    }

    #[test]
    fn large_directories_match_the_model(operations in vec(name_operation(), 1..200), medium in medium()) {
        compare(&operations, medium);
    }

    #[test]
    fn borrowed_files_are_copied_on_write(operations in vec(data_operation(), 1..40), len in bytes()) {
        let mut memory = Memory::new(4000, false);
        let mut contents = pattern(3, len as usize);
        contents.resize(contents.len().next_multiple_of(BLOCK), 0);
        let blocks = (0..).map(|block| Block::FIRST_BORROWED + block);
        memory.contents.extend(blocks.zip(contents.chunks(BLOCK).map(Vec::from)));

        let (mut subject, mut model) = (Subject::new(memory.mount()), Model::new());
        for path in ["a", "b", "untouched"] {
            let id = subject.volume.create(ROOT, path, New::File, 0o644).unwrap();
            subject.volume.borrow(id, Block::FIRST_BORROWED, len).unwrap();
            model.apply(&Operation::CreateFile(path.into())).unwrap();
            let write = Operation::Write { path: path.into(), offset: None, len: len as usize, seed: 3 };
            model.apply(&write).unwrap();
        }
        for operation in &operations {
            assert_eq!(subject.apply(operation), model.apply(operation));
        }
        assert_eq!(tree(&mut subject.volume), Ok(model.tree()));
        assert_eq!(read_file(&mut subject.volume, "untouched"), Ok(pattern(3, len as usize)));
        assert_clean(&mut subject.volume);
    }

    #[test]
    fn running_out_of_space_breaks_no_rule(
        operations in vec(operation(), 1..150),
        blocks in 16..40u32,
        persistent: bool,
    ) {
        let mut subject = Subject::new(Memory::new(blocks, persistent).mount());
        for operation in &operations {
            let before = tree(&mut subject.volume);
            let refused = subject.apply(operation) == Err(Error::StorageFull);
            if refused && !matches!(operation, Operation::Write { .. }) {
                assert_eq!(tree(&mut subject.volume), before, "{operation:?}");
            }
        }
        while !subject.open.is_empty() {
            subject.apply(&Operation::Close).unwrap();
        }
        assert_clean(&mut subject.volume);
    }
}
