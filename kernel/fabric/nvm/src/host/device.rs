//! Media in memory, for tests: the power can be cut at any store, and pads are watched.
//!
//! ```
//! use skerry_nvm::host::{self, Device};
//!
//! let (before, start) = Device::with_region(1 << 20);
//! for stores in 0.. {
//!     let device = before.fork();
//!     device.cut_power_after(stores);
//!     let written = host::boot(device.clone()).and_then(|mut nvm| nvm.write(start, b"new"));
//!
//!     device.restore_power();
//!     let mut bytes = [0; 3];
//!     host::boot(device.clone())?.read(start, &mut bytes)?;
//!     assert!(bytes == *b"new" || (bytes == [0; 3] && written.is_err()));
//!     assert_eq!(device.reused_pads(), 0);
//!     if written.is_ok() {
//!         break;
//!     }
//! }
//! # Ok::<(), skerry_nvm::Error>(())
//! ```

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::sparse::{Sparse, zeros};
use crate::counters::{Counter, Counters};
use crate::keys::{Mac, checksum};
use crate::layout::{Level, MAC_BYTES, Node, Page, READY_OFFSET};
use crate::{
    Address, Area, BLOCK_BYTES, CHIP_BYTES, Error, Media, Medium, PAGE_BYTES, PersistLevel, Plan,
    Region, Result, image_bytes,
};

/// A handle to an image and a chip. Clones are handles to the same ones.
#[derive(Clone)]
pub struct Device(Rc<RefCell<State>>);

/// Something that the image holds for an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Data,
    Mac,
    Counters,
    /// The tree node at a level from 1 to 5.
    Node(u8),
}

#[derive(Clone, Default)]
struct State {
    /// By [`Medium`].
    contents: [Sparse; 2],
    sizes: [u64; 2],
    power: Power,
    stores: u64,
    image_block_writes: u64,
    /// A digest of what each pad has encrypted, by the block's offset and its counter.
    pads: HashMap<(u64, Counter), Mac>,
    reused_pads: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Power {
    #[default]
    On,
    FailsAfter(u64),
    Off,
}

impl Device {
    /// Media of zeros.
    pub fn blank(image_bytes: u64) -> Self {
        Self(Rc::new(RefCell::new(State { sizes: [image_bytes, CHIP_BYTES], ..State::default() })))
    }

    /// A new NVM. Panics if the plan is impossible.
    pub fn new(plan: &Plan) -> Self {
        let mut device = Self::blank(image_bytes(plan.bytes));
        let registers = crate::format(&mut device, super::entropy()).expect("the media are sound");
        let planned = registers.planned(plan).expect("the plan is possible");
        crate::configure(&mut device, &planned).expect("the media are sound");
        device
    }

    /// A new NVM that one persistent region named `data` fills, and that region's start.
    pub fn with_region(bytes: u64) -> (Self, Address) {
        let regions = &[Region { name: "data", area: Area::Persistent, bytes }];
        let device = Self::new(&Plan { bytes, persist: PersistLevel::default(), regions });
        let start = device.start_of("data");
        (device, start)
    }

    /// Where a region starts. Panics if there is none of that name.
    pub fn start_of(&self, name: &str) -> Address {
        let registers = crate::inspect(self).expect("the media are sound");
        registers.region(name).expect("the region exists").0
    }

    /// An independent copy, which remembers the pads used so far.
    pub fn fork(&self) -> Self {
        Self(Rc::new(RefCell::new(self.0.borrow().clone())))
    }

    /// Replaces one medium with that of `backup`. The pads used since are still remembered.
    pub fn restore(&self, medium: Medium, backup: &Self) {
        let (mut state, backup) = (self.0.borrow_mut(), backup.0.borrow());
        state.contents[medium as usize] = backup.contents[medium as usize].clone();
        state.sizes[medium as usize] = backup.sizes[medium as usize];
    }

    /// Lets `stores` more stores through. The next is torn in half, and all later ones fail.
    pub fn cut_power_after(&self, stores: u64) {
        self.0.borrow_mut().power = Power::FailsAfter(stores);
    }

    /// Brings the power back or calls off the cut, and tells whether the power had failed.
    pub fn restore_power(&self) -> bool {
        std::mem::take(&mut self.0.borrow_mut().power) == Power::Off
    }

    /// How many stores were made to both media.
    pub fn stores(&self) -> u64 {
        self.0.borrow().stores
    }

    /// How many 64-byte blocks of the image those stores touched.
    pub fn image_block_writes(&self) -> u64 {
        self.0.borrow().image_block_writes
    }

    /// How often a persistent block was stored with a counter that it had before, and other bytes.
    pub fn reused_pads(&self) -> u64 {
        self.0.borrow().reused_pads
    }

