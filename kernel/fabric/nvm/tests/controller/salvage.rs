//! A salvage keeps every block whose own MAC holds, and invents nothing.

use skerry_nvm::host::Part;
use skerry_nvm::{Error, Salvaged};

use crate::*;

fn run(device: &Device) -> Result<Salvaged> {
    let extend = |device: &mut Device, bytes| {
        device.resize(Medium::Image, bytes);
        Ok(())
    };
    skerry_nvm::salvage(&mut device.clone(), host::entropy(), extend, |_, _| ())
}

pub fn run_for_effect(device: &Device) -> Result<()> {
    run(device).map(drop)
}

fn write_and_stop(device: &Device, address: Address, bytes: &[u8]) {
    let mut nvm = boot(device);
    nvm.write(address, bytes).unwrap();
    nvm.shut_down().unwrap();
}

#[test]
fn it_accepts_an_image_that_was_rolled_back() {
    let (device, start) = Device::with_region(MIB);
    write_and_stop(&device, start, &pattern(1, 2 * PAGE));
    let backup = device.fork();
    write_and_stop(&device, start, &pattern(2, 3 * PAGE));
    device.restore(Medium::Image, &backup);
    assert_eq!(run(&device), Ok(Salvaged { kept: 128, lost: 0 }));
    let expected = [pattern(1, 2 * PAGE), vec![0; PAGE as usize]].concat();
    assert_eq!(read(&mut boot(&device), start, 3 * PAGE), Ok(expected));
}

#[test]
fn it_finds_blocks_whose_counters_never_reached_the_disk() {
    let (device, start) = Device::with_region(MIB);
    write_and_stop(&device, start, &pattern(1, PAGE));
    let counters = device.locate(start, Part::Counters).start;
    let stale = device.peek(Medium::Image, counters..counters + PAGE);
    let mut nvm = boot(&device);
    (2..40).for_each(|seed| nvm.write(start + 100, &pattern(seed, PAGE)).unwrap());
    let held = read(&mut nvm, start, 2 * PAGE);
    device.poke(Medium::Image, counters, &stale);
    assert_eq!(run(&device), Ok(Salvaged { kept: 66, lost: 0 }));
    assert_eq!(read(&mut boot(&device), start, 2 * PAGE), held);
}

#[test]
fn after_a_host_crash_each_block_is_old_new_or_an_error() {
    const BYTES: u64 = 16 * PAGE;
    let (device, start) = Device::with_region(BYTES);
    let versions = [pattern(1, BYTES), pattern(2, BYTES)];
    write_and_stop(&device, start, &versions[0]);
    let synced = device.fork();
    write_and_stop(&device, start, &versions[1]);

    let mut outcomes = [0; 3];
    for seed in 0..30 {
        let crashed = synced.fork();
        for medium in MEDIA {
            let pages = device.pages(medium).into_iter().zip(pattern(seed, 100));
            for ((offset, page), _) in pages.filter(|(_, coin)| coin % 3 != 0) {
                crashed.poke(medium, offset, &page);
            }
        }
        let salvaged = run(&crashed).unwrap();
        let mut nvm = boot(&crashed);
        let lost_before = outcomes[2];
        for offset in (0..BYTES).step_by(BLOCK as usize) {
            let is = |bytes: &[u8], version: &[u8]| version[offset as usize..].starts_with(bytes);
            outcomes[match read(&mut nvm, start + offset, BLOCK) {
                Ok(bytes) => versions.iter().position(|version| is(&bytes, version)).unwrap(),
                Err(_) => 2,
            }] += 1;
        }
        assert_eq!(salvaged.lost, outcomes[2] - lost_before);
        nvm.write(start, &pattern(3, BYTES)).unwrap();
        assert_eq!(crashed.reused_pads(), 0);
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}

#[test]
fn what_a_truncation_cut_off_is_damaged_and_not_zeros() {
    let (device, start) = Device::with_region(129 * MIB);
    let places = [start, start + 100 * MIB, start + 128 * MIB];
    places.iter().for_each(|&place| write_and_stop(&device, place, b"here"));
    device.resize(Medium::Image, 8 * MIB);
    assert_eq!(run(&device).unwrap().kept, 1);
    let mut nvm = boot(&device);
    let expected =
        [Ok(b"here".into()), Err(Error::Damaged(places[1])), Err(Error::Damaged(places[2]))];
    assert_eq!(places.map(|place| read(&mut nvm, place, 4)), expected);
}

#[test]
fn it_restores_a_destroyed_header_but_leaves_a_foreign_image_alone() {
    let (device, start) = Device::with_region(MIB);
    write_and_stop(&device, start, b"mine");
    device.poke(Medium::Image, 0, &[0; PAGE as usize]);
    run(&device).unwrap();
    assert_eq!(read(&mut boot(&device), start, 4).unwrap(), b"mine");

    let (other, _) = Device::with_region(MIB);
    write_and_stop(&other, start, b"theirs");
    device.restore(Medium::Image, &other);
    let before = contents(&device);
    assert_eq!(run(&device), Err(Error::Foreign));
    assert!(contents(&device) == before);
}
