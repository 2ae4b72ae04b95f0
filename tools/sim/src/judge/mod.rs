//! The checkers. They watch what goes into and comes out of each kernel, keep a [reference
//! model](model) in step with it, and try accesses at the DTUs.
//!
//! They know nothing of marks, sweeps or inter-kernel messages, so they hold for another
//! algorithm too.

mod access;
mod arrival;
mod calls;
mod loss;
pub mod model;
mod rest;

use std::collections::BTreeSet;
use std::fmt;

use skerry_abi::control::{Binding, Control};
use skerry_abi::{GroupId, PeId, Selector, VpeId};

pub use self::calls::{answer_in, operands};
use self::model::{Holder, Model, Status};
use crate::shared::Shared;
use crate::system::{Observation, System};

/// How many unsent messages a kernel may keep for each PE in the system, beyond one for each node.
const BACKLOG_PER_PE: usize = 4;

/// The name of something that must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invariant(pub &'static str);

impl Invariant {
    /// A usable capability has an unbroken chain of links to its object's root, and nothing is
    /// made from one that is already revoked.
    pub const JUSTIFIED: Self = Self("Justified");
    /// No child has a right or a byte that its parent lacks.
    pub const MONOTONIC: Self = Self("Monotonic");
    /// When a revoke returns, no descendant is usable anywhere.
    pub const COMPLETE: Self = Self("Complete");
    /// A revoke disturbs nothing outside its subtree.
    pub const CONTAINED: Self = Self("Contained");
    /// Memory is reused only when zeroed and out of everyone's reach, and a key never is.
    pub const FRESH: Self = Self("Fresh");
    /// No VPE gains or gives a capability unless it, or a holder of its VPE capability, agreed.
    pub const CONSENT: Self = Self("Consent");
    /// No link exceeds its window, no table its size and no VPE its quota.
    pub const BOUNDED: Self = Self("Bounded");
    /// Every call is answered exactly once, unless its caller died or it waits on a silent VPE.
    pub const LIVE: Self = Self("Live");
    /// At rest there is no orphan, and when all VPEs have exited all quota and memory is back.
    pub const TIDY: Self = Self("Tidy");
    /// No kernel panics, or asks the fabric for what it would refuse.
    pub const SAFE: Self = Self("Safe");
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.0)
    }
}

/// An invariant that did not hold, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is violated: {}", self.invariant, self.detail)
    }
}

impl std::error::Error for Violation {}

pub type Ruling<T = ()> = Result<T, Violation>;

/// Returns a violation of an invariant.
macro_rules! violate {
    ($invariant:ident, $($detail:tt)*) => {
        return Err($crate::Violation {
            invariant: $crate::Invariant::$invariant,
            detail: format!($($detail)*),
        })
    };
}

/// Returns a violation of an invariant, unless a condition holds.
macro_rules! require {
    ($holds:expr, $($violation:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            $crate::judge::violate!($($violation)*);
        }
    }};
}

pub(crate) use {require, violate};

#[derive(Clone, Debug, Hash)]
pub struct Judge {
    pub model: Model,
    /// The addresses of the pages that have been zeroed, and not used since.
    clean: Shared<BTreeSet<u64>>,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    /// Until init has its root capabilities.
    Booting,
    Running,
    /// A VPE with the right to has asked for a shutdown.
    Halting,
}

/// The review of one kernel's step.
struct Review<'a> {
    model: &'a mut Model,
    clean: &'a mut Shared<BTreeSet<u64>>,
    phase: &'a mut Phase,
    system: &'a mut System,
    group: GroupId,
}

impl Judge {
    pub fn new(system: &System) -> Self {
        let model = Model::new(system.shape.topology().pes());
        Self { model, clean: Shared::default(), phase: Phase::Booting }
    }

    /// Checks one step of the kernel of `group`.
    ///
    /// A step is indivisible, so its effects are taken in the order in which they can cause each
    /// other: requests, deaths, new capabilities, lost ones, replies.
    pub fn review(&mut self, system: &mut System, group: GroupId, seen: &[Observation]) -> Ruling {
        let Self { model, clean, phase } = self;
        let mut review = Review { model, clean, phase, system, group };
        seen.iter().try_for_each(|observation| review.note(observation))?;
        review.arrivals(seen)?;
        review.losses(seen)?;
        review.replies(seen)?;
        review.departures(seen)?;
        review.notices(seen);
        review.resets(seen);
        review.accesses(seen)?;
        review.reuses(seen)?;
        review.bounds(seen)?;
        if *review.phase == Phase::Booting && review.model.capabilities().next().is_some() {
            *review.phase = Phase::Running;
        }
        Ok(())
    }
}

