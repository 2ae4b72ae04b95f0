//! What operations cost, in messages between kernels and in rounds.
//!
//! In one round everything that is in flight arrives. An operation is measured alone, from rest
//! to rest, so its messages are its own.

use std::collections::BTreeMap;
use std::fmt;

use skerry_abi::PeId;
use skerry_abi::object::Kind;
use skerry_abi::syscall::Syscall;

use crate::{Tally, World};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub messages: u64,
    pub rounds: u64,
}

impl Cost {
    pub fn between(before: Tally, after: Tally) -> Self {
        Self { messages: after.messages - before.messages, rounds: after.rounds - before.rounds }
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            messages: with(self.messages, other.messages),
            rounds: with(self.rounds, other.rounds),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    count: u64,
    total: Cost,
    most: Cost,
}

/// The costs of the operations that involved another kernel, by kind.
#[derive(Clone, Debug, Default)]
pub struct Costs(BTreeMap<&'static str, Sample>);

impl Costs {
    pub(crate) fn kind_of(world: &World, pe: PeId, call: &Syscall) -> Option<&'static str> {
        Some(match *call {
            Syscall::Obtain { .. } => "obtain",
            Syscall::Delegate { .. } => "delegate",
            Syscall::Give { .. } => "give",
            Syscall::Allocate { .. } => "borrow memory",
            Syscall::CreateVpe { .. } => "create a VPE",
            Syscall::Revoke { cap, .. } => match world.capability(pe, cap)?.object.kind() {
                Kind::Vpe => "kill",
                _ => "revoke",
            },
            _ => return None,
        })
    }

    pub(crate) fn record(&mut self, kind: &'static str, cost: Cost) {
        if cost.messages > 0 {
            self.add(kind, Sample { count: 1, total: cost, most: cost });
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(kind, sample)| self.add(kind, sample));
    }

    fn add(&mut self, kind: &'static str, other: Sample) {
        let own = self.0.entry(kind).or_default();
        own.count += other.count;
        own.total = own.total.combine(other.total, u64::saturating_add);
        own.most = own.most.combine(other.most, u64::max);
    }
}

impl fmt::Display for Costs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "Across groups    measured   messages (most)   rounds (most)")?;
        for (kind, &Sample { count, total, most }) in &self.0 {
            let [messages, rounds] =
                [total.messages, total.rounds].map(|n| n as f64 / count as f64);
            let Cost { messages: most_messages, rounds: most_rounds } = most;
            writeln!(
                f,
                "  {kind:<14}{count:>9}{messages:>11.2}{most_messages:>7}{rounds:>9.2}{most_rounds:>7}"
            )?;
        }
        Ok(())
    }
}
