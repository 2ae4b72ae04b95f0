//! Damage never yields wrong data, and costs no more than it must.

use std::ops::Range;

use skerry_nvm::Error;
use skerry_nvm::host::Part;

use crate::*;

const REGION_BYTES: u64 = 20 * PAGE;
/// Where the damage goes.
const TARGET: u64 = 9 * PAGE + 5 * BLOCK;
const TARGET_BLOCK: Range<u64> = TARGET..TARGET + BLOCK;
const TARGET_PAGE: Range<u64> = 9 * PAGE..10 * PAGE;

/// A full region whose target block has been written twice.
struct Scene {
    device: Device,
    start: Address,
    held: Vec<u8>,
    /// From before the second write.
    earlier: Device,
}

impl Scene {
    fn new(persist: PersistLevel, clean: bool) -> Self {
        let (device, start) = device(persist, REGION_BYTES);
        let mut nvm = boot(&device);
        nvm.write(start, &pattern(1, REGION_BYTES)).unwrap();
        let earlier = device.fork();
        nvm.write(start + TARGET, &pattern(2, BLOCK)).unwrap();
        let held = read(&mut nvm, start, REGION_BYTES).unwrap();
        if clean {
            nvm.shut_down().unwrap();
        }
        Self { device, start, held, earlier }
    }

    /// At each persist level, after a shutdown and after a crash.
    fn all() -> impl Iterator<Item = Self> {
        PersistLevel::ALL.into_iter().flat_map(|at| [Self::new(at, true), Self::new(at, false)])
    }

    fn place(&self, offset: u64, part: Part) -> Range<u64> {
        self.device.locate(self.start + offset, part)
    }

    /// The bytes that cannot be read after `harm`. All others must be right.
    fn loss(&self, harm: impl FnOnce(&Device)) -> Vec<Range<u64>> {
        let device = self.device.fork();
        harm(&device);
        let mut nvm = boot(&device);
        let damaged = host::verify(&mut nvm, self.start, REGION_BYTES, drop).unwrap().damaged;
        for offset in (0..REGION_BYTES).step_by(BLOCK as usize) {
            let expected = match damaged.iter().any(|range| range.contains(&offset)) {
                true => Err(Error::Damaged(self.start + offset)),
                false => Ok(self.held[offset as usize..][..BLOCK as usize].to_vec()),
            };
            assert_eq!(read(&mut nvm, self.start + offset, BLOCK), expected);
        }
        damaged
    }

    fn loss_by_flip(&self, part: Part, bit: u64) -> Vec<Range<u64>> {
        self.loss(|device| device.flip(self.place(TARGET, part).start, bit))
    }

    fn loss_by_swap(&self, other: u64, parts: &[Part]) -> Vec<Range<u64>> {
        self.loss(|device| {
            for &part in parts {
                let (one, two) = (self.place(TARGET, part), self.place(other, part));
                device.poke(
                    Medium::Image,
                    one.start,
                    &self.device.peek(Medium::Image, two.clone()),
                );
                device.poke(Medium::Image, two.start, &self.device.peek(Medium::Image, one));
            }
        })
    }

    fn loss_by_replay(&self, parts: &[Part]) -> Vec<Range<u64>> {
        self.loss(|device| {
            for place in parts.iter().map(|&part| self.place(TARGET, part)) {
                device.poke(Medium::Image, place.start, &self.earlier.peek(Medium::Image, place));
            }
        })
    }
}

#[test]
fn a_flipped_bit_in_data_or_a_mac_loses_one_block() {
    let scene = Scene::new(PersistLevel::Two, false);
    for (part, bits) in [(Part::Data, 512), (Part::Mac, 64)] {
        for bit in 0..bits {
            assert_eq!(scene.loss_by_flip(part, bit), [TARGET_BLOCK]);
        }
    }
}

#[test]
fn a_flipped_bit_in_a_counter_loses_one_page() {
    for scene in Scene::all() {
        for bit in (0..512).step_by(7) {
            assert_eq!(scene.loss_by_flip(Part::Counters, bit), [TARGET_PAGE]);
        }
    }
}

#[test]
fn a_flipped_bit_in_a_tree_node_loses_nothing() {
    for scene in Scene::all() {
        for (level, bit) in (1..=5).flat_map(|level| [0, 77, 511].map(|bit| (level, bit))) {
            assert_eq!(scene.loss_by_flip(Part::Node(level), bit), []);
        }
    }
}

