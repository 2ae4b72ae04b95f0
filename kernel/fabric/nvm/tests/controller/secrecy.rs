//! What the image gives away.

use std::collections::HashSet;

use skerry_nvm::Entropy;
use skerry_nvm::host::Part;

use crate::*;

#[test]
fn plaintext_is_on_neither_medium() {
    let regions = [persistent("kept", MIB), volatile("scratch", MIB)];
    let device = Device::new(&plan(PersistLevel::Two, &regions));
    let mut nvm = boot(&device);
    for region in regions {
        nvm.write(device.start_of(region.name) + 5, &b"open sesame".repeat(1000)).unwrap();
    }
    for (_, page) in MEDIA.into_iter().flat_map(|medium| device.pages(medium)) {
        assert!(!page.windows(6).any(|bytes| bytes == b"sesame"));
    }
}

/// Zeros encrypt to the pad itself, so this test trusts nothing about how pads are made.
#[test]
fn no_pad_repeats_across_overflows_crashes_and_restored_backups() {
    let regions = [persistent("kept", MIB), volatile("scratch", MIB)];
    let device = Device::new(&plan(PersistLevel::Two, &regions));
    let starts = regions.map(|region| device.start_of(region.name));
    let addresses = starts.into_iter().flat_map(|at| [at, at + BLOCK, at + PAGE]);
    let places: Vec<_> = addresses.map(|at| (at, device.locate(at, Part::Data))).collect();
    let mut pads = HashSet::new();
    let mut session = || {
        let mut nvm = boot(&device);
        for (address, place) in places.iter().cycle().take(300 * places.len()) {
            nvm.write(*address, &[0; BLOCK as usize]).unwrap();
            for pad in device.peek(Medium::Image, place.clone()).chunks(16) {
                assert!(pads.insert(pad.to_vec()));
            }
        }
    };
    session();
    let backup = device.fork();
    for _ in 0..3 {
        session();
        MEDIA.into_iter().for_each(|medium| device.restore(medium, &backup));
    }
    assert_eq!(device.reused_pads(), 0);
}

#[test]
fn the_detector_notices_the_reuse_that_repeated_entropy_causes() {
    let (device, start) = Device::with_region(MIB);
    let backup = device.fork();
    for seed in [1, 2] {
        MEDIA.into_iter().for_each(|medium| device.restore(medium, &backup));
        let workspace = Box::new(skerry_nvm::Workspace::new());
        let mut nvm = Controller::boot(device.clone(), workspace, Entropy([7; 32])).unwrap();
        nvm.write(start, &pattern(seed, 2 * BLOCK)).unwrap();
    }
    assert_eq!(device.reused_pads(), 2);
}

#[test]
fn the_volatile_area_is_empty_after_a_crash_though_nothing_was_stored_to_empty_it() {
    let device = Device::new(&plan(PersistLevel::Two, &[volatile("scratch", 16 * MIB)]));
    let start = device.start_of("scratch");
    // More than the caches cover, so that counters and nodes reach the image.
    boot(&device).write(start, &pattern(1, 16 * MIB)).unwrap();
    let stores = device.stores();
    assert_eq!(read(&mut boot(&device), start, 16 * MIB).unwrap(), vec![0; 16 * MIB as usize]);
    assert_eq!(device.stores(), stores);
}
