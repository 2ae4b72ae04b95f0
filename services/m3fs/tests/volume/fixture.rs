//! Volumes that earlier versions wrote must go on mounting.
//!
//! A fixture lists the lines of 64 bytes that are not zeros, as `ADDRESS BYTES` in hexadecimal.

use skerry_m3fs::{Address, Storage};

use crate::memory::{BLOCK, LINE, Memory, assert_clean};
use crate::model::Model;
use crate::operation::{Operation, Subject, tree};

const BLOCKS: u32 = 64;

/// What made the fixture. It leaves a free record, a continuation and an unfinished inode.
fn history() -> Vec<Operation> {
    let write = |path: &str, offset, len| Operation::Write {
        path: path.into(),
        offset: Some(offset),
        len,
        seed: 1,
    };
    let mut history = vec![
        Operation::CreateDirectory("d".into()),
        Operation::CreateFile("d/sieve".into()),
        Operation::Link { existing: "d/sieve".into(), path: "é".repeat(40) },
        Operation::Symlink { path: "link".into(), target: "d/sieve".into() },
        Operation::SetMode("d".into(), 0o1750),
    ];
    history.extend((0..8).map(|extent| write("d/sieve", extent * 2 * BLOCK as u64, 9)));
    history.extend(["freed", "orphan"].map(|path| Operation::CreateFile(path.into())));
    history.extend([write("orphan", 0, 5), Operation::Open("orphan".into())]);
    history.extend(["freed", "orphan"].map(|path| Operation::RemoveFile(path.into())));
    history
}

#[test]
fn version_1_mounts() {
    let (mut memory, mut model) = (Memory::new(BLOCKS, true), Model::new());
    for line in include_str!("version-1.txt").lines() {
        let (address, hex) = line.split_once(' ').unwrap();
        let bytes =
            (0..hex.len() / 2).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap());
        memory
            .write(Address(u64::from_str_radix(address, 16).unwrap()), &Vec::from_iter(bytes))
            .unwrap();
    }
    history().iter().for_each(|operation| model.apply(operation).unwrap());
    let mut volume = memory.mount();
    assert_eq!(tree(&mut volume), Ok(model.tree()));
    assert_clean(&mut volume);
}

#[test]
#[ignore = "prints the fixture for a new version"]
fn print_fixture() {
    let mut subject = Subject::new(Memory::new(BLOCKS, true).mount());
    history().iter().for_each(|operation| subject.apply(operation).unwrap());
    println!();
    for (block, bytes) in subject.volume.into_storage().contents {
        for (address, line) in
            (block.address().0..).step_by(LINE as usize).zip(bytes.chunks(LINE as usize))
        {
            let Some(last) = line.iter().rposition(|&byte| byte != 0) else { continue };
            let hex: String = line[..=last].iter().map(|byte| format!("{byte:02x}")).collect();
            println!("{address:x} {hex}");
        }
    }
}
