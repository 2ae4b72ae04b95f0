//! One real kernel, and the listing of its capabilities that `caps` would show.

use std::hash::{Hash, Hasher};

use foldhash::quality::FixedState;
use skerry_abi::boot::{BootProgram, KernelBoot};
use skerry_abi::inspect::CapabilityInfo;
use skerry_abi::{GroupId, PAGE_SIZE, Span, VirtAddr, layout};
use skerry_core::Kernel;

use super::Observation;
use crate::Shape;

/// Where every program starts.
pub const ENTRY: VirtAddr = VirtAddr(layout::IMAGE.start);

#[derive(Clone, Debug)]
pub struct Site {
    pub kernel: Kernel,
    /// Its capabilities when they were last listed.
    listing: Vec<Option<CapabilityInfo>>,
}

impl Hash for Site {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.kernel.fingerprint(&FixedState::default()));
    }
}

impl Site {
    pub fn new(shape: &Shape, group: GroupId) -> Self {
        let mut memory = [Span::default(); 4];
        let bytes = u64::from(shape.pages_per_group) * PAGE_SIZE;
        memory[0] = Span::new((u64::from(group.0) + 1) << 32, bytes);
        let archive = Span::new(PAGE_SIZE, PAGE_SIZE);
        let init =
            (group.0 == 0).then_some((BootProgram { entry: ENTRY, segments: [None; 6] }, archive));
        let boot = KernelBoot { topology: shape.topology(), group, memory, heap_bytes: 0, init };
        Self { kernel: Kernel::new(&boot, shape.config()), listing: Vec::new() }
    }

    /// Lists the capabilities again, and reports the differences.
    pub fn relist(&mut self, seen: &mut Vec<Observation>) {
        let listing = self.kernel.capabilities();
        self.listing.resize(listing.len().max(self.listing.len()), None);
        let mut known = self.listing.iter_mut();
        for (now, entry) in listing.zip(&mut known) {
            if *entry != now {
                update(entry, now, seen);
            }
        }
        known.for_each(|entry| update(entry, None, seen));
    }
}

fn update(
    entry: &mut Option<CapabilityInfo>,
    now: Option<CapabilityInfo>,
    seen: &mut Vec<Observation>,
) {
    match (std::mem::replace(entry, now), now) {
        (Some(old), Some(new)) if (old.key, old.selector) == (new.key, new.selector) => {
            seen.push(Observation::Changed(new))
        }
        (old, new) => {
            seen.extend(old.map(|old| Observation::Unlisted(old.key)));
            seen.extend(new.map(Observation::Listed));
        }
    }
}
