//! The state of one PE's DTU.

use skerry_abi::control::PePages;
use skerry_abi::dtu::{CallSlot, Mailbox, Payload, Source, Sources, Ticket};
use skerry_abi::{PeId, PhysAddr, Selector};

use crate::Table;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dtu {
    pub(crate) state: State,
    /// What it waits for. Empty unless the state is `Waiting`.
    pub(crate) awaited: Sources,
    /// Where the mailbox that it waits with lies among the others.
    pub(crate) mailbox_offset: u16,
    /// The sources that have something to take.
    pub(crate) ready: Sources,
    /// The low endpoints that cannot be waited on.
    pub(crate) silent: Sources,
    /// The sources that enter the upcall. Empty while that is masked.
    pub(crate) alerts: Sources,
    pub(crate) last_taken: Source,
    pub(crate) pages: PePages,
    pub(crate) table: Table,
    pub(crate) calls: [Call; CallSlot::COUNT],
    /// Numbers calls and send endpoints. It survives a reset, so that a late reply or credit
    /// never matches something newer.
    pub(crate) serial: u64,
    /// The next PE in the queue of the receive endpoint that this one waits to send to.
    pub(crate) next_sender: Option<PeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    Off,
    /// Prepared, and not yet started.
    Loading,
    Running,
    Waiting,
    /// Blocked until its endpoint has a credit.
    Starved(Outgoing),
    /// Blocked in the receiver's queue until that has a slot.
    Queued(Outgoing),
    Stopped,
}

/// A message that is still in its sender's outbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Outgoing {
    pub endpoint: Selector,
    pub payload: Payload,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    OneWay,
    Call {
        slot: CallSlot,
        then: Sources,
    },
    /// Needs no credit, and leaves the sender stopped.
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    Free,
    Open {
        ticket: Ticket,
        endpoint: Selector,
        server: PeId,
    },
    /// The reply, or word of its failure, is in the slot's room.
    Ended,
}

impl Dtu {
    pub const OFF: Self = Self {
        state: State::Off,
        awaited: Sources::NONE,
        mailbox_offset: 0,
        ready: Sources::NONE,
        silent: Sources((1 << Selector::WAITABLE) - 1),
        alerts: Sources::NONE,
        last_taken: Source::endpoint(0),
        pages: PePages(PhysAddr(0)),
        table: Table::NONE,
        calls: [Call::Free; CallSlot::COUNT],
        serial: 0,
        next_sender: None,
    };

    #[inline]
    pub fn outbox(&self, mailbox: Mailbox) -> PhysAddr {
        self.pages.mailboxes() + mailbox.outbox_offset()
    }

    #[inline]
    pub fn inbox(&self, mailbox: Mailbox) -> PhysAddr {
        self.pages.mailboxes() + mailbox.inbox_offset()
    }

    pub fn is_off(&self) -> bool {
        self.state == State::Off
    }

    /// Whether the PE may issue a command.
    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    /// Chooses the sources that end any wait and enter the upcall.
    pub fn set_alerts(&mut self, sources: Sources) {
        self.alerts = sources;
    }

    /// Whether one of those is ready.
    #[inline]
    pub fn is_alerted(&self) -> bool {
        !self.ready.and(self.alerts).is_empty()
    }

    /// The sources that have something to take.
    pub fn ready(&self) -> Sources {
        self.ready
    }

    /// Whether a wait for `sources` would neither take something nor fail.
    #[inline(always)]
    pub(crate) fn would_block(&self, sources: Sources) -> bool {
        Sources(self.ready.0 | self.silent.0).and(sources).is_empty() && !self.is_alerted()
    }

    #[inline(always)]
    pub(crate) fn block(&mut self, mailbox: Mailbox, sources: Sources) {
        (self.state, self.awaited) = (State::Waiting, sources);
        self.mailbox_offset = mailbox.outbox_offset() as u16;
    }

    /// Where the message that it waits for goes.
    #[inline(always)]
    pub(crate) fn waiting_inbox(&self) -> PhysAddr {
        self.inbox(Mailbox::Main) + u64::from(self.mailbox_offset)
    }

    #[inline(always)]
    pub(crate) fn unblock(&mut self) {
        (self.state, self.awaited) = (State::Running, Sources::NONE);
    }

    /// Records a call of its PE, `pe`, and returns the right to reply to it.
    #[inline(always)]
    pub(crate) fn open_call(
        &mut self,
        pe: PeId,
        slot: CallSlot,
        endpoint: Selector,
        server: PeId,
    ) -> Ticket {
        self.serial += 1;
        let ticket = Ticket::for_call(pe, slot, self.serial);
        self.calls[slot.index()] = Call::Open { ticket, endpoint, server };
        ticket
    }

    /// The endpoint that the call of `ticket` went through, if it is open and `replier` got it.
    #[inline(always)]
    pub(crate) fn endpoint_of(&self, ticket: Ticket, replier: PeId) -> Option<Selector> {
        match self.calls[ticket.slot().index()] {
            Call::Open { ticket: open, endpoint, server } => {
                (open == ticket && server == replier).then_some(endpoint)
            }
            _ => None,
        }
    }
}
