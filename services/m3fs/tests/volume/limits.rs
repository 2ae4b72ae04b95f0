//! Large things, full volumes, and requests that make no sense.

use skerry_m3fs::{BLOCK_BYTES, CHUNK_BLOCKS, Error, MAX_FILE_BYTES, New};

use crate::memory::{BLOCK, Memory, ROOT, assert_clean, pattern, read_file, write_file};

#[test]
fn a_directory_holds_more_entries_than_the_cache_and_shrinks_again() {
    let name = |number| format!("many/file {number}");
    let mut volume = Memory::new(8000, true).mount();
    let many = volume.create(ROOT, "many", New::Directory, 0o755).unwrap();
    for number in 0..30_000 {
        volume.create(ROOT, &name(number), New::File, number & 0o777).unwrap();
    }
    let mut volume = volume.into_storage().mount();
    assert_eq!(volume.list(many, 0).unwrap().count(), 30_000);
    for number in 0..30_000 {
        let (id, _) = volume.lookup(ROOT, &name(number)).unwrap();
        assert_eq!(volume.metadata(id).unwrap().mode, number & 0o777);
    }
    (0..30_000).for_each(|number| volume.remove_file(ROOT, &name(number)).unwrap());
    assert_eq!(volume.metadata(many).unwrap().allocated, 2 * BLOCK_BYTES);
    assert_clean(&mut volume);
}

#[test]
fn a_listing_goes_on_where_it_stopped_whatever_is_removed() {
    let mut volume = Memory::new(100, false).mount();
    for name in ["a", "b", "c", "d"] {
        volume.create(ROOT, name, New::File, 0).unwrap();
    }
    let position = volume.list(ROOT, 0).unwrap().nth(1).unwrap().next;
    ["a", "b"].into_iter().for_each(|name| volume.remove_file(ROOT, name).unwrap());
    let rest: Vec<_> = volume.list(ROOT, position).unwrap().map(|entry| entry.name).collect();
    assert_eq!(rest, ["c", "d"]);
}

#[test]
fn a_file_written_in_small_pieces_has_an_extent_for_each_chunk() {
    let mut volume = Memory::new(4 * CHUNK_BLOCKS, false).mount();
    let id = write_file(&mut volume, "f", b"").unwrap();
    for piece in 0..1000 {
        volume.write_all_at(id, piece * 5000, &[1; 5000]).unwrap();
    }
    let next = |&offset: &u64| volume.locate(id, offset).unwrap().map(|piece| piece.range.end);
    assert_eq!(std::iter::successors(Some(0), next).skip(1).count(), 3);
}

#[test]
fn a_file_of_thousands_of_extents_is_removed() {
    let mut volume = Memory::new(8000, true).mount();
    let id = write_file(&mut volume, "sieve", b"").unwrap();
    volume.set_len(id, 1 << 30).unwrap();
    (0..3000).rev().for_each(|block| volume.write_all_at(id, block * 8192, b"x").unwrap());
    let mut volume = volume.into_storage().mount();
    assert_eq!(volume.metadata(id).unwrap().allocated, 3000 * BLOCK_BYTES);
    volume.remove_file(ROOT, "sieve").unwrap();
    assert!(volume.usage().used_bytes < 50 * BLOCK_BYTES);
    assert_clean(&mut volume);
}

#[test]
fn a_full_volume_keeps_its_files_and_recovers() {
    let short_of_memory = Memory { max_backed: 2, ..Memory::new(1 << 20, false) };
    for memory in [Memory::new(1024, true), Memory::new(1024, false), short_of_memory] {
        let mut volume = memory.mount();
        write_file(&mut volume, "kept", &pattern(1, 10_000)).unwrap();
        for _ in 0..2 {
            assert_eq!(write_file(&mut volume, "big", &vec![7; 5 << 20]), Err(Error::StorageFull));
            assert!(read_file(&mut volume, "big").unwrap().len() > 1000 * BLOCK);
            assert_eq!(write_file(&mut volume, "small", b"x"), Err(Error::StorageFull));
            volume.remove_file(ROOT, "big").unwrap();
            volume.remove_file(ROOT, "small").unwrap();
        }
        assert_eq!(read_file(&mut volume, "kept"), Ok(pattern(1, 10_000)));
        assert_clean(&mut volume);
    }
}

