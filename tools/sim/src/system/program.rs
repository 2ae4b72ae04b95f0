//! The programs' side of the DTU. A program has no code here: it does what a [`Step`] says, and
//! remembers only which calls it has open and which exchanges it has been asked for.
//!
//! [`Step`]: crate::Step

use skerry_abi::dtu::{Arrival, CallSlot, Payload, Source, Sources};
use skerry_abi::log::Fault;
use skerry_abi::syscall::{Answer, Direction, Notice, Reply, Syscall, Verdict};
use skerry_abi::{Key, Note, PeId, Result, Selector, VpeId, packed, wire};
use skerry_dtu::{self as dtu, Patience, Progress};

use super::hardware::Hardware;

#[derive(Clone, Debug, Default, Hash)]
pub struct Program {
    pub vpe: Option<VpeId>,
    /// What each call slot is in use for.
    calls: [Option<Open>; CallSlot::COUNT],
    /// The exchanges that it has heard of and not answered, oldest first.
    pub asked: Vec<(Key, Direction)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Open {
    Listen,
    Syscall,
    /// A call to another program through this endpoint. The caller sleeps.
    Message(Selector),
}

impl Program {
    pub fn is_listening(&self) -> bool {
        self.calls.contains(&Some(Open::Listen))
    }

    /// Whether it has a system call open, other than a listen.
    pub fn is_busy(&self) -> bool {
        self.calls.contains(&Some(Open::Syscall))
    }

    /// The endpoint through which it has called another program, and sleeps.
    pub fn sleeps_on(&self) -> Option<Selector> {
        self.calls.iter().find_map(|open| match *open {
            Some(Open::Message(endpoint)) => Some(endpoint),
            _ => None,
        })
    }

    pub(super) fn stop(&mut self) {
        *self = Self { vpe: self.vpe, ..Self::default() };
    }
}

/// Each of these returns `None` if the program cannot do it now.
impl Hardware {
    pub(super) fn syscall(&mut self, pe: PeId, call: &Syscall) -> Option<()> {
        let open =
            if matches!(call, Syscall::Listen { .. }) { Open::Listen } else { Open::Syscall };
        let payload = self.pack(pe, call);
        self.open(pe, open, payload)
    }

    pub(super) fn garble(&mut self, pe: PeId, bytes: &[u8]) -> Option<()> {
        let payload = self.write(pe, bytes);
        self.open(pe, Open::Syscall, payload)
    }

    pub(super) fn answer(
        &mut self,
        pe: PeId,
        client: PeId,
        verdict: Verdict,
        then_listen: bool,
    ) -> Option<()> {
        let asked = &self.pe(pe).program.asked;
        let position = asked.iter().position(|(exchange, _)| exchange.pe() == client)?;
        let answer = Answer { exchange: asked[position].0, verdict, note: Note::EMPTY };
        let call = match then_listen {
            true => Syscall::Listen { answer: Some(answer) },
            false => Syscall::Answer(answer),
        };
        self.syscall(pe, &call)?;
        self.pe_mut(pe).program.asked.remove(position);
        Some(())
    }

    pub(super) fn send(&mut self, pe: PeId, endpoint: Selector) -> Option<()> {
        // An empty system call is `Step::Garble`.
        let payload = (endpoint != Selector::SYSCALL).then(|| self.write(pe, &[]))?;
        self.open(pe, Open::Message(endpoint), payload)
    }

    pub(super) fn reply(&mut self, pe: PeId, endpoint: Selector) -> Option<()> {
        let source =
            (endpoint.0 < Selector::WAITABLE).then(|| Source::endpoint(endpoint.0 as u8))?;
        let (header, _) = self.take(pe, source)?;
        let payload = self.write(pe, &[]);
        // The caller may have died, or lost its send gate.
        let _ = dtu::reply(self, pe, header.ticket, payload);
        self.clear_outbox(pe);
        Some(())
    }

    pub(super) fn crash(&mut self, pe: PeId) -> Option<()> {
        let mut bytes = [0];
        wire::encode(&Fault::Panic, &mut bytes).ok()?;
        let payload = self.write(pe, &bytes);
        dtu::report_fault(self, pe, payload);
        Some(())
    }

    fn open(&mut self, pe: PeId, open: Open, payload: Payload) -> Option<()> {
        let free = self.pe(pe).program.calls.iter().position(Option::is_none);
        let progress = free.and_then(|index| {
            let slot = CallSlot::new(index);
            let (endpoint, then) = match open {
                Open::Message(endpoint) => (endpoint, Sources::of(Source::call(slot))),
                _ => (Selector::SYSCALL, Sources::NONE),
            };
            let progress = dtu::call(self, pe, endpoint, payload, slot, then, Patience::Block);
            self.pe_mut(pe).program.calls[index] = progress.is_ok().then_some(open);
            progress.ok()
        });
        if progress != Some(Progress::Blocked) {
            self.clear_outbox(pe);
        }
        progress.map(drop)
    }

    /// Lets a program whose blocked command has ended go on.
    pub(super) fn resume(&mut self, pe: PeId) {
        self.clear_outbox(pe);
        self.read_inbox(pe);
        for open in &mut self.pe_mut(pe).program.calls {
            open.take_if(|open| matches!(open, Open::Message(_)));
        }
        self.collect_replies(pe);
    }

    pub(super) fn collect_replies(&mut self, pe: PeId) {
        let dtu = &self.pe(pe).dtu;
        if dtu.ready().is_empty() || !dtu.is_running() {
            return;
        }
        for slot in (0..CallSlot::COUNT).map(CallSlot::new) {
            let Some((header, bytes)) = self.take(pe, Source::call(slot)) else { continue };
            let program = &mut self.pe_mut(pe).program;
            program.calls[slot.index()] = None;
            if header.arrival == Arrival::Reply
                && let Ok(Ok(Reply::Notice(Notice::Exchange { exchange, direction, .. }))) =
                    packed::from_bytes::<Result<Reply>>(&bytes)
            {
                program.asked.push((exchange, direction));
            }
        }
    }
}
