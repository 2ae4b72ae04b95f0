//! Answering other calls than the one in hand, for a server that passes control between clients.

use super::reply::{Outgoing, Route, Way};
use super::{Request, with};
use crate::abi::dtu::Ticket;
use crate::rpc::Buffer;
use crate::{Error, Result};

/// A client that waits for a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller(pub Ticket);

/// Sends replies. The last one leaves with the server's next wait, if it can.
pub struct Relay<'a> {
    reply: &'a mut Buffer,
    unsent: Option<Caller>,
}

impl Relay<'_> {
    /// For replies while no request is in hand.
    pub fn apart<T>(action: impl FnOnce(&mut Relay) -> T) -> T {
        let mut relay = Relay { reply: &mut Buffer::new(), unsent: None };
        let result = action(&mut relay);
        relay.flush();
        result
    }

    /// Room for a reply to `caller`.
    #[inline(always)]
    pub fn to(&mut self, caller: Caller) -> &mut Buffer {
        if self.unsent.is_some() {
            self.flush();
        }
        self.unsent = Some(caller);
        self.reply
    }

    #[inline(never)]
    fn flush(&mut self) {
        if let Some(Caller(ticket)) = self.unsent.take() {
            // It fails only if the caller has stopped waiting.
            let _ = Outgoing::Reply(ticket).send(self.reply);
        }
        self.reply.clear();
    }
}

impl Request<'_> {
    /// Gives `action` the arguments of this request, and the duty to answer its caller some day.
    #[inline(always)]
    pub fn relay(&mut self, action: impl FnOnce(Caller, &[u8], &mut Relay)) -> Result<()> {
        let Some(Route { way: Way::Call(ticket), .. }) = with(|server| server.current.get()) else {
            return Err(Error::Unsupported);
        };
        let mut relay = Relay { reply: self.reply, unsent: None };
        action(Caller(ticket), self.arguments, &mut relay);
        let route = relay.unsent.map(|caller| Route { way: Way::Call(caller.0), session: None });
        with(|server| server.current.set(route));
        Ok(())
    }
}