#[test]
fn a_reservation_can_be_settled_on_a_full_volume_after_an_unlink() {
    let mut volume = Memory::new(64, true).mount();
    let id = write_file(&mut volume, "f", b"").unwrap();
    (0..6).for_each(|extent| volume.write_all_at(id, extent * 8192, b"x").unwrap());
    let mut reservation = volume.reserve(id, 1 << 20, 10).unwrap();
    volume.remove_file(ROOT, "f").unwrap();
    assert_eq!(write_file(&mut volume, "big", &vec![7; 1 << 20]), Err(Error::StorageFull));
    while volume.link(ROOT, "big", &volume.usage().used_bytes.to_string()).is_ok() {}
    volume.settle(&mut reservation, 10).unwrap();
    assert_eq!(volume.metadata(id).unwrap().len, (1 << 20) + 10);
    volume.release(reservation).unwrap();
    assert_clean(&mut volume);
}

#[test]
fn sizes_stop_at_the_limit() {
    let mut volume = Memory::new(100, true).mount();
    let id = write_file(&mut volume, "f", b"").unwrap();
    assert_eq!(volume.write_at(id, MAX_FILE_BYTES - 2, b"abc"), Ok(2));
    for offset in [MAX_FILE_BYTES, u64::MAX] {
        assert_eq!(volume.write_at(id, offset, b"c"), Err(Error::FileTooLarge));
        assert_eq!(volume.read_at(id, offset, &mut [0; 2]), Ok(0));
    }
    assert_eq!(volume.set_len(id, MAX_FILE_BYTES + 1), Err(Error::FileTooLarge));
    let (mut volume, mut end) = (volume.into_storage().mount(), [1; 4]);
    assert_eq!(volume.read_at(id, MAX_FILE_BYTES - 3, &mut end), Ok(3));
    assert_eq!(&end, b"\0ab\x01");
}

#[test]
fn only_plain_paths_are_accepted() {
    let mut volume = Memory::new(100, false).mount();
    volume.create(ROOT, "d", New::Directory, 0).unwrap();
    volume.create(ROOT, "f", New::File, 0).unwrap();
    for path in ["..", "d/..", "d/../f", ".", "/f", "d//x", "d//", "a\0b"] {
        assert_eq!(volume.create(ROOT, path, New::File, 0), Err(Error::InvalidInput), "{path}");
    }
    for path in ["n".repeat(256), "d/".repeat(1001)] {
        assert_eq!(volume.lookup(ROOT, &path), Err(Error::NameTooLong));
    }
    assert_eq!(volume.lookup(ROOT, "f/"), Err(Error::NotADirectory));
    assert_eq!(volume.rename(ROOT, "f", "g/"), Err(Error::NotADirectory));
    assert_eq!(volume.rename(ROOT, "d/", "d/x/"), Err(Error::InvalidInput));
    assert_eq!(volume.remove_directory(ROOT, ""), Err(Error::Busy));
    assert_eq!(volume.rename(ROOT, "d/", "e/"), Ok(()));
}

#[test]
fn nothing_can_be_made_in_a_removed_directory() {
    let mut volume = Memory::new(100, true).mount();
    let directory = volume.create(ROOT, "d", New::Directory, 0).unwrap();
    volume.pin(directory).unwrap();
    volume.remove_directory(ROOT, "d").unwrap();
    assert_eq!(volume.create(directory, "f", New::File, 0), Err(Error::NotFound));
    volume.unpin(directory).unwrap();
    assert_clean(&mut volume);
}

#[test]
fn reserved_blocks_are_used_once_before_any_is_used_again() {
    const RESERVED: u32 = 200;
    let mut volume = Memory { reserved_blocks: RESERVED, ..Memory::new(1024, false) }.mount();
    let block_of_a_passing_file = |_| {
        let id = write_file(&mut volume, "passing", b"bytes").unwrap();
        let address = volume.locate(id, 0).unwrap().unwrap().address.unwrap();
        volume.remove_file(ROOT, "passing").unwrap();
        address.block().0
    };
    let blocks = Vec::from_iter((0..RESERVED).map(block_of_a_passing_file));
    let (fresh, rest) = blocks.split_at(blocks.chunk_by(|a, b| a < b).next().unwrap().len());
    assert!(fresh.len() > 10 && fresh.iter().all(|&block| block < RESERVED), "{blocks:?}");
    assert!(rest.iter().all(|&block| block <= fresh[0]), "{blocks:?}");
    assert_clean(&mut volume);
}
