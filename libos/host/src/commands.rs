//! What the fabric does for a program's request, and for a kernel's controls.

use skerry_abi::control::Control;
use skerry_abi::dtu::{Arrival, Command, Header, MAX_TRANSFER_BYTES, Mailbox, Source, Ticket};
use skerry_abi::inspect::Usage;
use skerry_abi::log::Fault;
use skerry_abi::{
    Error, Label, PeId, PhysAddr, ProgramName, Region, Result, Rights, Selector, Space, Span, Time,
    VirtAddr, layout, packed, wire,
};
use skerry_dtu::{self as dtu, Machine as _, Patience, Progress, Table, Target};

use crate::machine::{Failure, Machine, Pe, is_kernel};
use crate::memory::AddressSpace;
use crate::thread::{Answer, Request};

impl Machine {
    /// Returns the answer, unless the PE is now blocked or has crashed.
    pub(crate) fn serve(&mut self, pe: PeId, request: Request) -> Option<Answer> {
        let with = |bytes: Vec<u8>| Answer { result: Ok(bytes.len() as u64), header: None, bytes };
        match request {
            Request::Command(command, outbox) => {
                self.command(pe, command, &outbox).transpose().map(Answer::from)
            }
            Request::Read { endpoint, offset, len } => {
                let part = self.reach(pe, endpoint, Span::new(offset, len as u64), Rights::READ);
                let read = |part: Span| {
                    let mut bytes = vec![0; part.len as usize];
                    self.dram.read(PhysAddr(part.start), &mut bytes);
                    with(bytes)
                };
                Some(part.map_or_else(|error| Err(error).into(), read))
            }
            Request::Write { endpoint, offset, bytes } => {
                let part = Span::new(offset, bytes.len() as u64);
                Some(self.write(pe, endpoint, part, &bytes).into())
            }
            Request::Load { address, len } => {
                let loaded = self.pes[pe.index()].space.load(&self.dram, address, len);
                loaded.map(with).or_else(|| self.crash(pe, Fault::BadRead))
            }
            Request::Store { address, bytes } => {
                let stored = self.pes[pe.index()].space.store(&mut self.dram, address, &bytes);
                stored.map(|()| Ok(0).into()).or_else(|| self.crash(pe, Fault::BadWrite))
            }
            Request::Panicked => self.crash(pe, Fault::Panic),
        }
    }

    /// The DRAM that one transfer of `part` touches.
    fn reach(&mut self, pe: PeId, endpoint: Selector, part: Span, right: Rights) -> Result<Span> {
        match dtu::target(&mut self.dtus, pe, endpoint, part, right)? {
            Target::Memory(Region { space: Space::Dram, span }) => {
                Ok(Span::new(span.start, span.len.min(MAX_TRANSFER_BYTES)))
            }
            _ => Err(Error::WrongKind),
        }
    }

    fn write(&mut self, pe: PeId, endpoint: Selector, part: Span, bytes: &[u8]) -> Result<u64> {
        let part = self.reach(pe, endpoint, part, Rights::WRITE)?;
        self.dram.write(PhysAddr(part.start), &bytes[..part.len as usize]);
        Ok(part.len)
    }

    fn crash(&mut self, pe: PeId, fault: Fault) -> Option<Answer> {
        eprintln!("{} crashed: {fault}", self.name(pe));
        if is_kernel(pe) {
            self.ending = Some(Err(Failure::KernelPanic));
            return None;
        }
        let mut encoded = [0; 8];
        let len = wire::encode(&fault, &mut encoded).expect("a fault is one number");
        let payload = self.dtus.write(pe, Mailbox::Main, &encoded[..len]);
        dtu::report_fault(&mut self.dtus, pe, payload);
        None
    }

