//! System calls: what each agrees to, and whether its reply fits the model.

use skerry_abi::dtu::Ticket;
use skerry_abi::object::{Narrowing, Object};
use skerry_abi::syscall::{Answer, Notice, Reply, Syscall, Verdict};
use skerry_abi::{Error, PeId, Result, Rights, Selector, Span, Time, VpeId};

use super::model::{Call, Operand, Permit};
use super::{Phase, Review, Ruling, require, violate};
use crate::system::Observation;
use crate::words::Words;

/// The answer that a call carries.
pub fn answer_in(request: &Syscall) -> Option<Answer> {
    match *request {
        Syscall::Answer(answer) => Some(answer),
        Syscall::Listen { answer } => answer,
        _ => None,
    }
}

/// The selectors that a call acts on and through.
pub fn operands(request: &Syscall) -> (Option<Selector>, Option<Selector>) {
    match *request {
        Syscall::Derive { from: cap, .. }
        | Syscall::Activate { cap }
        | Syscall::Describe { cap }
        | Syscall::Revoke { cap, .. }
        | Syscall::CreateSendGate { gate: cap, .. }
        | Syscall::CreateSession { parent: cap, .. }
        | Syscall::Split { mapping: cap, .. }
        | Syscall::Protect { mapping: cap, .. }
        | Syscall::CreateVpe { quota: cap, .. }
        | Syscall::Inspect { system: cap, .. }
        | Syscall::Shutdown { system: cap, .. } => (Some(cap), None),
        Syscall::Map { memory, .. } => (memory, None),
        Syscall::Register { gate: cap, name: via, .. }
        | Syscall::Delegate { cap, via, .. }
        | Syscall::Give { cap, vpe: via, .. } => (Some(cap), Some(via)),
        Syscall::Obtain { via, .. } | Syscall::Start { vpe: via, .. } => (None, Some(via)),
        _ => match answer_in(request) {
            Some(Answer { verdict: Verdict::Give { cap, .. }, .. }) => (Some(cap), None),
            _ => (None, None),
        },
    }
}

