//! The format, without a compartment. The scenarios compare with the host's gzip.

use skerry::prelude::*;

use super::format::{Job, Progress, Task};

/// Gives one byte at a time, as a slow pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

fn run(task: Task, reader: &mut dyn Read) -> Result<(Vec<u8>, Progress)> {
    let (mut job, mut output) = (Job::new(task), Vec::new());
    loop {
        match job.step(reader, &mut output)? {
            Progress::More => {}
            end => return Ok((output, end)),
        }
    }
}

fn pack(mut plain: &[u8]) -> Vec<u8> {
    let task = Task::Compress { level: 6, name: "notes".into(), modified_unix_seconds: 7 };
    run(task, &mut plain).unwrap().0
}

fn unpack(archive: &[u8]) -> Result<(Vec<u8>, Progress)> {
    let task = || Task::Decompress { copy_other: false };
    let result = run(task(), &mut &archive[..]);
    assert_eq!(result, run(task(), &mut Trickle(archive)));
    result
}

#[test]
fn members_padding_and_garbage() {
    let long = "ab".repeat(200_000);
    let archive = [pack(b"one "), pack(b""), pack(long.as_bytes())].concat();
    let plain = format!("one {long}").into_bytes();
    for (tail, end) in [
        (&b""[..], Progress::Done),
        (&[0; 600], Progress::Done),
        (b"x", Progress::TrailingGarbage),
        (b"\0\0\0\x1f\x8b", Progress::TrailingGarbage),
    ] {
        assert!(unpack(&[&archive, tail].concat()) == Ok((plain.clone(), end)), "{tail:?}");
    }
}

#[test]
fn every_optional_field_is_skipped() {
    let mut header = b"\x1f\x8b\x08\x1e\0\0\0\0\0\x03\x02\0\0\0name\0comment\0".to_vec();
    header.extend((crc32fast::hash(&header) as u16).to_le_bytes());
    let mut archive = [&header, &pack(b"text")[16..]].concat();
    assert_eq!(unpack(&archive), Ok((b"text".to_vec(), Progress::Done)));
    archive[15] = b'o';
    assert_eq!(unpack(&archive), Err(Error::other("the header's checksum does not match")));
}

#[test]
fn no_cut_and_no_flipped_bit_gives_other_bytes() {
    let plain = b"a line, a line, and another line, and the last line".to_vec();
    let archive = pack(&plain);
    for len in 0..archive.len() {
        assert_eq!(unpack(&archive[..len]), Err(Error::other("unexpected end of file")), "{len}");
    }
    for bit in 0..8 * archive.len() {
        let mut damaged = archive.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let result = unpack(&damaged);
        assert!(result.iter().all(|(bytes, _)| *bytes == plain), "bit {bit}");
        assert!(result.is_err() || bit / 8 < archive.len() - 8, "bit {bit}");
    }
}

#[test]
fn other_input_is_refused_or_copied() {
    assert_eq!(unpack(b"plain"), Err(Error::other("not in gzip format")));
    let copied = run(Task::Decompress { copy_other: true }, &mut &b"plain"[..]);
    assert_eq!(copied, Ok((b"plain".to_vec(), Progress::Done)));
}
