//! One real kernel, and what it shows of itself through the listings that `caps` and `ps` use.

use std::hash::{Hash, Hasher};

use skerry_abi::boot::{BootProgram, KernelBoot};
use skerry_abi::control::Control;
use skerry_abi::dtu::Ticket;
use skerry_abi::inspect::{Activity, CapabilityInfo, Cursor, Query, Record, VpeInfo};
use skerry_abi::syscall::Reply;
use skerry_abi::{GroupId, PAGE_SIZE, PeId, Result, Span, VirtAddr, layout};
use skerry_core::{Fabric, Kernel, Message};

use super::Observation;
use crate::Shape;

/// Where every program starts.
pub const ENTRY: VirtAddr = VirtAddr(layout::IMAGE.start);

#[derive(Clone, Debug)]
pub struct Site {
    pub kernel: Kernel,
    /// Its capabilities when they were last listed, by the cursor that follows each.
    listing: Vec<Option<CapabilityInfo>>,
}

impl Hash for Site {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.hash(state);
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
        let mut cursor = Cursor(0);
        while let Some(record) = self.kernel.inspect(&mut Onlooker, Query::Capability(cursor)) {
            let (now, next) = match record {
                Record::Capability(info, next) => (Some(info), next),
                Record::Skipped(next) => (None, next),
                _ => unreachable!("a listing has records of one kind"),
            };
            let (first, last) = (cursor.0 as usize, next.0 as usize - 1);
            if self.listing.len() <= last {
                self.listing.resize(last + 1, None);
            }
            self.listing[first..last].iter_mut().for_each(|entry| update(entry, None, seen));
            update(&mut self.listing[last], now, seen);
            cursor = next;
        }
        self.listing
            .drain(cursor.0 as usize..)
            .for_each(|mut entry| update(&mut entry, None, seen));
    }

    pub fn vpes(&self) -> impl Iterator<Item = VpeInfo> {
        let mut cursor = Cursor(0);
        std::iter::from_fn(move || {
            match self.kernel.inspect(&mut Onlooker, Query::Vpe(cursor))? {
                Record::Vpe(info, next) => {
                    cursor = next;
                    Some(info)
                }
                _ => unreachable!("a listing has records of one kind"),
            }
        })
    }
}

#[inline]
fn update(
    entry: &mut Option<CapabilityInfo>,
    now: Option<CapabilityInfo>,
    seen: &mut Vec<Observation>,
) {
    if *entry == now {
        return;
    }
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

/// The fabric of a kernel that is only looked at.
struct Onlooker;

impl Fabric for Onlooker {
    fn reply(&mut self, _: Ticket, _: &Result<Reply>) {
        unreachable!("a listing has no effects")
    }

    fn try_send(&mut self, _: GroupId, _: &Message) -> bool {
        unreachable!("a listing has no effects")
    }

    fn control(&mut self, _: Control) {
        unreachable!("a listing has no effects")
    }

    fn activity(&mut self, _: PeId) -> Activity {
        Activity::Running
    }
}
