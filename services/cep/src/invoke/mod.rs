//! Object invocation: CHERI's `CCall` and `CReturn`, between clients.
//!
//! Each ordinary client has a *trusted stack* of the invocations that it has begun. Only the party
//! on top runs. Every other waits in a call to the server, and the answer to that call is what
//! gives control back to it. A compartment is on at most one stack, and other callers queue.
//!
//! | Module | Job |
//! |---|---|
//! | `bindings` | which compartment or host runs which object |
//! | `call` | the checks of an invocation, and entering the object |
//! | `stack` | returning, unwinding and time budgets |
//! | `cargo` | the capabilities in arguments and results |

mod bindings;
mod call;
mod cargo;
mod stack;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

use skerry::abi::Time;
use skerry::cep::compartment::protocol::{self, Departure, ObjectId};
use skerry::cep::{ClientId, Fault, HandleId};
use skerry::rpc::Buffer;
use skerry::server::Caller;

use crate::{Error, Machine, Medium, Result};

/// What invocations need from the server around them.
pub trait Wire {
    fn now(&self) -> Time;
    /// Room for a reply to `caller`.
    fn reply(&mut self, caller: Caller) -> &mut Buffer;
    /// Has [`Switch::expire`] called at `time` or soon after.
    fn wake_at(&mut self, time: Time);
}

/// All objects, and all invocations in progress. Dropping a `P` kills a compartment's process.
pub struct Switch<P> {
    objects: BTreeMap<ObjectId, bindings::Binding<P>>,
    parties: Parties,
    /// No deadline is earlier.
    alarm: Time,
}

/// A client that takes part in invocations. It is good until the client [leaves](Switch::leave).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartyId(u32);

struct Party {
    client: ClientId,
    role: Role,
    /// Its call to the server, while it does not have control.
    waiting: Option<Caller>,
    /// Whose stack it is on. For a program, that is its own.
    thread: Option<PartyId>,
    /// A program's trusted stack.
    frames: Vec<stack::Frame>,
    /// Its invocation of a compartment that is busy.
    queued: Option<Queued>,
    /// How many objects it has bound.
    objects: u32,
}

enum Role {
    Program,
    Compartment(Compartment),
    /// A compartment that has been stopped, and whose session is still open.
    Stopped,
    /// It has left. Its place is free once its stack is empty.
    Gone,
}

struct Compartment {
    object: ObjectId,
    data: HandleId,
    budget_nanos: u64,
    /// Until it is ready for its first call: when it has to be.
    ready_by: Option<Time>,
    queue: VecDeque<PartyId>,
}

struct Queued {
    at: PartyId,
    since: Time,
    /// It is checked when its turn comes, so a revoke meanwhile counts.
    message: Vec<u8>,
}

#[derive(Default)]
struct Parties {
    all: Vec<Party>,
    free: Vec<PartyId>,
}

impl Index<PartyId> for Parties {
    type Output = Party;

    #[inline(always)]
    fn index(&self, id: PartyId) -> &Party {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<PartyId> for Parties {
    #[inline(always)]
    fn index_mut(&mut self, id: PartyId) -> &mut Party {
        &mut self.all[id.0 as usize]
    }
}

impl Parties {
    fn add(&mut self, client: ClientId, role: Role) -> Result<PartyId> {
        self.all.try_reserve(1).map_err(crate::full)?;
        let id = self.free.pop().unwrap_or(PartyId(self.all.len() as u32));
        let thread = matches!(role, Role::Program).then_some(id);
        let party = Party {
            client,
            role,
            waiting: None,
            thread,
            frames: Vec::new(),
            queued: None,
            objects: 0,
        };
        match self.all.get_mut(id.0 as usize) {
            Some(place) => *place = party,
            None => self.all.push(party),
        }
        Ok(id)
    }
}

/// A [`Switch`], with all that it acts on.
pub struct Switching<'a, P, M: Medium, W> {
    switch: &'a mut Switch<P>,
    machine: &'a mut Machine<M>,
    wire: W,
}

impl<P> Default for Switch<P> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), parties: Parties::default(), alarm: Time::NEVER }
    }
}

impl<P> Switch<P> {
    /// Lets an ordinary client invoke and bind objects.
    pub fn join(&mut self, client: ClientId) -> Result<PartyId> {
        self.parties.add(client, Role::Program)
    }

    #[inline(always)]
    pub fn on<'a, M: Medium, W: Wire>(
        &'a mut self,
        machine: &'a mut Machine<M>,
        wire: W,
    ) -> Switching<'a, P, M, W> {
        Switching { switch: self, machine, wire }
    }
}

impl<P, M: Medium, W: Wire> Switching<'_, P, M, W> {
    /// Handles a party's crossing. `caller` is answered when control comes back to the party.
    #[inline]
    pub fn cross(&mut self, id: PartyId, caller: Caller, message: &[u8]) {
        let party = &mut self.switch.parties[id];
        if party.waiting.is_some() {
            return refuse(self.wire.reply(caller), Fault::OutOfTurn.into());
        }
        party.waiting = Some(caller);
        let departed = protocol::split(message).and_then(|(departure, body)| match departure {
            Departure::Invoke { code, data, method } => {
                self.invoke(id, code, data, method, body, message)
            }
            Departure::Return => self.give_back(id, body),
            Departure::Ready => self.ready(id),
        });
        if let Err(error) = departed {
            self.fail(id, error);
        }
    }

    /// Gives a party control, with an error.
    #[cold]
    fn fail(&mut self, id: PartyId, error: Error) {
        if let Some(caller) = self.switch.parties[id].waiting.take() {
            refuse(self.wire.reply(caller), error);
        }
    }
}

#[cold]
fn refuse(reply: &mut Buffer, error: Error) {
    protocol::append(reply, &Err::<(), _>(error));
}