    /// Where the image holds `part` for an address. Panics if no region has the address.
    pub fn locate(&self, address: Address, part: Part) -> Range<u64> {
        let registers = crate::inspect(self).expect("the media are sound");
        let (area, page) = registers.table.locate(address).expect("a region has the address");
        let block = address.0 as usize % PAGE_BYTES / BLOCK_BYTES;
        let node = |level: Level| Node { area, level, index: page.0 / level.pages() }.offset();
        let (offset, len) = match part {
            Part::Data => (page.block_offset(block), BLOCK_BYTES),
            Part::Mac => (page.mac_offset(block), MAC_BYTES),
            Part::Counters => (node(Level::COUNTERS), BLOCK_BYTES),
            Part::Node(level) => (node(Level(level)), BLOCK_BYTES),
        };
        offset..offset + len as u64
    }

    /// Reads a medium behind the controller's back.
    pub fn peek(&self, medium: Medium, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.0.borrow().get(medium, range.start, &mut bytes);
        bytes
    }

    /// Changes a medium behind the controller's back.
    pub fn poke(&self, medium: Medium, offset: u64, bytes: &[u8]) {
        self.0.borrow_mut().put(medium, offset, bytes);
    }

    /// Flips a bit of the image, counted from the byte at `offset`.
    pub fn flip(&self, offset: u64, bit: u64) {
        let offset = offset + bit / 8;
        let byte = self.peek(Medium::Image, offset..offset + 1)[0];
        self.poke(Medium::Image, offset, &[byte ^ 1 << (bit % 8)]);
    }

    /// Cuts a medium off at a page, or extends it with zeros.
    pub fn resize(&self, medium: Medium, bytes: u64) {
        let mut state = self.0.borrow_mut();
        state.sizes[medium as usize] = bytes;
        state.contents[medium as usize].pages.retain(|&offset, _| offset < bytes);
    }

    /// The pages of a medium that were ever stored to, by offset.
    pub fn pages(&self, medium: Medium) -> Vec<(u64, [u8; PAGE_BYTES])> {
        let state = self.0.borrow();
        state.contents[medium as usize].pages.iter().map(|(&at, page)| (at, **page)).collect()
    }
}

impl State {
    fn get(&self, medium: Medium, offset: u64, bytes: &mut [u8]) {
        assert!(offset + bytes.len() as u64 <= self.sizes[medium as usize], "load past {medium}");
        self.contents[medium as usize].load(offset, bytes, zeros).expect("zeros cannot fail");
    }

    fn put(&mut self, medium: Medium, offset: u64, bytes: &[u8]) {
        assert!(offset + bytes.len() as u64 <= self.sizes[medium as usize], "store past {medium}");
        self.contents[medium as usize].store(offset, bytes, zeros).expect("zeros cannot fail");
    }

    /// Sees what someone who taps the image sees: a redo record stores counters before data.
    fn watch_pads(&mut self, offset: u64, bytes: &[u8]) {
        let Some((page, first)) = Page::with_block_at(offset) else { return };
        let (mut ready, mut counters) = ([0], Counters::UNTOUCHED);
        self.get(Medium::Chip, READY_OFFSET, &mut ready);
        self.get(Medium::Image, page.counters(Area::Persistent).offset(), &mut counters.0);
        for (block, ciphertext) in (first..).zip(bytes.chunks(BLOCK_BYTES)) {
            let (counter, digest) = (counters.of(block), checksum(ciphertext));
            if ready != [0] && counter.minor != 0 {
                let earlier = self.pads.insert((page.block_offset(block), counter), digest);
                self.reused_pads += u64::from(earlier.is_some_and(|earlier| earlier != digest));
            }
        }
    }
}

impl Media for Device {
    fn size(&self, medium: Medium) -> u64 {
        self.0.borrow().sizes[medium as usize]
    }

    fn load(&self, medium: Medium, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let state = self.0.borrow();
        state.get(medium, offset, bytes);
        if state.power == Power::Off { Err(Error::Offline) } else { Ok(()) }
    }

    fn store(&mut self, medium: Medium, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut state = self.0.borrow_mut();
        state.power = match state.power {
            Power::On => Power::On,
            Power::FailsAfter(0) => Power::Off,
            Power::FailsAfter(stores) => Power::FailsAfter(stores - 1),
            Power::Off => return Err(Error::Offline),
        };
        if medium == Medium::Image {
            state.watch_pads(offset, bytes);
            let blocks = (offset as usize % BLOCK_BYTES + bytes.len()).div_ceil(BLOCK_BYTES);
            state.image_block_writes += blocks as u64;
        }
        if state.power == Power::Off {
            state.put(medium, offset, &bytes[..bytes.len() / 2]);
            return Err(Error::Offline);
        }
        state.stores += 1;
        state.put(medium, offset, bytes);
        Ok(())
    }
}
