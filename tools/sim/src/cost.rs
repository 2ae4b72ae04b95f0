//! What operations cost, in messages between kernels and in rounds.
//!
//! In one round everything that is in flight arrives. An operation is measured alone, from rest
//! to rest, so its messages are its own.

use std::collections::BTreeMap;
use std::fmt;

use skerry_abi::object::{Kind, Limits};
use skerry_abi::syscall::Syscall;
use skerry_abi::{GroupId, PeId, Selector};

use crate::{Held, Ruling, Run, Shape, Tally, World};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub messages: u64,
    pub rounds: u64,
    /// The events that all kernels handled.
    pub events: u64,
}

impl Cost {
    pub fn between(before: Tally, after: Tally) -> Self {
        Self {
            messages: after.messages - before.messages,
            rounds: after.rounds - before.rounds,
            events: after.events - before.events,
        }
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            messages: with(self.messages, other.messages),
            rounds: with(self.rounds, other.rounds),
            events: with(self.events, other.events),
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
            let Cost { messages: most_messages, rounds: most_rounds, .. } = most;
            writeln!(
                f,
                "  {kind:<14}{count:>9}{messages:>11.2}{most_messages:>7}{rounds:>9.2}{most_rounds:>7}"
            )?;
        }
        Ok(())
    }
}

/// A large tree of capabilities to one page, for measuring a revoke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tree {
    /// Each capability is the child of the one before, and lies in the next group.
    Chain,
    /// All are children of the root, and lie in the other groups in turn.
    Fan,
}

impl Tree {
    /// A shape like `shape` with room for `size` capabilities and their endpoints.
    pub fn room(shape: Shape, size: u32) -> Shape {
        Shape { capacity: 3 * size + 1024, pages_per_group: size / 16 + 1024, ..shape }
    }

    /// Builds the tree with `size` capabilities below its root, and returns all, the root first.
    /// The run is no longer checked afterwards.
    pub fn build(self, run: &mut Run, size: u32) -> Ruling<Vec<Held>> {
        let mut sessions = BTreeMap::new();
        let mut services = Vec::new();
        for group in 0..run.trace.shape.kernels {
            let vpe = run.spawn(GroupId(group), Limits::NONE)?;
            services.push(run.serve(vpe)?);
        }
        let count = services.len();
        let places = (0..size as usize).map(|position| match self {
            Self::Chain => (position % count, (position + 1) % count),
            Self::Fan => (0, (1 + position % (count - 1).max(1)) % count),
        });
        for (from, to) in places.clone().take(count) {
            sessions.insert((from, to), run.connect(services[to].vpe, services[from])?);
        }
        let mut tree = vec![run.allocate(services[0].vpe)?];
        run.stop_checking();
        let mut next = vec![Selector::WAITABLE + 2 * count as u32; count];
        for (from, to) in places {
            let parent = tree[if self == Self::Chain { tree.len() - 1 } else { 0 }];
            next[to] += 1;
            tree.push(run.obtain_into(sessions[&(from, to)], parent, Selector(next[to]))?);
        }
        Ok(tree)
    }
}
