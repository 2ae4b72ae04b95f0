//! When each PE is next due.

use skerry_abi::{MAX_PES, PeId, Time};

/// A tournament: the PEs are the leaves, and each node above holds the earlier of its two
/// children. So a change takes ten steps, however many PEs there are.
pub struct Agenda([(Time, PeId); 2 * MAX_PES]);

const ROOT: usize = 1;

impl Agenda {
    pub const EMPTY: Self = Self([(Time::NEVER, PeId(0)); _]);

    /// Replaces the time at which `pe` is due. [`Time::NEVER`] takes it off the agenda.
    #[inline]
    pub fn set(&mut self, pe: PeId, time: Time) {
        let (mut node, mut earliest) = (MAX_PES + pe.index() % MAX_PES, (time, pe));
        while node > ROOT {
            self.0[node] = earliest;
            earliest = earliest.min(self.0[node ^ 1]);
            node /= 2;
        }
        self.0[ROOT] = earliest;
    }

    /// The PE that is due first. Of several, it is the one with the lowest number.
    #[inline]
    pub fn first(&self) -> Option<(Time, PeId)> {
        Some(self.0[ROOT]).filter(|&(time, _)| time != Time::NEVER)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_search_of_all_pes() {
        let (mut agenda, mut times) = (Agenda::EMPTY, BTreeMap::new());
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            // Few different times, so that there are ties.
            let time = Time(dice.u64(..200));
            let pe = match agenda.first() {
                Some((_, first)) if dice.bool() => first,
                _ => PeId(dice.u16(..MAX_PES as u16)),
            };
            agenda.set(pe, time);
            times.insert(pe, time);
            assert_eq!(agenda.first(), times.iter().map(|(&pe, &time)| (time, pe)).min());
        }
        times.keys().for_each(|&pe| agenda.set(pe, Time::NEVER));
        assert_eq!(agenda.first(), None);
    }
}
