//! The races that a run has reached. A check proves little about a race that never happened.
//!
//! Unlike the checkers, this looks inside the messages between kernels.

use std::ops::{AddAssign, Index};

use skerry_abi::control::Control;
use skerry_abi::object::Object;
use skerry_abi::syscall::{Answer, Syscall, Verdict};
use skerry_abi::{Error, Key, PeId, Selector, VpeId};
use skerry_core::{Ask, Message, Outcome};

use crate::World;
use crate::judge::model::{Call, Model, Permit};
use crate::judge::{answer_in, operands};
use crate::system::{Flight, Observation, System};

macro_rules! races {
    ($($name:ident => $text:literal,)*) => {
        /// A way in which operations can overlap. The first nine are table 2 of the SemperOS paper.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Race {
            $(#[doc = $text] $name,)*
        }

        impl Race {
            pub const ALL: &[Self] = &[$(Self::$name),*];
            pub const TABLE_2: &[Self] = Self::ALL.split_at(9).0;

            pub const fn text(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

races! {
    ObtainObtain => "obtain, then obtain (serialized)",
    ObtainDelegate => "obtain, then delegate (serialized)",
    ObtainRevoke => "obtain, then revoke or crash (orphaned)",
    DelegateObtain => "delegate, then obtain (serialized)",
    DelegateDelegate => "delegate, then delegate (serialized)",
    DelegateRevoke => "delegate, then revoke or crash (invalid)",
    RevokeObtain => "revoke, then obtain (pointless)",
    RevokeDelegate => "revoke, then delegate (pointless)",
    RevokeRevoke => "revoke, then revoke or crash (incomplete)",
    RevokesCross => "revokes cross with both windows full",
    TwoRemoteChildren => "a revoked local child has two remote children",
    ThreeRevokes => "three revokes overlap on one chain",
    ParentAfterChild => "a parent is revoked while its child's revoke waits",
    RevokeBehindAnswer => "a revoke follows right behind the answer to an obtain",
    RevokeBehindCommit => "a revoke follows right behind a commit",
    LateRevoke => "a revoke arrives for a capability that is gone",
    LateMessage => "a message about a VPE meets the next VPE on its PE",
    LateAnswer => "a service answers an exchange that has ended",
    DeadlineAnswer => "a deadline passes while the answer to an obtain is in flight",
    DeadlineCommit => "a deadline passes in a delegate that is about to commit",
    ReservedSelector => "a call names a reserved selector",
    SilentService => "a link is used while an exchange on it waits for a service",
    ServiceDies => "a service dies with requests pending",
    KilledQueued => "a VPE is killed with a system call queued",
    KilledAsking => "a VPE is killed before its exchange is answered",
    KilledAnswered => "a VPE is killed after its exchange is answered",
    KilledReceiving => "a VPE is killed while a capability is on its way to it",
    KilledRevoking => "a VPE is killed in its own revoke",
    SleeperRevoked => "a client sleeps on a reply while its send gate is revoked",
    PeerQuota => "an exchange exceeds the other side's quota",
    ShutdownInFlight => "the system shuts down with calls in flight",
}

/// How often each race was reached.
#[derive(Clone, Copy, Debug, Default)]
pub struct Races([u64; Race::ALL.len()]);

impl Index<Race> for Races {
    type Output = u64;

    fn index(&self, race: Race) -> &u64 {
        &self.0[race as usize]
    }
}

impl AddAssign for Races {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }
}

/// The rows and columns of table 2.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Obtain,
    Delegate,
    Revoke,
}

/// Counts the races in one step, which the model has not been told of yet.
pub fn spot(world: &World, seen: &[Observation], races: &mut Races) {
    let mut spotter = Spotter { model: &world.judge.model, system: &world.system, races };
    for observation in seen {
        match *observation {
            Observation::Took { caller, call: Ok(ref call), .. } => spotter.call(caller, call),
            Observation::Controlled(Control::Stop { pe }) => spotter.death(pe),
            Observation::Woke => spotter.note(Race::SleeperRevoked, true),
            Observation::Received(ref flight) => spotter.arrival(flight),
            Observation::Sent(ref flight) => {
                spotter.departure(flight, matches!(seen[0], Observation::Expired(_)))
            }
            Observation::Replied { reply: Err(Error::PeerQuota), .. } => {
                spotter.note(Race::PeerQuota, true)
            }
            _ => {}
        }
    }
}

struct Spotter<'a> {
    model: &'a Model,
    system: &'a System,
    races: &'a mut Races,
}

impl<'a> Spotter<'a> {
    fn note(&mut self, race: Race, reached: bool) {
        self.races.0[race as usize] += u64::from(reached);
    }

    fn cell(&mut self, first: Side, second: Side, reached: bool) {
        self.note(Race::ALL[first as usize * 3 + second as usize], reached);
    }

    fn calls(&self) -> impl Iterator<Item = &'a Call> + use<'a> {
        self.model.holders().flat_map(|(_, holder)| &holder.calls)
    }

    /// The exchanges that the holder of the parent has agreed to, and that have not ended.
    fn exchanges(&self) -> impl Iterator<Item = (Side, Key, &'a Permit)> + use<'a> {
        let permits = self.model.holders().flat_map(|(_, holder)| &holder.permits);
        permits.filter_map(|permit| {
            let (parent, receiver) = (permit.parent?.key?, permit.place.map(|(vpe, _)| vpe.pe()));
            let side = if permit.call.0 == parent.pe() { Side::Delegate } else { Side::Obtain };
            (receiver != Some(parent.pe())).then_some((side, parent, permit))
        })
    }

    fn is_under(&self, key: Key, root: Key) -> bool {
        self.model.lineage(key).any(|cap| cap.key == root)
    }

    fn revokes_above(&self, key: Key) -> usize {
        let revoking = |key: Key| self.model.holder(key.pe()).revoking(key).is_some();
        self.model.lineage(key).filter(|cap| revoking(cap.key)).count()
    }

    fn call(&mut self, caller: VpeId, call: &Syscall) {
        if !self.model.is_alive(caller) {
            return self.note(Race::KilledQueued, true);
        }
        let (holder, selector) = (self.model.holder(caller.pe()), operands(call).0);
        let subject = selector.and_then(|selector| holder.at(selector)).map(|cap| cap.key);
        let answer = answer_in(call);
        let open = answer.is_some_and(|it| self.model.exchange(caller, it.exchange).is_some());
        self.note(Race::LateAnswer, answer.is_some() && !open);
        let awaited = |named: Selector| {
            self.system.flights.iter().any(|it| match *it.message {
                Message::Commit { child } => child.pe() == caller.pe(),
                _ => false,
            }) && self.exchanges().any(|(.., permit)| permit.place == Some((caller, named)))
        };
        self.note(
            Race::ReservedSelector,
            selector.into_iter().chain(call.destination()).any(awaited),
        );

        let Some(subject) = subject else { return };
        match (call, answer) {
            (Syscall::Delegate { .. } | Syscall::Give { .. }, _) => {
                self.exchange(Side::Delegate, subject)
            }
            (_, Some(Answer { verdict: Verdict::Give { .. }, .. })) if open => {
                self.exchange(Side::Obtain, subject)
            }
            (Syscall::Revoke { .. }, _) => self.revoke(subject),
            (Syscall::Shutdown { .. }, _) => {
                let busy = self.calls().any(|call| !call.is_listen());
                self.note(Race::ShutdownInFlight, busy && !self.system.flights.is_empty())
            }
            _ => {}
        }
    }

    fn exchange(&mut self, second: Side, cap: Key) {
        for first in [Side::Obtain, Side::Delegate] {
            let open = self.exchanges().any(|(side, parent, _)| (side, parent) == (first, cap));
            self.cell(first, second, open);
        }
        self.cell(Side::Revoke, second, self.revokes_above(cap) > 0);
    }

    fn revoke(&mut self, root: Key) {
        for first in [Side::Obtain, Side::Delegate] {
            let mut open = self.exchanges().filter(|&(side, ..)| side == first);
            self.cell(first, Side::Revoke, open.any(|(_, parent, _)| self.is_under(parent, root)));
        }
        let others = self.calls().filter_map(Call::revokes).map(|(other, _)| other);
        let below = others.filter(|&other| other != root && self.is_under(other, root));
        let deepest = below.map(|other| self.revokes_above(other)).max();
        let on_chain = deepest.unwrap_or_else(|| self.revokes_above(root));
        self.cell(Side::Revoke, Side::Revoke, on_chain > 0);
        self.note(Race::ParentAfterChild, deepest.is_some());
        self.note(Race::ThreeRevokes, on_chain > 1);

        if self.model.get(root).is_some_and(|root| root.children > 0) {
            let group = |key: Key| self.system.group_of(key.pe());
            let children = |key| self.model.capabilities().filter(move |c| c.parent == Some(key));
            let mut forks =
                children(root).filter(|c| c.children > 1 && group(c.key) == group(root));
            let remote = |key| children(key).filter(|c| group(c.key) != group(root)).count();
            self.note(Race::TwoRemoteChildren, forks.any(|fork| remote(fork.key) > 1));
        }
    }

    fn death(&mut self, pe: PeId) {
        let holder = self.model.holder(pe);
        let Some(vpe) = holder.vpe.filter(|&vpe| self.model.is_alive(vpe)) else { return };
        for first in [Side::Obtain, Side::Delegate] {
            let mut open = self.exchanges();
            self.cell(
                first,
                Side::Revoke,
                open.any(|(side, _, it)| (side, it.call.0) == (first, pe)),
            );
        }
        let own = |test: fn(&Call) -> bool| holder.calls.iter().any(test);
        self.note(Race::KilledAsking, own(|call| call.is_exchange() && !call.answered));
        self.note(Race::KilledAnswered, own(|call| call.answered));
        self.note(Race::KilledRevoking, own(|call| call.revokes().is_some()));
        let mut delegates = self.exchanges().filter(|&(side, ..)| side == Side::Delegate);
        let receiving = delegates.any(|(.., permit)| permit.place.is_some_and(|(to, _)| to == vpe));
        self.note(Race::KilledReceiving, receiving);
        let pending = |call: &Call| !call.answered && call.told.is_some_and(|(to, _)| to == vpe);
        self.note(Race::ServiceDies, self.calls().any(pending));
    }

    fn arrival(&mut self, flight: &Flight) {
        let Flight { from, to, .. } = *flight;
        let replaced = |vpe: VpeId| self.model.holder(vpe.pe()).vpe != Some(vpe);
        match *flight.message {
            Message::Revoke(ref keys) => {
                let mut gone = keys.iter().filter(|&&key| self.model.get(key).is_none());
                self.note(Race::LateRevoke, gone.clone().next().is_some());
                let first_key = |key: &Key| self.model.holder(key.pe()).capabilities.first();
                let reused =
                    gone.any(|key| first_key(key).is_some_and(|c| c.is_life() && c.key > *key));
                self.note(Race::LateMessage, reused);
            }
            Message::Request { ask: Ask::Give { vpe, .. } | Ask::Start { vpe, .. }, .. } => {
                self.note(Race::LateMessage, replaced(vpe))
            }
            _ => {}
        }
        let waits = |call: &Call| {
            let service = call.told.map(|(service, _)| self.system.group_of(service.pe()));
            !call.answered && service == Some(to)
        };
        let mut clients = self.system.shape.topology().pes_of(from);
        let silent = clients.any(|pe| self.model.holder(pe).calls.iter().any(waits));
        self.note(Race::SilentService, silent);
    }

    fn departure(&mut self, flight: &Flight, expired: bool) {
        let (system, Flight { from, to, .. }) = (self.system, flight);
        let (ahead, back) = (|| system.window(*from, *to), || system.window(*to, *from));
        match *flight.message {
            Message::Revoke(ref keys) => {
                let window = usize::from(system.shape.window);
                let full = ahead().count() == window && back().count() == window;
                let crosses = back().any(|other| matches!(other, Message::Revoke(_)));
                self.note(Race::RevokesCross, full && crosses);
                let linked = |id: Key, object: Object| keys.contains(id.with_kind(object.kind()));
                for earlier in ahead() {
                    match *earlier {
                        Message::Outcome { id, outcome: Outcome::Linked { offer, .. } } => {
                            self.note(Race::RevokeBehindAnswer, linked(id, offer.object))
                        }
                        Message::Commit { child } => {
                            self.note(Race::RevokeBehindCommit, keys.contains(child))
                        }
                        _ => {}
                    }
                }
            }
            Message::Cancel { id: cancelled } if expired => {
                for answer in back() {
                    if let Message::Outcome { id, outcome } = answer
                        && *id == cancelled
                    {
                        self.note(Race::DeadlineAnswer, matches!(outcome, Outcome::Linked { .. }));
                        self.note(
                            Race::DeadlineCommit,
                            matches!(outcome, Outcome::Reserved { .. }),
                        );
                    }
                }
            }
            _ => {}
        }
    }
}
