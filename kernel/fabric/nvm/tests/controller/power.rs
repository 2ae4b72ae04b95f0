//! The power fails at every store.

use crate::*;

const REGION_BYTES: u64 = MIB;
/// The bytes that the writes here stay within.
const WATCHED: u64 = 3 * PAGE;

/// Calls `check` with a copy of `device` for each store at which the power can fail during `work`,
/// then with one on which `work` finished. Tells `check` which it is, and returns the cuts made.
fn at_every_store(
    device: &Device,
    work: impl Fn(&Device) -> Result<()>,
    mut check: impl FnMut(&Device, bool),
) -> u64 {
    for stores in 0.. {
        let copy = device.fork();
        copy.cut_power_after(stores);
        let finished = work(&copy).is_ok();
        assert_eq!(copy.restore_power(), !finished, "only a cut makes the work fail");
        check(&copy, finished);
        if finished {
            return stores;
        }
    }
    unreachable!()
}

/// Boots, checks that the state is one of `allowed`, and that further writes use fresh pads.
fn assert_recovers(device: &Device, start: Address, allowed: &[Vec<u8>]) {
    let mut nvm = boot(device);
    assert!(nvm.recovery().is_none_or(|recovery| recovery.lost_segments == 0));
    assert!(allowed.contains(&read(&mut nvm, start, WATCHED).unwrap()));
    for block in 0..WATCHED / BLOCK {
        nvm.write(start + block * BLOCK, &pattern(99, BLOCK)).unwrap();
    }
    assert_eq!((nvm.repairs(), device.reused_pads()), (0, 0));
}

/// A device with some blocks written and some not, and what it holds.
fn used_device(persist: PersistLevel) -> (Device, Address, Vec<u8>) {
    let (device, start) = device(persist, REGION_BYTES);
    let mut nvm = boot(&device);
    nvm.write(start + 100, &pattern(1, PAGE + 500)).unwrap();
    let held = read(&mut nvm, start, WATCHED).unwrap();
    (device, start, held)
}

fn with(mut state: Vec<u8>, offset: u64, bytes: &[u8]) -> Vec<u8> {
    state[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    state
}

#[test]
fn clearing_a_page_is_atomic_and_stores_no_data() {
    let (device, start, old) = used_device(PersistLevel::default());
    let states = [old.clone(), with(old, 0, &[0; PAGE as usize])];
    let clear =
        |device: &Device| skerry_nvm::host::boot(device.clone())?.clear(start, PAGE as usize);
    at_every_store(&device, clear, |device, finished| {
        assert_recovers(device, start, &states[usize::from(finished)..]);
    });
    let data = device.locate(start, skerry_nvm::host::Part::Data);
    let before = device.peek(Medium::Image, data.clone());
    clear(&device).unwrap();
    assert_eq!(device.peek(Medium::Image, data), before);
}

#[test]
fn a_write_within_a_page_is_atomic_even_if_recovery_is_cut_short_too() {
    let writes = [(128, BLOCK), (130, 3), (PAGE + 300, 2000), (0, PAGE), (2 * PAGE + 7, 70)];
    for persist in PersistLevel::ALL {
        for (offset, len) in writes {
            let (device, start, old) = used_device(persist);
            let bytes = pattern(2, len);
            let states = [old.clone(), with(old, offset, &bytes)];
            let write = |device: &Device| {
                let mut nvm = host::boot(device.clone())?;
                nvm.write(start + offset, &bytes)?;
                nvm.shut_down()
            };
            let mut cuts_in_recovery = 0;
            at_every_store(&device, write, |crashed, finished| {
                let recover = |device: &Device| host::boot(device.clone()).map(drop);
                cuts_in_recovery += at_every_store(crashed, recover, |device, _| {
                    assert_recovers(device, start, &states[usize::from(finished)..]);
                });
            });
            assert!(cuts_in_recovery > 20);
        }
    }
}

#[test]
fn pages_persist_in_order() {
    let (device, start, old) = used_device(PersistLevel::Two);
    let bytes = pattern(2, 2 * PAGE);
    let states = [0, PAGE - 10, 2 * PAGE - 10, 2 * PAGE]
        .map(|len| with(old.clone(), 10, &bytes[..len as usize]));
    let write = |device: &Device| host::boot(device.clone())?.write(start + 10, &bytes);
    let mut seen = Vec::new();
    at_every_store(&device, write, |device, _| {
        let found = read(&mut boot(device), start, WATCHED).unwrap();
        seen.push(states.iter().position(|state| *state == found).expect("a prefix was written"));
    });
    seen.dedup();
    assert_eq!(seen, [0, 1, 2, 3]);
}

#[test]
fn a_minor_overflow_is_atomic() {
    for persist in PersistLevel::ALL {
        let (device, start, old) = used_device(persist);
        let neighbour = device.locate(start + 3 * BLOCK, host::Part::Data);
        let version = |count| with(old.clone(), 2 * BLOCK, &pattern(count, BLOCK));
        let mut cuts = 0;
        loop {
            let device = device.fork();
            let mut nvm = boot(&device);
            for count in 1..=127 {
                nvm.write(start + 2 * BLOCK, &pattern(count, BLOCK)).unwrap();
            }
            let before = device.peek(Medium::Image, neighbour.clone());
            device.cut_power_after(cuts);
            let finished = nvm.write(start + 2 * BLOCK, &pattern(128, BLOCK)).is_ok();
            device.restore_power();
            let renewed = device.peek(Medium::Image, neighbour.clone()) != before;
            assert_recovers(&device, start, &[version(127), version(128)][usize::from(finished)..]);
            if finished {
                assert!(renewed && cuts > 5, "the last write was the one that overflowed");
                break;
            }
            cuts += 1;
        }
    }
}

#[test]
fn growth_is_atomic() {
    let (device, start, held) = used_device(PersistLevel::One);
    let regions = [persistent("more", MIB), persistent("data", 2 * MIB)];
    let grow = |device: &Device| replan(device, &plan(PersistLevel::Three, &regions)).unwrap();
    at_every_store(&device, grow, |device, finished| {
        let registers = skerry_nvm::inspect(device).unwrap();
        let sizes: Vec<_> = registers.regions().map(|(_, region)| region.bytes).collect();
        assert!(sizes == [2 * MIB, MIB] || (sizes == [MIB] && !finished));
        assert_recovers(device, start, std::slice::from_ref(&held));
    });
}

#[test]
fn a_salvage_that_was_cut_short_can_be_run_again() {
    let (device, start, held) = used_device(PersistLevel::Two);
    device.flip(device.locate(start, host::Part::Counters).start, 3);
    at_every_store(&device, salvage::run_for_effect, |device, _| {
        salvage::run_for_effect(device).unwrap();
        assert_recovers(device, start, std::slice::from_ref(&held));
    });
}

#[test]
fn after_a_failed_store_the_controller_stays_offline() {
    let (device, start, _) = used_device(PersistLevel::Two);
    let mut nvm = boot(&device);
    device.cut_power_after(0);
    assert!(nvm.write(start, b"lost").is_err());
    device.restore_power();
    assert_eq!(read(&mut nvm, start, 4), Err(skerry_nvm::Error::Offline));
}
