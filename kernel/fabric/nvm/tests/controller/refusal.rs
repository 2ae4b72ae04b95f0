//! Media that do not belong together are refused with the cause, and left as they are.

use skerry_nvm::Error;

use crate::*;

fn session(device: &Device) {
    let mut nvm = boot(device);
    nvm.write(device.start_of("data"), b"something").unwrap();
    nvm.shut_down().unwrap();
}

fn refusal(harm: impl FnOnce(&Device)) -> Error {
    let (device, _) = Device::with_region(MIB);
    session(&device);
    harm(&device);
    let before = contents(&device);
    let error = host::boot(device.clone()).err().expect("the boot is refused");
    assert_eq!(skerry_nvm::inspect(&device).err(), Some(error));
    assert!(contents(&device) == before);
    error
}

#[test]
fn either_medium_can_be_rolled_back() {
    for medium in MEDIA {
        let error = refusal(|device| {
            let backup = device.fork();
            // Enough for the epoch to carry into its second byte.
            (0..127).for_each(|_| session(device));
            device.restore(medium, &backup);
        });
        assert_eq!(error, Error::RolledBack(medium));
    }
}

#[test]
fn a_boot_that_writes_nothing_leaves_a_backup_of_the_image_valid() {
    let (device, _) = Device::with_region(MIB);
    session(&device);
    let before = contents(&device);
    boot(&device).shut_down().unwrap();
    assert!(contents(&device) == before);
}

#[test]
fn an_image_from_a_copy_has_diverged() {
    let error = refusal(|device| {
        let copy = device.fork();
        [device, &copy].into_iter().for_each(session);
        device.restore(Medium::Image, &copy);
    });
    assert_eq!(error, Error::Diverged);
}

#[test]
fn a_foreign_image_is_not_touched_even_by_a_redo_record_that_is_ready() {
    let error = refusal(|device| {
        let mut nvm = boot(device);
        device.cut_power_after(2);
        nvm.write(Address(0), b"torn").unwrap_err();
        device.restore_power();
        device.restore(Medium::Image, &Device::with_region(MIB).0);
    });
    assert_eq!(error, Error::Foreign);
}

#[test]
fn a_truncated_medium_is_named_with_its_sizes() {
    let sizes = [skerry_nvm::image_bytes(MIB), skerry_nvm::CHIP_BYTES];
    for (medium, expected) in MEDIA.into_iter().zip(sizes) {
        for found in [0, PAGE, expected - PAGE] {
            let error = refusal(|device| device.resize(medium, found));
            assert_eq!(error, Error::Truncated { medium, found, expected });
        }
    }
}

#[test]
fn other_files_and_newer_versions_are_recognised() {
    for medium in MEDIA {
        assert_eq!(refusal(|it| it.poke(medium, 0, &[0; 4096])), Error::Unrecognised(medium));
        assert_eq!(refusal(|it| it.poke(medium, 8, &[2])), Error::NewerVersion(medium, 2));
    }
}

#[test]
fn every_bit_of_the_header_counts() {
    for bit in 0..512 {
        let error = refusal(|device| device.flip(0, bit));
        assert!(bit < 256 || error == Error::DamagedHeader(Medium::Image));
    }
}

#[test]
fn damaged_registers_are_noticed() {
    for offset in 64..120 {
        let error = refusal(|device| {
            let byte = device.peek(Medium::Chip, offset..offset + 1)[0];
            device.poke(Medium::Chip, offset, &[!byte]);
        });
        assert_eq!(error, Error::DamagedHeader(Medium::Chip));
    }
}

#[test]
fn a_redo_record_of_noise_is_refused() {
    let error = refusal(|device| {
        let noise = [&[1; 64][..], &[4, 0, 0, 0, 0, 0, 0, 0xff], &pattern(1, 4000)].concat();
        device.poke(Medium::Chip, 8192, &noise);
    });
    assert_eq!(error, Error::DamagedHeader(Medium::Chip));
}
