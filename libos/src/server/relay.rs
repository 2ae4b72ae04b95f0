//! Passing control between clients, for a server that answers one's request to another.
//!
//! Such requests come through a gate of their own. Each is handled where it arrives, and its answer
//! is written where it leaves from.

use super::events::{Event, Shortcut, Watch, and_requests, wait_with};
use crate::abi::dtu::{Arrival, Header, Mailbox, Sources, Ticket};
use crate::abi::{self, Label};
use crate::cap::ReceiveGate;
use crate::sys::Port;
use crate::time::Instant;
use crate::{MAX_MESSAGE_BYTES, Result, wait};

/// A client that waits for a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller(pub Ticket);

/// Sends replies. Each leaves when the next is made, and the last with the server's next wait.
pub struct Relay<'a> {
    room: &'a mut [u8],
    unsent: Option<(Ticket, usize)>,
}

impl Relay<'_> {
    /// For replies outside [`wait_relaying`].
    pub fn apart<T>(action: impl FnOnce(&mut Relay) -> T) -> T {
        let mut relay = Relay { room: &mut [0; MAX_MESSAGE_BYTES], unsent: None };
        let result = action(&mut relay);
        relay.flush();
        result
    }

    /// `write` makes the reply, and returns its length.
    #[inline(always)]
    pub fn reply(&mut self, Caller(ticket): Caller, write: impl FnOnce(&mut [u8]) -> usize) {
        if let Some(unsent) = self.unsent {
            send(unsent, self.room);
        }
        self.unsent = Some((ticket, write(self.room)));
    }

    fn flush(self) {
        self.unsent.into_iter().for_each(|unsent| send(unsent, self.room));
    }
}

#[cold]
fn send((ticket, len): (Ticket, usize), room: &[u8]) {
    let mut port = Port::open(Mailbox::Spare);
    // It fails only if the caller has stopped waiting.
    let _ = port.stage(&room[..len]).and_then(|len| port.reply(ticket, len));
}

/// Like [`wait`](super::wait), and gives `handle` each call that comes through `gate`. That may
/// make system calls, but no other calls.
#[inline]
pub fn wait_relaying(
    gate: &ReceiveGate,
    deadline: Option<Instant>,
    handle: impl FnMut(Label, Caller, &[u8], &mut Relay),
) -> Result<Event> {
    wait_with(&[], deadline, Relaying { gate, handle })
}

struct Relaying<'a, F> {
    gate: &'a ReceiveGate,
    handle: F,
}

impl<F: FnMut(Label, Caller, &[u8], &mut Relay)> Shortcut for Relaying<'_, F> {
    fn sources(&self) -> Sources {
        Sources::of(self.gate.endpoint())
    }

    #[inline(always)]
    fn take(&mut self, port: Port, others: Sources, watch: &mut Watch) -> abi::Result<Port> {
        if port.header().source != self.gate.endpoint() {
            return Ok(port);
        }
        drop(port);
        self.run(and_requests(others), watch).map(|()| Port::open(Mailbox::Main))
    }
}

impl<F: FnMut(Label, Caller, &[u8], &mut Relay)> Relaying<'_, F> {
    #[inline(never)]
    fn run(&mut self, sources: Sources, watch: &mut Watch) -> abi::Result<()> {
        let (own, port) = (self.gate.endpoint(), &mut Port::open(Mailbox::Main));
        while let Header { source, label, ticket, arrival, .. } = port.header()
            && source == own
        {
            let (request, room) = port.both();
            let mut relay = Relay { room, unsent: None };
            if arrival == Arrival::Call {
                (self.handle)(label, Caller(ticket), request, &mut relay);
            }
            let deadline = watch.deadline();
            if watch.has_passed(deadline) {
                relay.flush();
                return Err(abi::Error::TimedOut);
            }
            let waited = match relay.unsent {
                Some((ticket, len)) => port.reply_wait(ticket, len, sources, deadline),
                None => port.wait(sources, deadline),
            };
            match waited {
                Err(abi::Error::Interrupted) => wait::until_arrival(port, sources, deadline)?,
                waited => waited?,
            }
        }
        Ok(())
    }
}
