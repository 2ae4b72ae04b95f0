//! What one program does with a turn. It mostly makes sense, so that trees grow and races happen.

use skerry_abi::inspect::{Cursor, Query};
use skerry_abi::object::{Kind, Limits, Narrowing, Object};
use skerry_abi::syscall::{Direction, Form, Scope, Syscall, Verdict};
use skerry_abi::{
    Badge, GroupId, Key, Label, Note, PAGE_SIZE, PeId, ProgramName, Rights, Selector, Span, Time,
    VirtAddr, layout,
};

use super::mix::Action;
use super::{Mix, NAMES, Roll};
use crate::judge::model::{Holder, Status};
use crate::system::ENTRY;
use crate::{Capability, Held, INIT, Step, World};

/// Programs use few selectors, so that each is soon used again.
const SELECTORS: u32 = 14;

fn server_of(cap: &Capability) -> Option<PeId> {
    match cap.object {
        Object::Session(channel) => Some(channel.gate.pe),
        _ => None,
    }
}

pub struct Turn<'a> {
    pub world: &'a World,
    pub mix: &'a Mix,
    pub roll: &'a mut Roll,
    pub pe: PeId,
}

impl<'a> Turn<'a> {
    pub fn step(&mut self) -> Option<Step> {
        let (pe, program) = (self.pe, &self.world.system.hardware.pe(self.pe).program);
        let silent = self.mix.silence && pe.0 % 4 == 3;
        if let Some(&(exchange, direction)) = self.roll.pick(program.asked.iter())
            && !silent
            && !self.roll.one_in(3)
        {
            return Some(self.answer(exchange, direction));
        }
        if !program.is_listening() && !self.roll.one_in(2) {
            return Some(Step::Call(pe, Syscall::Listen { answer: None }));
        }
        let action = self.mix.action(self.roll);
        let call = match action {
            Action::Exit | Action::Crash | Action::Send if pe == INIT => return None,
            Action::Crash => return Some(Step::Crash(pe)),
            Action::Exit => Syscall::Exit { code: 0 },
            _ if program.is_busy() && !self.errs() => return None,
            Action::Send => return self.message(),
            Action::Garble => {
                let bytes = (0..self.roll.below(6)).map(|_| self.roll.below(40) as u8);
                return Some(Step::Garble(pe, bytes.collect()));
            }
            _ => self.chore().or_else(|| self.call(action))?,
        };
        Some(Step::Call(pe, call))
    }

    /// Revokes `cap` or passes it on, while some other operation is at work on its tree.
    pub fn meddle(&mut self, cap: &Capability) -> Option<Step> {
        let (pe, cap) = (self.pe, cap.selector?);
        let call = match self.roll.below(8) {
            7 if self.mix.is_on(Action::Crash) && self.roll.one_in(2) => {
                return Some(Step::Crash(pe));
            }
            _ if self.world.system.hardware.pe(pe).program.is_busy() => return None,
            0..=2 => Syscall::Revoke { cap, scope: Scope::Whole },
            3..=5 => Syscall::Revoke { cap, scope: Scope::Children },
            _ => Held { pe, selector: self.session()? }.delegate(cap, self.deadline()),
        };
        Some(Step::Call(pe, call))
    }

    pub fn answer(&mut self, exchange: Key, direction: Direction) -> Step {
        let verdict = match direction {
            _ if self.mix.refusals && self.roll.one_in(6) => None,
            Direction::Obtain if !self.errs() => {
                let mut held = self.world.judge.model.holder(exchange.pe()).capabilities.iter();
                let connected = held.any(|cap| server_of(cap) == Some(self.pe));
                let session =
                    (!connected || self.roll.one_in(8)).then(|| self.of_kind(Kind::Session));
                let cap = session.flatten().or_else(|| self.passable());
                cap.map(|cap| Verdict::Give { cap, rights: self.rights() })
            }
            _ => Some(Verdict::Accept { into: self.free(self.pe) }),
        };
        let listening = self.world.system.hardware.pe(self.pe).program.is_listening();
        Step::Answer {
            service: self.pe,
            client: exchange.pe(),
            verdict: verdict.unwrap_or(Verdict::Decline),
            then_listen: !listening && !self.roll.one_in(4),
        }
    }

