//! What a seed decides before a run starts: the shape, and which operations and faults are on.
//!
//! A run with everything on lets no tree grow deep and no race last, so each run turns a
//! different half off.

use fastrand::Rng;
use skerry_abi::PAGE_SIZE;
use skerry_abi::control::{LINK_WINDOW, PePages};
use skerry_abi::object::Limits;
use skerry_core::KEYS_PER_MESSAGE;

use super::Roll;
use crate::Shape;

/// What a program may do with its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Obtain,
    Delegate,
    Revoke,
    Prune,
    Allocate,
    Derive,
    Activate,
    Map,
    Remap,
    Describe,
    Gate,
    Send,
    Spawn,
    Give,
    Kill,
    Exit,
    Crash,
    Inspect,
    Garble,
    Shutdown,
}

/// Each action, its weight, and in how many runs of eight it is on.
const ACTIONS: [(Action, u16, u8); 20] = [
    (Action::Obtain, 1200, 8),
    (Action::Delegate, 900, 7),
    (Action::Revoke, 450, 8),
    (Action::Prune, 200, 6),
    (Action::Allocate, 200, 7),
    (Action::Derive, 150, 5),
    (Action::Activate, 100, 5),
    (Action::Map, 100, 4),
    (Action::Remap, 50, 4),
    (Action::Describe, 30, 4),
    (Action::Gate, 50, 3),
    (Action::Send, 60, 3),
    (Action::Spawn, 60, 5),
    (Action::Give, 100, 5),
    (Action::Kill, 40, 5),
    (Action::Exit, 10, 4),
    (Action::Crash, 10, 4),
    (Action::Inspect, 10, 2),
    (Action::Garble, 10, 2),
    (Action::Shutdown, 2, 1),
];

#[derive(Clone, Debug)]
pub struct Mix {
    pub shape: Shape,
    /// The actions that are on, each with the sum of the weights up to it.
    actions: Vec<(Action, usize)>,
    /// The limits of the VPEs that init starts.
    pub(super) limits: Limits,
    /// Of 16 steps, how many go to kernels while they have something to do.
    pub(super) kernel_share: usize,
    /// Whether the link or kernel that has waited longest tends to wait longer.
    pub(super) unfair: bool,
    /// Of 16 turns, how many go to a program whose capability is caught up in an operation.
    pub(super) meddling: usize,
    pub(super) refusals: bool,
    /// Whether some services never answer.
    pub(super) silence: bool,
    pub(super) deadlines: bool,
    /// Whether programs pass selectors, ranges and rights that make no sense.
    pub(super) mistakes: bool,
}

impl Mix {
    /// Without `kernels`, most seeds pick a few, where races are likeliest, and some up to 64.
    pub fn new(seed: u64, kernels: Option<u8>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let usual = [1, 2, 2, 2, 3, 3, 3, 3, 4, 5][rng.usize(..10)];
        let drawn = if rng.u8(..) == 0 { rng.u8(6..=64) } else { usual };
        let pes_per_group = rng.u8(4..=5);
        let fixed_pages = (PePages::BYTES / PAGE_SIZE) as u32 + 2;
        let shape = Shape {
            kernels: kernels.unwrap_or(drawn),
            pes_per_group,
            pages_per_group: u32::from(pes_per_group - 1) * fixed_pages
                + [8, 32, 256][rng.usize(..3)],
            window: [1, 1, 2, LINK_WINDOW][rng.usize(..4)],
            nodes_per_step: [1, 1, 2, 256][rng.usize(..4)],
            keys_per_message: [1, 2, KEYS_PER_MESSAGE][rng.usize(..3)],
            capacity: [64, 1024, 1024, 1024][rng.usize(..4)]
                .max(16 * u32::from(kernels.unwrap_or(drawn)) + 32),
        };
        let limits = Limits {
            capabilities: [12, 20, u32::MAX, u32::MAX, u32::MAX, u32::MAX][rng.usize(..6)],
            memory_bytes: [u64::from(fixed_pages + 6) * PAGE_SIZE, u64::MAX][rng.usize(..2)],
        };
        let mut total = 0;
        let mut actions = Vec::new();
        for (action, weight, eighths) in ACTIONS {
            if rng.u8(..8) < eighths {
                total += usize::from(weight) * rng.usize(1..=3);
                actions.push((action, total));
            }
        }
        Self {
            shape,
            actions,
            limits,
            kernel_share: rng.usize(7..=14),
            unfair: rng.bool(),
            meddling: [0, 1, 3, 6][rng.usize(..4)],
            refusals: rng.bool(),
            silence: rng.u8(..4) == 0,
            deadlines: rng.bool(),
            mistakes: rng.u8(..4) == 0,
        }
    }

    pub(super) fn is_on(&self, action: Action) -> bool {
        self.actions.iter().any(|&(on, _)| on == action)
    }

    pub(super) fn action(&self, roll: &mut Roll) -> Action {
        let point = roll.below(self.actions.last().map_or(0, |&(_, total)| total));
        self.actions[self.actions.partition_point(|&(_, sum)| sum <= point)].0
    }
}
