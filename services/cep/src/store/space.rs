//! Free space. It is not stored: a mount takes from it what the records say is allocated.

use alloc::collections::{BTreeMap, BTreeSet};

use crate::medium::{Address, Extent, LINE_BYTES, PAGE_BYTES};

/// How many gaps are tried that are long enough only if they happen to be aligned.
const TIGHT_FITS: usize = 64;

#[derive(Default)]
pub struct Space {
    /// The length of each gap. No two touch.
    by_start: BTreeMap<Address, u64>,
    by_len: BTreeSet<(u64, Address)>,
    free_bytes: u64,
}

impl Space {
    pub fn free_bytes(&self) -> u64 {
        self.free_bytes
    }

    /// Takes `len` bytes from the smallest gap that has them. A page or more starts on a page.
    pub fn take(&mut self, len: u64) -> Option<Extent> {
        let alignment = if len >= PAGE_BYTES { PAGE_BYTES } else { LINE_BYTES };
        let from = |len| self.by_len.range((len, Address(0))..);
        let mut gaps = from(len).take(TIGHT_FITS).chain(from(len + alignment - LINE_BYTES).take(1));
        let extent = gaps.find_map(|&(gap, start)| {
            let extent = Extent { start: Address(start.0.next_multiple_of(alignment)), len };
            (extent.end() <= start + gap).then_some(extent)
        })?;
        self.claim(extent).then_some(extent)
    }

    /// Takes exactly `extent`, if all of it is free.
    pub fn claim(&mut self, extent: Extent) -> bool {
        let Some(gap) = self.gap_up_to(extent.start).filter(|gap| gap.end() >= extent.end()) else {
            return false;
        };
        self.remove(gap);
        self.insert(Extent { len: extent.start.0 - gap.start.0, ..gap });
        self.insert(Extent { start: extent.end(), len: gap.end().0 - extent.end().0 });
        true
    }

    pub fn contains(&self, address: Address) -> bool {
        self.gap_up_to(address).is_some_and(|gap| gap.end() > address)
    }

    pub fn release(&mut self, mut extent: Extent) {
        if let Some(&len) = self.by_start.get(&extent.end()) {
            self.remove(Extent { start: extent.end(), len });
            extent.len += len;
        }
        if let Some(gap) = self.gap_up_to(extent.start).filter(|gap| gap.end() == extent.start) {
            self.remove(gap);
            extent = Extent { len: gap.len + extent.len, ..gap };
        }
        self.insert(extent);
    }

    /// The last gap that starts no later than `address`.
    fn gap_up_to(&self, address: Address) -> Option<Extent> {
        self.by_start.range(..=address).next_back().map(|(&start, &len)| Extent { start, len })
    }

    fn insert(&mut self, gap: Extent) {
        if gap.len > 0 {
            self.by_start.insert(gap.start, gap.len);
            self.by_len.insert((gap.len, gap.start));
            self.free_bytes += gap.len;
        }
    }

    fn remove(&mut self, gap: Extent) {
        self.by_start.remove(&gap.start);
        self.by_len.remove(&(gap.len, gap.start));
        self.free_bytes -= gap.len;
    }
}
