//! System calls. Each handler looks up, checks, acts and replies, in that order, so one that
//! fails or stalls has changed nothing that a program can use.

mod capability;
mod exchange;
mod gate;
mod memory;

use alloc::boxed::Box;

use skerry_abi::control::Control;
use skerry_abi::dtu::Ticket;
use skerry_abi::object::Kind;
use skerry_abi::syscall::{ExitStatus, Reply, Syscall};
use skerry_abi::{Error, Result, Rights, Selector};

use crate::exchange::Exchange;
use crate::tree::{NodeId, State};
use crate::vpe::{Slot, Suspended};
use crate::{Fabric, Kernel, Offer};

/// Why a handler stopped early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    Failed(Error),
    /// The call names a reserved selector.
    Reserved,
}

impl From<Error> for Stall {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Checked<T> = core::result::Result<T, Stall>;

/// Who replies to a call that has not failed.
enum Handled {
    /// The dispatcher does, with [`Reply::Done`].
    Done,
    /// The handler has, or a later event will.
    Elsewhere,
}

impl Kernel {
    #[inline(never)]
    pub(crate) fn syscall(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        ticket: Ticket,
        call: &Syscall,
    ) {
        let vpe = &mut self.vpes[slot];
        match (&vpe.suspended, call) {
            (None, _) => vpe.ticket = ticket,
            (_, Syscall::Exit { .. }) => {}
            // Nothing may overtake a call that has not even begun.
            (
                Some(Suspended::Revoke(_) | Suspended::Exchange(_)),
                Syscall::Listen { .. } | Syscall::Answer(_),
            ) => {}
            _ => return fabric.reply(ticket, &Err(Error::Busy)),
        }
        match self.dispatch(fabric, slot, ticket, call) {
            Ok(Handled::Done) => fabric.reply(ticket, &Ok(Reply::Done)),
            Ok(Handled::Elsewhere) => {}
            Err(Stall::Failed(error)) => fabric.reply(ticket, &Err(error)),
            Err(Stall::Reserved) => match &mut self.vpes[slot].suspended {
                Some(_) => fabric.reply(ticket, &Err(Error::Busy)),
                suspended => *suspended = Some(Suspended::Reservation(Box::new(*call))),
            },
        }
    }

    /// Runs the call again that a VPE made while one of its selectors was reserved.
    pub(crate) fn retry(&mut self, fabric: &mut impl Fabric, slot: Slot) {
        let vpe = &mut self.vpes[slot];
        let stalled =
            vpe.suspended.take_if(|suspended| matches!(suspended, Suspended::Reservation(_)));
        if let (Some(Suspended::Reservation(call)), ticket) = (stalled, vpe.ticket) {
            self.syscall(fabric, slot, ticket, &call);
        }
    }

    #[inline(always)]
    fn dispatch(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        ticket: Ticket,
        call: &Syscall,
    ) -> Checked<Handled> {
        self.phase.check_running()?;
        match *call {
            Syscall::Revoke { cap, scope } => {
                self.revoke(fabric, self.held(slot, cap)?, scope);
                Ok(Handled::Elsewhere)
            }
            Syscall::Obtain { via, group, into, activate, ref note, deadline } => {
                self.check_settled(slot, into)?;
                let exchange = self.obtain(slot, via, group, into, activate, note)?;
                self.begin(fabric, slot, &Exchange { deadline, ..exchange });
                Ok(Handled::Elsewhere)
            }
            Syscall::Listen { ref answer } => {
                // The client has been told why an answer failed, and the service goes on listening.
                if let Some(answer) = answer
                    && let Err(Stall::Reserved) = self.answer(fabric, slot, answer)
                {
                    return Err(Stall::Reserved);
                }
                self.vpes[slot].notices.listen(fabric, ticket)?;
                Ok(Handled::Elsewhere)
            }
            _ => self.dispatch_otherwise(fabric, slot, ticket, call),
        }
    }