    /// `None` if it has no result yet.
    fn command(&mut self, pe: PeId, command: Command, outbox: &[u8]) -> Result<Option<u64>> {
        if let Some(payload) = command.payload() {
            self.dtus.write(pe, payload.mailbox, outbox);
            self.pes[pe.index()].mailbox = Some(payload.mailbox);
        }
        let deadline = match command {
            Command::Send { deadline, .. }
            | Command::Call { deadline, .. }
            | Command::SendWait { deadline, .. }
            | Command::ReplyWait { deadline, .. }
            | Command::Wait { deadline, .. } => deadline,
            _ => Time::NEVER,
        };
        let patience = if deadline == Time::ZERO { Patience::Fail } else { Patience::Block };
        let (dtus, done) = (&mut self.dtus, |()| Progress::Done);
        let progress = match command {
            Command::Send { endpoint, payload, .. } => {
                dtu::send(dtus, pe, endpoint, payload, patience)
            }
            Command::Call { endpoint, payload, slot, then, .. } => {
                dtu::call(dtus, pe, endpoint, payload, slot, then, patience)
            }
            Command::Reply { ticket, payload } => dtu::reply(dtus, pe, ticket, payload).map(done),
            Command::SendWait { endpoint, payload, then, .. } => {
                dtu::send_wait(dtus, pe, endpoint, payload, then, patience)
            }
            Command::ReplyWait { ticket, payload, then, .. } => {
                dtu::reply_wait(dtus, pe, ticket, payload, then, patience)
            }
            Command::Wait { mailbox, sources, .. } => {
                dtu::wait(dtus, pe, mailbox, sources, patience)
            }
            Command::Fetch { mailbox, endpoint } => {
                dtu::fetch(dtus, pe, mailbox, endpoint).map(done)
            }
            Command::Acknowledge { endpoint } => dtu::acknowledge(dtus, pe, endpoint).map(done),
            Command::Clear { endpoint, offset, len } => {
                let zeros = vec![0; len.min(MAX_TRANSFER_BYTES) as usize];
                return self.write(pe, endpoint, Span::new(offset, len), &zeros).map(Some);
            }
            Command::Now => return Ok(Some(self.now.0)),
            Command::Yield => Ok(Progress::Done),
            Command::Log { .. } => {
                eprint!("[{}] {}", self.name(pe), String::from_utf8_lossy(outbox));
                Ok(Progress::Done)
            }
            Command::Control { payload } if is_kernel(pe) => {
                self.control(pe, payload.mailbox, packed::from_bytes(outbox)?).map(done)
            }
            Command::Control { .. } => Err(Error::NotPrivileged),
            // The rest is about registers, which a thread does not show.
            _ => Err(Error::Malformed),
        };
        if progress? == Progress::Done {
            return Ok(Some(0));
        }
        self.pes[pe.index()].deadline = (deadline != Time::NEVER).then_some(deadline);
        Ok(None)
    }

    fn control(&mut self, kernel: PeId, mailbox: Mailbox, control: Control) -> Result<()> {
        let dtus = &mut self.dtus;
        match control {
            Control::Prepare { pe, pages, name, .. } => {
                dtu::prepare(dtus, pe, pages)?;
                // The kernel calls its first program init.
                let name = if self.init.is_some() { ProgramName::new("test") } else { name };
                let unit = &mut self.pes[pe.index()];
                (unit.name, unit.space, unit.busy_nanos) = (Some(name), AddressSpace::default(), 0);
            }
            Control::Start { pe, .. } => {
                dtu::start(dtus, pe)?;
                let entry = self.entry;
                let program = self.init.take().unwrap_or_else(|| Box::new(move || entry()));
                self.start(pe, self.startup(pe).unwrap_or_default(), program);
            }
            Control::Stop { pe } => {
                dtu::stop(dtus, pe);
                // Its pages may go to another PE next.
                for mailbox in [Mailbox::Main, Mailbox::Spare] {
                    dtus.read(pe, mailbox);
                }
                let Pe { thread, answer, mailbox, deadline, .. } = &mut self.pes[pe.index()];
                (*thread, *answer, *mailbox, *deadline) = (None, None, None, None);
            }
            Control::Reset { pe } => dtu::reset(dtus, pe)?,
            Control::GrowEndpoints { pe, table, count } => {
                dtu::grow(dtus, pe, Table { base: table, count })?
            }
            Control::Configure { pe, endpoint, binding } => {
                dtu::configure(dtus, pe, endpoint, binding)?
            }
            Control::Invalidate { pe, endpoint } => dtu::invalidate(dtus, pe, endpoint)?,
            Control::Map { pe, address, memory, access, .. } => {
                self.pes[pe.index()].space.map(address, memory.span, access)
            }
            Control::Protect { pe, addresses, access } => {
                self.pes[pe.index()].space.protect(addresses, access)
            }
            Control::Unmap { pe, addresses } => self.pes[pe.index()].space.unmap(addresses),
            Control::Zero { pages } => self.dram.zero(pages),
            Control::Activity { pe } => {
                let mut encoded = [0; 32];
                let (activity, busy_nanos) =
                    (dtu::activity(dtus, pe), self.pes[pe.index()].busy_nanos);
                let len = wire::encode(&Usage { activity, busy_nanos }, &mut encoded)?;
                let len = dtus.write(kernel, mailbox, &encoded[..len]).len;
                let (source, arrival) = (Source::CREDIT, Arrival::Reply);
                let header =
                    Header { label: Label(0), ticket: Ticket(0), len, sender: pe, source, arrival };
                let own = dtus.dtu(kernel);
                let (inbox, outbox) = (own.inbox(mailbox), own.outbox(mailbox));
                dtus.deliver(inbox, header, outbox);
            }
            Control::PowerOff { code: 0 } => self.ending = Some(Ok(())),
            Control::PowerOff { code } => self.ending = Some(Err(Failure::Exited(code))),
        }
        Ok(())
    }

    /// The start-up block that a loader has mapped.
    fn startup(&self, pe: PeId) -> Option<Vec<u8>> {
        let (space, block) = (&self.pes[pe.index()].space, VirtAddr(layout::STARTUP.start));
        let len = space.load(&self.dram, block, size_of::<u64>())?.try_into().ok()?;
        space.load(&self.dram, block + size_of::<u64>() as u64, u64::from_le_bytes(len) as usize)
    }
}
