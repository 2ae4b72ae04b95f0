//! What the hardware lets a VPE do, held against what the model lets it do.

use skerry_abi::control::{Binding, Control};
use skerry_abi::inspect::CapabilityInfo;
use skerry_abi::object::Object;
use skerry_abi::{Key, PAGE_SIZE, PeId, Rights, Selector, Span};

use super::model::Capability;
use super::{Phase, Review, Ruling, require, violate};
use crate::system::{Observation, overlap, pages_lent_by};
use crate::words::Words;

fn page_addresses(pages: Span) -> impl Iterator<Item = u64> {
    (pages.start..pages.end()).step_by(PAGE_SIZE as usize)
}

impl Review<'_> {
    /// A way in which a capability can be used, if there is one.
    pub(super) fn use_of(&mut self, cap: &Capability) -> Option<&'static str> {
        let (pe, hardware) = (cap.key.pe(), &mut self.system.hardware);
        match (cap.object, cap.selector) {
            _ if cap.usable => Some("selector"),
            (Object::Mapping(addresses), _) => {
                let mut runs = hardware.pe(pe).pages.within(addresses);
                runs.any(|run| !run.access.is_empty()).then_some("pages")
            }
            (_, Some(endpoint)) => hardware.responds(pe, endpoint).then_some("endpoint"),
            (_, None) => None,
        }
    }

    /// Tries each endpoint and address space that the step has touched.
    pub(super) fn accesses(&mut self, seen: &[Observation]) -> Ruling {
        for observation in seen {
            match *observation {
                Observation::Controlled(Control::Configure {
                    endpoint: Selector::SYSCALL, ..
                }) => {}
                Observation::Controlled(Control::Configure { pe, endpoint, binding }) => {
                    self.try_endpoint(pe, endpoint, binding)?
                }
                Observation::Controlled(Control::Invalidate { pe, endpoint }) => {
                    if let Some(cap) = self.model.holder(pe).at(endpoint).filter(|cap| cap.bound) {
                        let due = self.model.is_doomed(cap.key);
                        require!(due, CONTAINED, "{} loses its endpoint for no reason", Words(cap));
                    }
                }
                Observation::Controlled(
                    Control::Map { pe, .. }
                    | Control::Protect { pe, .. }
                    | Control::Unmap { pe, .. },
                ) => self.try_pages(pe)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn try_endpoint(&mut self, pe: PeId, endpoint: Selector, binding: Binding) -> Ruling {
        let hardware = &mut self.system.hardware;
        if !hardware.responds(pe, endpoint) {
            return Ok(());
        }
        let Some(&cap) = self.model.holder(pe).at(endpoint) else {
            violate!(JUSTIFIED, "endpoint {endpoint} of VPE {pe} works without a capability")
        };
        let faithful = match (cap.object, binding, cap.extent) {
            (Object::Memory(_) | Object::Ports(_), _, Some(extent)) => {
                let mut attempt =
                    |len, rights| hardware.try_access(pe, endpoint, Span::new(0, len), rights).ok();
                let allowed = |right| cap.rights.contains(right).then_some(extent);
                attempt(extent.len + 1, Rights::empty()).is_none()
                    && [Rights::empty(), Rights::READ, Rights::WRITE]
                        .into_iter()
                        .all(|right| attempt(extent.len, right) == allowed(right))
            }
            (Object::SendGate(own) | Object::Session(own), Binding::Send(channel), _) => {
                own == channel
            }
            (Object::ReceiveGate(gate), Binding::Receive { generation, .. }, _) => {
                gate.generation == generation
            }
            (Object::Interrupt(lines), Binding::Interrupt { line }, _) => {
                lines.contains(line.into())
            }
            _ => false,
        };
        require!(faithful, MONOTONIC, "the endpoint of {} is {binding:?}", Words(&cap));
        require!(!cap.bound, BOUNDED, "{} is bound again, which renews its credits", Words(&cap));
        self.model.get_mut(cap.key).expect("it was just found").bound = true;
        Ok(())
    }

    fn try_pages(&self, pe: PeId) -> Ruling {
        let table = &self.system.hardware.pe(pe).pages;
        let mut justified_bytes = 0;
        for cap in &self.model.holder(pe).capabilities {
            let (Object::Mapping(addresses), Some(frames)) = (cap.object, cap.extent) else {
                continue;
            };
            let whole = table.covers(addresses) || self.model.is_doomed(cap.key);
            require!(whole, CONTAINED, "{} loses its pages for no reason", Words(cap));
            for run in table.within(addresses).filter(|run| !run.access.is_empty()) {
                let offset = run.addresses.start - addresses.start;
                let faithful = run.translate(run.addresses.start) == frames.start + offset
                    && cap.rights.contains(run.access);
                require!(faithful, MONOTONIC, "the pages of {} are {run:x?}", Words(cap));
                justified_bytes += run.addresses.len;
            }
        }
        let usable = table.runs().iter().filter(|run| !run.access.is_empty());
        let all = usable.map(|run| run.addresses.len).sum::<u64>() == justified_bytes;
        require!(all, JUSTIFIED, "VPE {pe} can use pages without a capability");
        Ok(())
    }

    /// Checks the memory that the step has zeroed, or put to a new use.
    pub(super) fn reuses(&mut self, seen: &[Observation]) -> Ruling {
        let roots = seen.iter().filter_map(|observation| match *observation {
            Observation::Listed(CapabilityInfo {
                key,
                parent: None,
                object: Object::Memory(region),
                ..
            }) if *self.phase != Phase::Booting => Some((key, region.span)),
            _ => None,
        });
        let roots: Vec<_> = roots.collect();
        for observation in seen {
            let Observation::Controlled(control) = observation else { continue };
            if let Control::Zero { pages } = *control {
                let owner = roots.iter().find(|(_, own)| *own == pages).map(|&(key, _)| key);
                self.check_unreachable(pages, owner, 0)?;
                self.clean.edit().extend(page_addresses(pages));
            } else if let Some(pages) = pages_lent_by(control) {
                self.check_unreachable(pages, None, 1)?;
                if self.clean.range(pages.start..pages.end()).next().is_some() {
                    self.clean.edit().retain(|&page| !pages.contains(page));
                }
            }
        }
        for (key, pages) in roots {
            let zeroed = page_addresses(pages).all(|page| self.clean.edit().remove(&page));
            self.check_unreachable(pages, Some(key), 0)?;
            require!(zeroed, FRESH, "PE {} gets memory that was not zeroed", key.pe());
        }
        Ok(())
    }

    /// Checks that no capability but `owner` reaches `pages`, and that the fabric has no more
    /// than `loans` uses for them.
    fn check_unreachable(&self, pages: Span, owner: Option<Key>, loans: usize) -> Ruling {
        let overlaps = |other| overlap(pages, other).is_some();
        let mut others = self.model.capabilities().filter(|cap| Some(cap.key) != owner);
        if let Some(cap) = others.find(|cap| cap.dram().is_some_and(overlaps)) {
            violate!(FRESH, "memory is reused while {} still reaches it", Words(cap));
        }
        let lent = self.pes().flat_map(|pe| self.system.hardware.pe(pe).lent_pages());
        let uses = lent.filter(|&other| overlaps(other)).count();
        require!(uses <= loans, FRESH, "memory is reused while the fabric still uses it");
        Ok(())
    }
}