    /// The calls that are less frequent, and whose stack frame the others should not pay for.
    #[inline(never)]
    fn dispatch_otherwise(
        &mut self,
        fabric: &mut impl Fabric,
        slot: Slot,
        ticket: Ticket,
        call: &Syscall,
    ) -> Checked<Handled> {
        if let Some(into) = call.destination() {
            self.check_settled(slot, into)?;
        }
        match *call {
            Syscall::Revoke { .. } | Syscall::Obtain { .. } | Syscall::Listen { .. } => {
                unreachable!("`dispatch` handles these")
            }
            Syscall::Allocate { into, bytes } => self.allocate(fabric, slot, into, bytes),
            Syscall::Derive { from, into, ref narrowing } => {
                self.derive(slot, from, into, narrowing)
            }
            Syscall::Activate { cap } => {
                self.activate(fabric, self.usable(slot, cap)?)?;
                Ok(Handled::Done)
            }
            Syscall::Describe { cap } => {
                fabric.reply(
                    ticket,
                    &Ok(Reply::Described(self.description(self.usable(slot, cap)?))),
                );
                Ok(Handled::Elsewhere)
            }

            Syscall::CreateReceiveGate { into, slots, max_message_bytes } => {
                self.create_receive_gate(fabric, slot, into, slots, max_message_bytes)
            }
            Syscall::CreateSendGate { gate, into, label, credits } => {
                self.create_send_gate(slot, gate, into, label, credits)
            }
            Syscall::Register { name, gate, into } => self.register(slot, name, gate, into),
            Syscall::CreateSession { parent, into, label } => {
                self.create_session(slot, parent, into, label)
            }

            Syscall::Map { memory, offset, into, addresses, access } => self.map(
                fabric,
                slot,
                memory.map(|memory| (memory, offset)),
                into,
                addresses,
                access,
            ),
            Syscall::Split { mapping, offset, into } => self.split(slot, mapping, offset, into),
            Syscall::Protect { mapping, access } => self.protect(fabric, slot, mapping, access),

            Syscall::Answer(ref answer) => {
                self.answer(fabric, slot, answer).map(|()| Handled::Done)
            }
            Syscall::Exit { code } => {
                self.end(fabric, slot, ExitStatus::Exited(code));
                Ok(Handled::Elsewhere)
            }
            Syscall::Shutdown { system, code } => {
                self.authority(slot, system, Kind::System, Rights::POWER)?;
                fabric.control(Control::Stop { pe: self.vpes[slot].pe() });
                self.shut_down(fabric, code);
                Ok(Handled::Elsewhere)
            }

            Syscall::Delegate { via, cap, rights, note, deadline } => {
                let exchange = self.delegate(slot, via, cap, rights, note)?;
                self.ask(fabric, slot, &Exchange { deadline, ..exchange })
            }
            Syscall::CreateVpe { quota, into, group, name, limits } => {
                let exchange = self.request_vpe(slot, quota, into, group, name, limits)?;
                self.ask(fabric, slot, &exchange)
            }
            Syscall::Give { vpe, cap, into, ref narrowing, form } => {
                let exchange = self.give(slot, vpe, cap, into, narrowing, form)?;
                self.ask(fabric, slot, &exchange)
            }
            Syscall::Start { vpe, entry } => {
                let exchange = self.request_start(slot, vpe, entry)?;
                self.ask(fabric, slot, &exchange)
            }
            Syscall::Inspect { system, group, query } => {
                let exchange = self.request_record(slot, system, group, query)?;
                self.ask(fabric, slot, &exchange)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn check_settled(&self, slot: Slot, selector: Selector) -> Checked<()> {
        match self.held(slot, selector) {
            Err(Stall::Reserved) => Err(Stall::Reserved),
            _ => Ok(()),
        }
    }

    /// The node at a selector, even if it is marked.
    #[inline(always)]
    fn held(&self, slot: Slot, selector: Selector) -> Checked<NodeId> {
        let id = self.vpes[slot].node_at(selector).ok_or(Error::Revoked)?;
        if self.tree[id].state == State::Reserved { Err(Stall::Reserved) } else { Ok(id) }
    }

    /// The node at a selector. Its holder is not waiting for a revoke, so it is not being pruned.
    #[inline(always)]
    fn usable(&self, slot: Slot, selector: Selector) -> Checked<NodeId> {
        let id = self.held(slot, selector)?;
        if self.tree[id].state == State::Live { Ok(id) } else { Err(Error::Revoked.into()) }
    }

    /// The node at a selector, if it is of `kind` and has `rights`.
    fn authority(
        &self,
        slot: Slot,
        selector: Selector,
        kind: Kind,
        rights: Rights,
    ) -> Checked<NodeId> {
        let id = self.usable(slot, selector)?;
        match &self.tree[id] {
            node if node.object.kind() != kind => Err(Error::WrongKind.into()),
            node if !node.rights.contains(rights) => Err(Error::MissingRight.into()),
            _ => Ok(id),
        }
    }

    /// The child that another VPE would get from a node, with at most `rights`.
    #[inline(always)]
    pub(crate) fn offer(&self, id: NodeId, rights: Rights) -> Result<Offer> {
        let node = &self.tree[id];
        if node.state != State::Live {
            return Err(Error::Revoked);
        }
        if !node.rights.contains(Rights::PASS) {
            return Err(Error::MissingRight);
        }
        if !node.object.kind().can_be_copied() {
            return Err(Error::WrongKind);
        }
        Ok(Offer { parent: node.key, object: node.object, rights: node.rights & rights })
    }
}
