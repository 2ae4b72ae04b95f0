//! Regions keep their bytes, and only theirs, however the plan changes.

use skerry_nvm::{Error, MAX_BYTES};

use crate::*;

const LEVEL: PersistLevel = PersistLevel::Two;

fn roomy<'a>(regions: &'a [Region]) -> Plan<'a> {
    Plan { bytes: 64 * MIB, persist: LEVEL, regions }
}

fn fill(device: &Device, name: &str, seed: u64, len: u64) {
    boot(device).write(device.start_of(name), &pattern(seed, len)).unwrap();
}

fn held(device: &Device, name: &str, len: u64) -> Vec<u8> {
    read(&mut boot(device), device.start_of(name), len).unwrap()
}

#[test]
fn reordering_dropping_shrinking_and_growing_lose_nothing() {
    let first = [persistent("a", MIB), volatile("scratch", MIB), persistent("b", MIB)];
    let device = Device::new(&plan(LEVEL, &first));
    for (seed, region) in (1..).zip(first) {
        fill(&device, region.name, seed, MIB);
    }
    let second = [persistent("c", MIB), persistent("a", 3 * MIB)];
    replan(&device, &roomy(&second)).unwrap().unwrap();
    let zeros = |len: u64| vec![0; len as usize];
    assert_eq!(held(&device, "c", MIB), zeros(MIB));
    assert_eq!(held(&device, "a", 3 * MIB), [pattern(1, MIB), zeros(2 * MIB)].concat());

    fill(&device, "a", 4, 3 * MIB);
    replan(&device, &plan(LEVEL, &[persistent("b", PAGE)])).unwrap().unwrap();
    assert_eq!(held(&device, "a", 3 * MIB), pattern(4, 3 * MIB));
    assert_eq!(held(&device, "b", MIB), pattern(3, MIB));
    assert_eq!(held(&device, "c", MIB), zeros(MIB));
}

#[test]
fn the_largest_nvm_works_at_its_far_end() {
    let (device, start) = device(PersistLevel::One, MIB);
    fill(&device, "data", 1, PAGE);
    replan(&device, &plan(LEVEL, &[persistent("data", MAX_BYTES)])).unwrap().unwrap();
    boot(&device).write(start + (MAX_BYTES - 3), b"end").unwrap();
    assert_eq!(read(&mut boot(&device), start + (MAX_BYTES - 3), 3).unwrap(), b"end");
    assert_eq!(held(&device, "data", PAGE), pattern(1, PAGE));
}

#[test]
fn an_access_that_leaves_its_region_does_nothing() {
    let device = Device::new(&plan(LEVEL, &[persistent("a", MIB), persistent("b", MIB)]));
    let (a, b) = (device.start_of("a"), device.start_of("b"));
    let (mut nvm, stores) = (boot(&device), device.stores());
    for address in [a + (MIB - 1), a + MIB, Address(b.0 - 1), Address::END, Address(u64::MAX)] {
        assert_eq!(nvm.write(address, b"xy"), Err(Error::OutOfRange));
        assert_eq!(read(&mut nvm, address, 2), Err(Error::OutOfRange));
    }
    assert_eq!(device.stores(), stores);
}

#[test]
fn impossible_plans_are_explained() {
    let (device, _) = Device::with_region(MIB);
    let long = "n".repeat(33);
    let cases: [(&[Region], &str); 7] = [
        (&[volatile("data", MIB)], "`data` holds persistent data"),
        (&[persistent("x", MIB), volatile("x", MIB)], "two regions named `x`"),
        (&[persistent("x", 0)], "`x` is empty"),
        (&[persistent("", MIB)], "1 to 32 bytes"),
        (&[persistent(&long, MIB)], "1 to 32 bytes"),
        (&[persistent("x", u64::MAX)], "at most 64 GiB"),
        (&[persistent("x", 64 * MIB)], "need 66560 KiB, but the NVM's size is 65536 KiB"),
    ];
    for (regions, expected) in cases {
        let message = replan(&device, &roomy(regions)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_fullest_table_fits_on_the_chip() {
    let names: Vec<_> = (0..49).map(|index| format!("{index:032}")).collect();
    let device = Device::new(&Plan { bytes: MAX_BYTES, persist: LEVEL, regions: &[] });
    let grow = |name, steps: u64| replan(&device, &roomy(&[persistent(name, steps * 128 * MIB)]));
    for step in 0..256 {
        grow(&names[step % 48], 1 + step as u64 / 48).unwrap().unwrap();
    }
    assert_eq!(grow(&names[48], 1), Err(PlanError::TooManyRegions));
    assert_eq!(grow(&names[0], 7), Err(PlanError::TooManyExtents));
}
