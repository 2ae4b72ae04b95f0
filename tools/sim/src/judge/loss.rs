//! A capability that goes: was it meant to, and did all that hung on it go first?

use skerry_abi::Key;
use skerry_abi::inspect::CapabilityInfo;
use skerry_abi::object::Object;
use skerry_abi::syscall::Scope;

use super::model::Capability;
use super::{Review, Ruling, require, violate};
use crate::system::Observation;
use crate::words::Words;

impl Review<'_> {
    /// Checks the capabilities that their holders can no longer name.
    pub(super) fn losses(&mut self, seen: &[Observation]) -> Ruling {
        for observation in seen {
            match *observation {
                Observation::Unlisted(key)
                | Observation::Listed(CapabilityInfo { key, revoking: true, .. }) => {
                    self.lose(key)?
                }
                Observation::Changed(ref info) => self.change(info)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn lose(&mut self, key: Key) -> Ruling {
        let cap = *self.model.get(key).expect("it was listed");
        if cap.usable {
            let returned_loan = self.system.is_kernel(key.pe())
                && self.model.descendants(key).iter().all(|cap| self.model.is_doomed(cap.key));
            let due = returned_loan || self.model.is_doomed(key);
            require!(due, CONTAINED, "{} is lost, but nobody revoked it", Words(&cap));
            self.model.get_mut(key).expect("it was listed").usable = false;
        }
        Ok(())
    }

    fn change(&mut self, info: &CapabilityInfo) -> Ruling {
        let cap = self.model.get_mut(info.key).expect("it was listed");
        // A split shortens a mapping. Nothing else changes a capability.
        if let (Object::Mapping(old), Object::Mapping(new)) = (cap.object, info.object)
            && old.start == new.start
            && new.len < old.len
        {
            cap.object = info.object;
            cap.extent.iter_mut().for_each(|frames| frames.len = new.len);
        }
        let what = Words(&*cap);
        require!(cap.parent == info.parent, JUSTIFIED, "{what} changes its parent");
        require!(
            (cap.object, cap.rights) == (info.object, info.rights),
            MONOTONIC,
            "{what} changes"
        );
        require!(cap.usable || info.revoking, COMPLETE, "{what} comes back after a revoke");
        if info.revoking { self.lose(info.key) } else { Ok(()) }
    }

    pub(super) fn check_complete(&mut self, root: Key, scope: Scope) -> Ruling {
        let own = self.model.get(root).copied();
        let mut revoked = match own {
            Some(Capability { children: 0, .. }) => Vec::new(),
            _ => self.model.descendants(root),
        };
        revoked.extend(own.filter(|_| scope == Scope::Whole));
        for cap in revoked {
            if let Some(how) = self.use_of(&cap) {
                let (pe, cap) = (root.pe(), Words(&cap));
                violate!(
                    COMPLETE,
                    "a revoke returns to VPE {pe}, but {cap} is usable by its {how}"
                );
            }
        }
        Ok(())
    }

    /// Removes the capabilities that their kernel has forgotten.
    pub(super) fn departures(&mut self, seen: &[Observation]) -> Ruling {
        let mut gone: Vec<_> = (seen.iter())
            .filter_map(|observation| match *observation {
                Observation::Unlisted(key) => Some(key),
                _ => None,
            })
            .collect();
        let childless = |review: &Self, key| review.model.get(key).is_some_and(|c| c.children == 0);
        while !gone.is_empty() {
            let next = gone.iter().position(|&key| childless(self, key)).unwrap_or(0);
            let cap = self.model.remove(gone.swap_remove(next)).expect("it was listed");
            if let Some(how) = self.use_of(&cap) {
                violate!(JUSTIFIED, "{} is gone, but usable by its {how}", Words(&cap));
            }
            let left = if cap.children > 0 { self.model.descendants(cap.key) } else { Vec::new() };
            for descendant in left {
                if let Some(how) = self.use_of(&descendant) {
                    let (cap, descendant) = (Words(&cap), Words(&descendant));
                    violate!(JUSTIFIED, "{cap} is gone, but {descendant} is usable by its {how}");
                }
            }
        }
        Ok(())
    }
}