impl Review<'_> {
    /// A kernel has taken a call.
    pub(super) fn take(&mut self, caller: VpeId, ticket: Ticket, request: Option<Syscall>) {
        if !self.model.is_alive(caller) {
            return;
        }
        let pe = caller.pe();
        let (subject, via) = request.as_ref().map_or((None, None), operands);
        let [subject, via] = [subject, via].map(|selector| Some(self.operand(pe, selector?)));
        let (told, answered, expired, delivered) = (None, false, false, false);
        let call = Call { ticket, request, subject, via, told, answered, expired, delivered };
        self.model.holder_mut(pe).calls.push(call);

        let Some(request) = request else { return };
        if let Some(answer) = answer_in(&request) {
            self.answer(caller, subject, answer);
        }
        if let Some(permit) = self.permit(caller, &call, &request) {
            self.model.holder_mut(pe).permits.push(permit);
        }
        match request {
            Syscall::Exit { .. } => self.model.holder_mut(pe).leaving = true,
            Syscall::Shutdown { .. } => {
                let system = call.subject_key().and_then(|key| self.model.get(key));
                if system.is_some_and(|system| system.rights.contains(Rights::POWER)) {
                    *self.phase = Phase::Halting;
                }
            }
            _ => {}
        }
    }

    fn operand(&self, pe: PeId, selector: Selector) -> Operand {
        let holder = self.model.holder(pe);
        let cap = holder.at(selector);
        let revoked = cap.is_some_and(|cap| !cap.usable || holder.revoking(cap.key).is_some());
        Operand { selector, key: cap.map(|cap| cap.key), revoked }
    }

    /// The capability that the caller agrees to make or to give by making this call.
    fn permit(&self, caller: VpeId, call: &Call, request: &Syscall) -> Option<Permit> {
        let mut permit = Permit {
            call: (caller.pe(), call.ticket),
            parent: call.subject,
            place: request.destination().map(|into| (caller, into)),
            narrowing: Narrowing::NONE,
        };
        match *request {
            Syscall::Derive { narrowing, .. } => permit.narrowing = narrowing,
            Syscall::Map { offset, addresses, .. } => {
                permit.narrowing = Narrowing::part(Span::new(offset, addresses.len), Rights::ACCESS)
            }
            Syscall::CreateVpe { limits, .. } => permit.narrowing.limits = Some(limits),
            Syscall::Delegate { rights, .. } => permit.narrowing = Narrowing::rights(rights),
            Syscall::Give { into, narrowing, .. } => {
                let Object::Vpe(receiver) = self.model.get(call.via?.key?)?.object else {
                    return None;
                };
                (permit.place, permit.narrowing) = (Some((receiver, into)), narrowing);
            }
            // It is the service that agrees to an obtain.
            Syscall::Obtain { .. } => return None,
            _ => drop(permit.place?),
        }
        Some(permit)
    }

    fn answer(&mut self, service: VpeId, given: Option<Operand>, answer: Answer) {
        let Some(&call) = self.model.exchange(service, answer.exchange) else { return };
        let client = answer.exchange.pe();
        let id = (client, call.ticket);
        self.model.call_mut(id).expect("it is open").answered = true;
        match (call.request, answer.verdict) {
            (Some(Syscall::Obtain { into, .. }), Verdict::Give { rights, .. }) => {
                let place = self.model.holder(client).vpe.map(|client| (client, into));
                let narrowing = Narrowing::rights(rights);
                let permit = Permit { call: id, parent: given, place, narrowing };
                self.model.holder_mut(service.pe()).permits.push(permit);
            }
            (Some(Syscall::Delegate { .. }), Verdict::Accept { into }) => {
                let permits = &mut self.model.holder_mut(client).permits;
                if let Some(&offer) = permits.iter().find(|permit| permit.call == id) {
                    permits.push(Permit { place: Some((service, into)), ..offer });
                }
            }
            _ => {}
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        let due = |call: &Call| match call.request {
            Some(Syscall::Obtain { deadline, .. } | Syscall::Delegate { deadline, .. }) => {
                deadline.is_some_and(|deadline| deadline <= now)
            }
            _ => false,
        };
        // A call that waits for a reserved selector has not begun, and its clock has not either.
        let begun = |call: &Call| call.told.is_some();
        for pe in self.pes() {
            let calls = &self.model.holder(pe).calls;
            if let Some(position) = calls.iter().position(|call| due(call) && begun(call)) {
                self.model.holder_mut(pe).calls[position].expired = true;
            }
        }
    }

    pub(super) fn replies(&mut self, seen: &[Observation]) -> Ruling {
        for observation in seen {
            let Observation::Replied { pe, ticket, ref reply } = *observation else { continue };
            let Some(&call) = self.model.call((pe, ticket)) else {
                violate!(LIVE, "VPE {pe} gets a reply to a call that is not open: {}", Words(reply))
            };
            if let Some((root, scope)) = call.revokes().filter(|_| reply.is_ok()) {
                self.check_complete(root, scope)?;
            }
            self.check_reply(pe, &call, reply)?;
            self.close(pe, &call, reply)?;
        }
        Ok(())
    }

    /// A call succeeds only on what the model holds, and is told "revoked" only of what is.
    fn check_reply(&mut self, pe: PeId, call: &Call, reply: &Result<Reply>) -> Ruling {
        let Some(request) = call.request else {
            require!(reply.is_err(), SAFE, "a malformed call of VPE {pe} succeeds");
            return Ok(());
        };
        let what = Words(&request);
        let mut operands = call.subject.iter().chain(&call.via);
        let lost = |operand: &Operand| operand.revoked || operand.key.is_none();
        let doomed = |operand: &Operand| operand.key.is_none_or(|key| self.model.is_doomed(key));
        match (reply, request) {
            (Err(Error::Revoked), _) => require!(
                operands.any(|operand| lost(operand) || doomed(operand)),
                CONTAINED,
                "VPE {pe} is told \"revoked\" of what nobody revoked, in: {what}"
            ),
            (Err(_), _)
            | (_, Syscall::Revoke { .. } | Syscall::Listen { .. } | Syscall::Answer(_)) => {}
            _ if operands.any(lost) => {
                violate!(JUSTIFIED, "VPE {pe} succeeds with a revoked or empty selector in: {what}")
            }
            (Ok(Reply::Described(description)), _) => require!(
                Some(description.key) == call.subject_key(),
                JUSTIFIED,
                "VPE {pe} finds another capability than it was given, in: {what}"
            ),
            (_, Syscall::Activate { cap }) => require!(
                call.subject.iter().any(doomed) || self.system.hardware.responds(pe, cap),
                CONTAINED,
                "the endpoint of VPE {pe} does not work after: {what}"
            ),
            _ => {}
        }
        Ok(())
    }

    /// Ends a call. Its permits end with it, unless a capability is still on its way.
    fn close(&mut self, pe: PeId, call: &Call, reply: &Result<Reply>) -> Ruling {
        let holder = self.model.holder_mut(pe);
        holder.calls.retain(|other| other.ticket != call.ticket);
        let (Some(request), Some(caller)) = (call.request, holder.vpe) else { return Ok(()) };
        let (id, what) = ((pe, call.ticket), Words(&request));

        // A kernel that is busy with the service's other call has not looked at the answer.
        if let (Some(answer), Err(Error::Busy)) = (answer_in(&request), reply)
            && let Some(&Call { ticket, .. }) = self.model.exchange(caller, answer.exchange)
        {
            self.model.call_mut((answer.exchange.pe(), ticket)).expect("it is open").answered =
                false;
        }

        let moved = !matches!(reply, Err(_) | Ok(Reply::Exchanged { moved: None, .. }));
        require!(moved || !call.delivered, CONSENT, "VPE {pe} is told that this failed: {what}");
        let keeper = match (request, call.told) {
            (Syscall::Obtain { .. }, Some((service, _))) => service.pe(),
            _ => pe,
        };
        let mut permits =
            self.model.holder(keeper).permits.iter().filter(|p| p.call == id).peekable();
        if permits.peek().is_none() || (moved && request.destination().is_none()) {
            return Ok(());
        }
        let doomed = |from: Operand| from.key.is_none_or(|key| self.model.is_doomed(key));
        // One step can deliver a capability and remove it again, with its parent or its holder.
        let removed =
            !self.model.is_alive(caller) || permits.any(|it| it.parent.is_some_and(doomed));
        require!(
            !moved || removed,
            LIVE,
            "VPE {pe} gets no capability, but is told that this succeeded: {what}"
        );
        self.model.holder_mut(keeper).permits.retain(|permit| permit.call != id);
        Ok(())
    }

    /// Notes what listening VPEs have been told.
    pub(super) fn notices(&mut self, seen: &[Observation]) {
        for observation in seen {
            let Observation::Replied { pe, reply: Ok(Reply::Notice(notice)), .. } = *observation
            else {
                continue;
            };
            let holder = self.model.holder_mut(pe);
            for cap in &mut holder.capabilities {
                cap.news &= match (notice, cap.object) {
                    (Notice::Closed(label), Object::Session(channel)) => label != channel.label,
                    (Notice::Exited(ended, _), Object::Vpe(vpe)) => ended != vpe,
                    _ => true,
                };
            }
            if let (Notice::Exchange { exchange, .. }, Some(service)) = (notice, holder.vpe) {
                let calls = &mut self.model.holder_mut(exchange.pe()).calls;
                if let Some(call) = calls.iter_mut().find(|call| call.is_exchange()) {
                    call.told = Some((service, exchange));
                }
            }
        }
    }
}