    /// What keeps the system going: starting new VPEs, and staying a service.
    fn chore(&mut self) -> Option<Syscall> {
        let (model, hardware) = (&self.world.judge.model, &self.world.system.hardware);
        let held = self.held();
        let first = |kind| held.clone().find(|cap| cap.object.kind() == kind)?.selector;
        for cap in self.held() {
            if let (Object::Vpe(child), Some(vpe)) = (cap.object, cap.selector)
                && model.is_alive(child)
                && hardware.pe(child.pe()).dtu.is_loading()
            {
                let endowed = model.holder(child.pe()).capabilities.len() > 1;
                let name = first(Kind::Name).filter(|_| !endowed && !self.roll.one_in(8));
                return Some(match name {
                    Some(name) => self.give(vpe, child.pe(), name),
                    None => Syscall::Start { vpe, entry: ENTRY },
                });
            }
        }
        if self.pe == INIT {
            let group = self.roll.pick(self.mix.shape.topology().group_ids())?;
            let pes = self.mix.shape.topology().pes_of(group);
            let alive = pes.filter(|&pe| model.holder(pe).status == Status::Alive).count();
            return if alive < 2 { self.spawn(group) } else { None };
        }
        if self.roll.one_in(2) {
            return None;
        }
        Some(match (first(Kind::ReceiveGate), first(Kind::Service), first(Kind::Name)) {
            (None, ..) => self.receive_gate(),
            (Some(gate), None, Some(name)) => {
                Syscall::Register { name, gate, into: self.free(self.pe) }
            }
            (Some(gate), instance, _)
                if !self.held().any(|it| it.watched && it.rights != Rights::empty()) =>
            {
                let (into, label) = (self.free(self.pe), self.label());
                Syscall::CreateSession { parent: instance.unwrap_or(gate), into, label }
            }
            _ => return None,
        })
    }

    fn call(&mut self, action: Action) -> Option<Syscall> {
        let (into, note) = (self.free(self.pe), Note::EMPTY);
        Some(match action {
            Action::Obtain => {
                let session = if self.roll.one_in(3) { None } else { self.session() };
                let single = |cap: &Capability| matches!(cap.object, Object::Name { names, .. } if names.len == 1);
                let via = session.or_else(|| self.select(single))?;
                let group = (!self.roll.one_in(4)).then(|| self.group());
                let (activate, deadline) = (!self.roll.one_in(3), self.deadline());
                Syscall::Obtain { via, group, into, activate, note, deadline }
            }
            Action::Delegate => {
                let (via, cap) = (self.session()?, self.passable()?);
                Syscall::Delegate {
                    via,
                    cap,
                    rights: self.rights(),
                    note,
                    deadline: self.deadline(),
                }
            }
            Action::Revoke => Syscall::Revoke { cap: self.victim()?, scope: Scope::Whole },
            Action::Prune => Syscall::Revoke { cap: self.victim()?, scope: Scope::Children },
            Action::Allocate => {
                let pages = self.roll.one_of([1, 1, 2, 2, 4, 12]);
                Syscall::Allocate {
                    into,
                    bytes: self.part(pages * PAGE_SIZE).len.max(pages * 4000),
                }
            }
            Action::Derive => {
                let from = self.passable()?;
                Syscall::Derive { from, into, narrowing: self.narrowing(from) }
            }
            Action::Activate => Syscall::Activate { cap: self.passable()? },
            Action::Map => {
                let memory = self.of_kind(Kind::Memory);
                let part = self.part(memory.map_or(2 * PAGE_SIZE, |cap| self.len_of(cap)));
                let access = memory.map_or(Rights::empty(), |_| self.access());
                let addresses = Span::new(self.address().0, part.len);
                Syscall::Map { memory, offset: part.start, into, addresses, access }
            }
            Action::Remap => match (self.of_kind(Kind::Mapping)?, self.roll.one_in(2)) {
                (mapping, false) => Syscall::Split { mapping, offset: PAGE_SIZE, into },
                (mapping, true) => Syscall::Protect { mapping, access: self.access() },
            },
            Action::Describe => Syscall::Describe { cap: self.select(|_| true)? },
            Action::Gate if self.roll.one_in(4) => self.receive_gate(),
            Action::Gate => {
                let (gate, label) = (self.of_kind(Kind::ReceiveGate)?, self.label());
                Syscall::CreateSendGate { gate, into, label, credits: self.roll.one_of([1, 2, 0]) }
            }
            Action::Spawn => {
                let group = self.group();
                self.spawn(group)?
            }
            Action::Give => {
                let vpe = self.of_kind(Kind::Vpe)?;
                let Object::Vpe(child) = self.holder().at(vpe)?.object else { return None };
                let cap = self.passable()?;
                self.give(vpe, child.pe(), cap)
            }
            Action::Kill => {
                let scope = self.roll.one_of([Scope::Whole, Scope::Whole, Scope::Children]);
                Syscall::Revoke { cap: self.of_kind(Kind::Vpe)?, scope }
            }
            Action::Inspect => {
                let cursor = Cursor(self.roll.one_of([0, 1, 7, u32::MAX]));
                let query = [Query::Kernel, Query::Vpe(cursor), Query::Capability(cursor)];
                let (system, query) = (self.of_kind(Kind::System)?, self.roll.one_of(query));
                Syscall::Inspect { system, group: self.group(), query }
            }
            Action::Shutdown => Syscall::Shutdown { system: self.of_kind(Kind::System)?, code: 0 },
            Action::Exit | Action::Crash | Action::Send | Action::Garble => return None,
        })
    }

