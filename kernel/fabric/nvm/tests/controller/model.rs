//! The controller against a byte array.

use proptest::prelude::*;

use crate::*;

/// The model covers a few pages at each of these offsets. They straddle tree nodes and segments,
/// and compete for the same cache lines at every level up to the third.
const WINDOWS: [u64; 4] = [0, 8 * MIB, 128 * MIB - 2 * PAGE, 512 * MIB];
const WINDOW_BYTES: u64 = 4 * PAGE;
const REGION_BYTES: u64 = 513 * MIB;

#[derive(Clone, Copy, Debug)]
struct Place {
    volatile: bool,
    window: usize,
    offset: u64,
    len: u64,
}

#[derive(Clone, Debug)]
enum Step {
    Read(Place),
    Clear(Place),
    Write { place: Place, seed: u64, times: u64 },
    Reboot { clean: bool, persist: PersistLevel },
}

fn place() -> impl Strategy<Value = Place> {
    let aligned = |unit: u64| (0..=WINDOW_BYTES / unit).prop_map(move |count| count * unit);
    let amount = || prop_oneof![0..200u64, 0..WINDOW_BYTES, aligned(BLOCK), aligned(PAGE)];
    (any::<bool>(), 0..WINDOWS.len(), amount(), amount()).prop_map(
        |(volatile, window, offset, len)| Place {
            volatile,
            window,
            offset,
            len: len.min(WINDOW_BYTES - offset),
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    // Many writes to one place overflow its minor counters.
    let times = prop_oneof![9 => Just(1), 1 => 120..135u64];
    let persist = prop::sample::select(&PersistLevel::ALL[..]);
    prop_oneof![
        4 => place().prop_map(Step::Read),
        2 => place().prop_map(Step::Clear),
        8 => (place(), any::<u64>(), times)
            .prop_map(|(place, seed, times)| Step::Write { place, seed, times }),
        1 => (any::<bool>(), persist).prop_map(|(clean, persist)| Step::Reboot { clean, persist }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, ..ProptestConfig::default() })]

    #[test]
    fn it_behaves_like_a_byte_array(steps in prop::collection::vec(step(), 1..60)) {
        let regions = [persistent("kept", REGION_BYTES), volatile("scratch", REGION_BYTES)];
        let device = Device::new(&plan(PersistLevel::One, &regions));
        let starts = regions.map(|region| device.start_of(region.name));
        let address = |at: Place| starts[usize::from(at.volatile)] + WINDOWS[at.window] + at.offset;
        let blank = || WINDOWS.map(|_| vec![0; WINDOW_BYTES as usize]);
        let mut model = [blank(), blank()];
        let mut nvm = boot(&device);

        let whole = |volatile, window| Place { volatile, window, offset: 0, len: WINDOW_BYTES };
        let windows = (0..WINDOWS.len()).flat_map(|at| [whole(false, at), whole(true, at)]);
        for step in steps.into_iter().chain(windows.map(Step::Read)) {
            match step {
                Step::Read(at) => {
                    let window = &model[usize::from(at.volatile)][at.window];
                    let expected = &window[at.offset as usize..][..at.len as usize];
                    prop_assert_eq!(read(&mut nvm, address(at), at.len)?, expected);
                }
                Step::Clear(at) => {
                    nvm.clear(address(at), at.len as usize)?;
                    let window = &mut model[usize::from(at.volatile)][at.window];
                    window[at.offset as usize..][..at.len as usize].fill(0);
                }
                Step::Write { place: at, seed, times } => for time in 0..times {
                    let bytes = pattern(seed ^ time, at.len);
                    nvm.write(address(at), &bytes)?;
                    let window = &mut model[usize::from(at.volatile)][at.window];
                    window[at.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
                },
                Step::Reboot { clean, persist } => {
                    prop_assert_eq!(nvm.repairs(), 0);
                    if clean {
                        nvm.shut_down()?;
                    }
                    replan(&device, &plan(persist, &regions))??;
                    nvm = boot(&device);
                    prop_assert!(!clean || nvm.recovery().is_none());
                    model[1] = blank();
                }
            }
        }
        prop_assert_eq!((nvm.repairs(), device.reused_pads()), (0, 0));
    }
}

#[test]
fn a_small_write_costs_one_more_block_for_each_level_that_persists() {
    for (persist, blocks) in PersistLevel::ALL.into_iter().zip([4, 5, 6, 8]) {
        let (device, start) = device(persist, MIB);
        let mut nvm = boot(&device);
        nvm.write(start, &pattern(1, BLOCK)).unwrap();
        let before = device.image_block_writes();
        nvm.write(start, &pattern(2, BLOCK)).unwrap();
        assert_eq!(device.image_block_writes() - before, blocks, "level {persist}");
    }
}