#[test]
fn a_node_that_is_damaged_with_one_of_its_counters_loses_its_eight_pages() {
    let scene = Scene::new(PersistLevel::Two, false);
    let parts = [Part::Counters, Part::Node(1)];
    let loss =
        scene.loss(|it| parts.iter().for_each(|&p| it.flip(scene.place(TARGET, p).start, 0)));
    assert_eq!(loss, std::slice::from_ref(&(8 * PAGE..16 * PAGE)));
}

#[test]
fn swapped_blocks_are_both_lost() {
    let other = 12 * PAGE + 5 * BLOCK;
    for scene in Scene::all() {
        for other in [TARGET + 2 * BLOCK, other] {
            let loss = scene.loss_by_swap(other, &[Part::Data, Part::Mac]);
            assert_eq!(loss, [TARGET_BLOCK, other..other + BLOCK]);
        }
        let loss = scene.loss_by_swap(other, &[Part::Data, Part::Mac, Part::Counters]);
        assert_eq!(loss, [TARGET_PAGE, 12 * PAGE..13 * PAGE]);
        assert_eq!(scene.loss_by_swap(0, &[Part::Node(1)]), []);
    }
}

#[test]
fn an_old_block_is_refused_however_much_of_its_path_comes_back_with_it() {
    let nodes = (1..=5).map(Part::Node);
    let path: Vec<_> = [Part::Data, Part::Mac, Part::Counters].into_iter().chain(nodes).collect();
    for scene in Scene::all() {
        assert_eq!(scene.loss_by_replay(&path[..2]), [TARGET_BLOCK]);
        assert_eq!(scene.loss_by_replay(&path[..3]), [TARGET_PAGE]);
        for len in 4..=path.len() {
            assert!(scene.loss_by_replay(&path[..len]).iter().any(|lost| lost.contains(&TARGET)));
        }
    }
}

#[test]
fn an_image_from_earlier_in_a_boot_that_crashed_is_unreadable() {
    let scene = Scene::new(PersistLevel::Two, false);
    scene.device.restore(Medium::Image, &scene.earlier);
    assert_eq!(scene.loss(|_| ()), std::slice::from_ref(&(0..REGION_BYTES)));
    assert_eq!(boot(&scene.device).recovery().unwrap().lost_segments, 1);
}

#[test]
fn wiped_metadata_does_not_pass_for_untouched() {
    for scene in Scene::all() {
        let counters = scene.place(TARGET, Part::Counters).start;
        assert_eq!(scene.loss(|it| it.poke(Medium::Image, counters, &[0; 64])), [TARGET_PAGE]);
    }
}

#[test]
fn a_damaged_block_stays_damaged_until_it_is_overwritten_whole() {
    let Scene { device, start, .. } = Scene::new(PersistLevel::Two, true);
    let target = start + TARGET;
    device.flip(device.locate(target, Part::Data).start, 0);
    let mut nvm = boot(&device);
    assert_eq!(nvm.write(target + 3, b"part"), Err(Error::Damaged(target + 3)));
    // This encrypts the page again under a new major.
    nvm.write(target + BLOCK, b"next door").unwrap();
    assert_eq!(read(&mut nvm, start, REGION_BYTES), Err(Error::Damaged(target)));
    nvm.write(target, &pattern(3, BLOCK)).unwrap();
    assert_eq!(read(&mut boot(&device), target, BLOCK), Ok(pattern(3, BLOCK)));
}

#[test]
fn a_page_with_damaged_counters_can_be_overwritten_whole() {
    let Scene { device, start, .. } = Scene::new(PersistLevel::One, true);
    let page = start + TARGET_PAGE.start;
    device.flip(device.locate(page, Part::Counters).start, 0);
    let mut nvm = boot(&device);
    assert_eq!(nvm.write(page, &pattern(3, BLOCK)), Err(Error::Damaged(page)));
    nvm.write(page, &pattern(3, PAGE)).unwrap();
    assert_eq!(read(&mut boot(&device), page, PAGE), Ok(pattern(3, PAGE)));
}

#[test]
fn the_volatile_area_is_verified_too() {
    let device = Device::new(&plan(PersistLevel::Two, &[volatile("scratch", 16 * MIB)]));
    let start = device.start_of("scratch");
    let mut nvm = boot(&device);
    for (page, part) in [(start, Part::Data), (start + PAGE, Part::Counters)] {
        nvm.write(page, b"secret").unwrap();
        // This evicts the page's counters.
        nvm.write(page + 8 * MIB, b"rival").unwrap();
        device.flip(device.locate(page, part).start, 0);
        assert_eq!(read(&mut nvm, page, 6), Err(Error::Damaged(page)));
    }
}