    fn message(&mut self) -> Option<Step> {
        if self.roll.one_in(4) {
            let channel = |cap: &Capability| {
                cap.bound && matches!(cap.object, Object::Session(_) | Object::SendGate(_))
            };
            return Some(Step::Send(self.pe, self.select(channel)?));
        }
        Some(Step::Reply(self.pe, self.of_kind(Kind::ReceiveGate)?))
    }

    fn receive_gate(&mut self) -> Syscall {
        let (slots, max_message_bytes) = if self.errs() { (u16::MAX, 4064) } else { (1, 8) };
        Syscall::CreateReceiveGate { into: self.free(self.pe), slots, max_message_bytes }
    }

    fn spawn(&mut self, group: GroupId) -> Option<Syscall> {
        let (quota, into) = (self.of_kind(Kind::Quota)?, self.free(self.pe));
        let limits =
            if self.errs() { Limits { capabilities: 0, ..Limits::NONE } } else { self.mix.limits };
        Some(Syscall::CreateVpe { quota, into, group, name: ProgramName::new(""), limits })
    }

    fn give(&mut self, vpe: Selector, child: PeId, cap: Selector) -> Syscall {
        let memory = self.holder().at(cap).is_some_and(|cap| cap.object.kind() == Kind::Memory);
        let form = match self.roll.below(3) {
            2 if memory => Form::Mapped(self.address()),
            0 => Form::Plain,
            _ => Form::Active,
        };
        Syscall::Give { vpe, cap, into: self.free(child), narrowing: self.narrowing(cap), form }
    }

    /// Whether the program makes a mistake here.
    fn errs(&mut self) -> bool {
        self.mix.mistakes && self.roll.one_in(24)
    }