impl Review<'_> {
    fn pes(&self) -> impl Iterator<Item = PeId> + use<> {
        self.system.shape.topology().pes_of(self.group)
    }

    fn note(&mut self, observation: &Observation) -> Ruling {
        match *observation {
            Observation::Refused(ref what) => violate!(SAFE, "the fabric refuses {what}"),
            Observation::Took { caller, ticket, call } => self.take(caller, ticket, call.ok()),
            Observation::Faulted(vpe) if self.model.is_alive(vpe) => {
                self.model.holder_mut(vpe.pe()).leaving = true
            }
            Observation::Expired(now) => self.expire(now),
            Observation::Controlled(Control::Configure {
                pe,
                endpoint: Selector::SYSCALL,
                binding: Binding::Send(channel),
            }) => return self.birth(pe, VpeId(channel.label.0)),
            Observation::Controlled(Control::Stop { pe }) => return self.death(pe),
            _ => {}
        }
        Ok(())
    }

    fn birth(&mut self, pe: PeId, vpe: VpeId) -> Ruling {
        let holder = self.model.holder_mut(pe);
        require!(
            holder.capabilities.is_empty(),
            FRESH,
            "PE {pe} is reused while it holds something"
        );
        require!(holder.vpe < Some(vpe), FRESH, "PE {pe} gets the id of an earlier VPE");
        let past_keys = std::mem::take(&mut holder.past_keys);
        *holder = Holder { vpe: Some(vpe), status: Status::Alive, past_keys, ..Holder::default() };
        Ok(())
    }

    fn death(&mut self, pe: PeId) -> Ruling {
        let holder = self.model.holder(pe);
        let life = holder.capabilities.iter().find(|cap| cap.is_life());
        let due = holder.leaving || life.is_none_or(|life| self.model.is_doomed(life.key));
        if due {
            self.model.holder_mut(pe).status = Status::Dead;
        }
        require!(
            due || *self.phase == Phase::Halting,
            CONTAINED,
            "VPE {pe} is stopped for no reason"
        );
        Ok(())
    }

    /// Forgets what a VPE had begun, once its PE is off.
    fn resets(&mut self, seen: &[Observation]) {
        for observation in seen {
            if let Observation::Controlled(Control::Reset { pe }) = *observation {
                let holder = self.model.holder_mut(pe);
                holder.calls.clear();
                holder.permits.clear();
            }
        }
    }

    fn bounds(&self, seen: &[Observation]) -> Ruling {
        let (shape, group) = (self.system.shape, self.group);
        for observation in seen {
            if let Observation::Sent(flight) = observation {
                let (to, count) = (flight.to, self.system.window(group, flight.to).count());
                require!(
                    count <= shape.window.into(),
                    BOUNDED,
                    "{count} messages are in flight from kernel {group} to kernel {to}"
                );
            }
        }
        let kernel = &self.system.site(group).kernel;
        let mut charged = 0;
        for (vpe, used, own_limits) in kernel.accounts() {
            let pe = vpe.pe();
            let holder = self.model.holder(pe);
            let limits = holder.limits.unwrap_or(own_limits);
            require!(used.min(limits) == used, BOUNDED, "VPE {pe} uses {used:?} of {limits:?}");
            let held = holder.capabilities.len();
            require!(
                held <= used.capabilities as usize,
                BOUNDED,
                "VPE {pe} holds {held} capabilities, and is charged for {}",
                used.capabilities
            );
            charged += used.capabilities;
        }
        let info = kernel.info();
        let stored = info.capabilities + info.remote_children;
        require!(
            stored <= charged && charged <= shape.capacity,
            BOUNDED,
            "kernel {group} stores {stored} nodes, has charged for {charged} and has room for {}",
            shape.capacity
        );
        let (backlog, most) =
            (kernel.backlog(), stored as usize + BACKLOG_PER_PE * shape.topology().pes());
        require!(backlog <= most, BOUNDED, "kernel {group} has {backlog} messages in its backlogs");
        Ok(())
    }
}