    fn holder(&self) -> &'a Holder {
        self.world.judge.model.holder(self.pe)
    }

    fn held(&self) -> impl Iterator<Item = &'a Capability> + Clone + use<'a> {
        self.holder().capabilities.iter().filter(|cap| cap.selector.is_some())
    }

    fn select(&mut self, fits: impl Fn(&Capability) -> bool) -> Option<Selector> {
        if self.errs() {
            return Some(Selector(self.roll.below(SELECTORS as usize) as u32));
        }
        self.roll.pick(self.held().filter(|cap| fits(cap)))?.selector
    }

    fn of_kind(&mut self, kind: Kind) -> Option<Selector> {
        self.select(|cap| cap.object.kind() == kind)
    }

    /// Mostly a session with another VPE.
    fn session(&mut self) -> Option<Selector> {
        let (pe, anyone) = (self.pe, self.roll.one_in(16));
        self.select(|cap| server_of(cap).is_some_and(|server| anyone || server != pe))
    }

    /// Mostly memory that came from elsewhere, so that chains grow long.
    fn memory(&mut self) -> Option<Selector> {
        let received = |cap: &Capability| cap.object.kind() == Kind::Memory && cap.parent.is_some();
        let received = if self.roll.one_in(4) { None } else { self.select(received) };
        received.or_else(|| self.of_kind(Kind::Memory))
    }

    fn passable(&mut self) -> Option<Selector> {
        let memory = if self.roll.one_in(4) { None } else { self.memory() };
        let own =
            |kind| matches!(kind, Kind::Vpe | Kind::Mapping | Kind::ReceiveGate | Kind::Service);
        memory.or_else(|| self.select(|cap| !own(cap.object.kind())))
    }

    /// Something to revoke. It is often in a subtree that is already going, and seldom what the
    /// program needs to go on.
    fn victim(&mut self) -> Option<Selector> {
        let model = &self.world.judge.model;
        let (spare, sessions) = (self.pe != INIT && self.roll.one_in(16), self.roll.one_in(3));
        let fair = |cap: &Capability| match cap.object {
            Object::Memory(_) => {
                self.pe != INIT || cap.dram().is_some_and(|it| it.start > PAGE_SIZE)
            }
            Object::Mapping(_) | Object::SendGate(_) => true,
            Object::Session(_) => sessions,
            _ => spare || (self.pe != INIT && cap.key.object() > 8 && cap.children == 0),
        };
        let style = self.roll.below(4);
        let apt = |cap: &Capability| match style {
            0 => true,
            1 => model.is_doomed(cap.key),
            _ => cap.children > 0,
        };
        let fair: Vec<_> = self.held().filter(|cap| fair(cap)).collect();
        let chosen = self.roll.pick(fair.iter().filter(|cap| apt(cap)));
        let crowded =
            self.held().count() + 3 > self.mix.limits.capabilities.min(SELECTORS) as usize;
        chosen.or_else(|| self.roll.pick(fair.iter().filter(|_| crowded)))?.selector
    }

    /// A selector of `pe` that holds nothing, though it may be reserved.
    fn free(&mut self, pe: PeId) -> Selector {
        if self.errs() {
            return Selector(self.roll.one_of([0, 1, 2, 60, 200, 300, Selector::LIMIT, u32::MAX]));
        }
        let held = self.world.judge.model.holder(pe).capabilities.iter();
        let bit = |selector: Selector| 1u128.checked_shl(selector.0);
        let taken = held.filter_map(|cap| bit(cap.selector?)).fold(1, |all, bit| all | bit);
        let skipped = if self.roll.one_in(3) { taken | taken.wrapping_add(1) } else { taken };
        Selector(skipped.trailing_ones())
    }

    fn group(&mut self) -> GroupId {
        GroupId(if self.errs() { 64 } else { self.roll.below(self.mix.shape.kernels.into()) as u8 })
    }

    fn deadline(&mut self) -> Option<Time> {
        (self.mix.deadlines && self.roll.one_in(2)).then(|| Time(self.roll.below(4) as u64))
    }

    /// A label that the program's other sessions and send gates do not have.
    fn label(&self) -> Label {
        Label(self.held().map(|cap| cap.key.object()).max().unwrap_or(0))
    }

    fn rights(&mut self) -> Rights {
        let fewer = Rights::from_bits_truncate(1 << self.roll.below(4));
        if self.roll.one_in(6) { Rights::all() - fewer } else { Rights::all() }
    }

    fn access(&mut self) -> Rights {
        self.roll.one_of([Rights::READ, Rights::READ_WRITE, Rights::ACCESS, Rights::empty()])
    }

    fn address(&mut self) -> VirtAddr {
        let start = if self.errs() { layout::MAILBOXES.start } else { layout::STARTUP.start };
        let far = if self.roll.one_in(8) { layout::HEAP.start } else { 0 };
        VirtAddr(start + far + self.roll.below(24) as u64 * PAGE_SIZE)
    }

    fn len_of(&self, cap: Selector) -> u64 {
        self.holder().at(cap).and_then(|cap| cap.extent).map_or(0, |extent| extent.len)
    }

    /// Some of the first pages of `len` bytes.
    fn part(&mut self, len: u64) -> Span {
        if self.errs() {
            let wild =
                [(u64::MAX, 2), (PAGE_SIZE, u64::MAX), (0, len + 1), (1, 0), (len, PAGE_SIZE)];
            let (start, len) = self.roll.one_of(wild);
            return Span::new(start, len);
        }
        let len = len.min(4 * PAGE_SIZE);
        let start = if len > PAGE_SIZE && self.roll.one_in(2) { PAGE_SIZE } else { 0 };
        Span::new(start, len - start)
    }

    fn narrowing(&mut self, cap: Selector) -> Narrowing {
        let mut narrowing = Narrowing::rights(self.rights());
        match self.holder().at(cap).map(|cap| cap.object) {
            Some(Object::Name { names, badge }) => {
                let name = self.roll.below(names.len.min(NAMES) as usize);
                narrowing.part = Some(Span::new(name as u64, 1));
                narrowing.badge =
                    (badge.is_none() || self.errs()).then_some(Badge(self.pe.0.into()));
            }
            Some(Object::Memory(region)) => narrowing.part = Some(self.part(region.span.len)),
            Some(Object::Interrupt(_)) => narrowing.part = Some(Span::new(0, 1)),
            Some(Object::Quota { .. }) => narrowing.limits = Some(self.mix.limits),
            _ => {}
        }
        narrowing
    }
}
