//! The machine around the real DTUs: endpoint tables, message slots and page tables.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use skerry_abi::control::{Binding, Control, ENDPOINT_BYTES, PePages, Slots};
use skerry_abi::dtu::{Arrival, Header, Mailbox, Payload, Source, Sources, Ticket};
use skerry_abi::packed::{self, Packed};
use skerry_abi::{Error, Label, PeId, PhysAddr, Region, Result, Rights, Selector, Span, VpeId};
use skerry_dtu::{self as dtu, Dtu, Endpoint, Machine, Patience, Table, Target};

use super::pages::PageTable;
use super::program::Program;
use crate::shared::Shared;

#[derive(Clone, Debug, Hash)]
pub struct Pe {
    pub dtu: Dtu,
    /// The table up to its last active endpoint. The rest is left out, to keep copies small.
    endpoints: Vec<Endpoint>,
    table_len: u32,
    pub pages: PageTable,
    /// The DRAM that the fabric uses for this PE.
    lent: Vec<(Purpose, Span)>,
    pub program: Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Purpose {
    Lasting,
    Endpoints,
    Slots(Selector),
}

impl Pe {
    fn off(dtu: Dtu) -> Self {
        Self {
            dtu,
            endpoints: Vec::new(),
            table_len: 0,
            pages: PageTable::default(),
            lent: Vec::new(),
            program: Program::default(),
        }
    }

    pub fn lent_pages(&self) -> impl Iterator<Item = Span> {
        self.lent.iter().map(|&(_, pages)| pages)
    }
}

/// The pages that `control` hands to the fabric.
pub fn pages_lent_by(control: &Control) -> Option<Span> {
    loan(control).map(|(_, pages)| pages)
}

fn loan(control: &Control) -> Option<(Purpose, Span)> {
    Some(match *control {
        Control::Prepare { pages, .. } => (Purpose::Lasting, Span::new(pages.0.0, PePages::BYTES)),
        Control::Map { tables, .. } if tables.len > 0 => (Purpose::Lasting, tables),
        Control::GrowEndpoints { table, count, .. } => {
            (Purpose::Endpoints, Span::new(table.0, u64::from(count) * ENDPOINT_BYTES))
        }
        Control::Configure { endpoint, binding: Binding::Receive { slots, .. }, .. } => {
            let bytes = Slots::bytes(slots.count, slots.max_message_bytes);
            (Purpose::Slots(endpoint), Span::new(slots.base.0, bytes))
        }
        _ => return None,
    })
}

/// The PE that `control` acts on.
pub fn subject_of(control: &Control) -> Option<PeId> {
    match *control {
        Control::Prepare { pe, .. }
        | Control::Start { pe, .. }
        | Control::Stop { pe }
        | Control::Reset { pe }
        | Control::GrowEndpoints { pe, .. }
        | Control::Configure { pe, .. }
        | Control::Invalidate { pe, .. }
        | Control::Map { pe, .. }
        | Control::Protect { pe, .. }
        | Control::Unmap { pe, .. }
        | Control::Activity { pe } => Some(pe),
        _ => None,
    }
}

#[derive(Clone, Debug)]
pub struct Hardware {
    pes: Vec<Shared<Pe>>,
    /// The messages in mailboxes, slots and reply rooms, by address.
    places: Vec<(PhysAddr, Header, Rc<[u8]>)>,
    /// The PE that was looked up last. A DTU finds a table through its PE, so this is the owner.
    focus: PeId,
    /// The PEs whose blocked commands have ended. Each step empties it.
    pub woken: Vec<PeId>,
    /// The code that the machine was powered off with.
    pub powered_off: Option<u8>,
}

impl Hash for Hardware {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.pes, &self.places, self.powered_off).hash(state);
    }
}

impl Hardware {
    pub fn new(pes: usize) -> Self {
        Self {
            pes: vec![Shared::new(Pe::off(Dtu::OFF)); pes],
            places: Vec::new(),
            focus: PeId(0),
            woken: Vec::new(),
            powered_off: None,
        }
    }

    pub fn pe(&self, pe: PeId) -> &Pe {
        &self.pes[pe.index()]
    }

    pub fn pe_mut(&mut self, pe: PeId) -> &mut Pe {
        self.pes[pe.index()].edit()
    }

    /// Does what a kernel asks, or refuses as the fabric would.
    pub fn control(&mut self, control: &Control) -> Result<()> {
        let Some(pe) = subject_of(control) else {
            if let Control::PowerOff { code } = *control {
                self.powered_off = Some(code);
            }
            return Ok(());
        };
        if self.pe(pe).dtu.is_off() && !matches!(control, Control::Prepare { .. }) {
            return Err(Error::Inactive);
        }
        match *control {
            Control::Prepare { pages, .. } => dtu::prepare(self, pe, pages)?,
            Control::Start { .. } => dtu::start(self, pe)?,
            Control::Stop { .. } => {
                dtu::stop(self, pe);
                self.clear_outbox(pe);
                self.pe_mut(pe).program.stop();
            }
            Control::Reset { .. } => {
                dtu::reset(self, pe)?;
                let pe = self.pe_mut(pe);
                *pe = Pe::off(pe.dtu.clone());
            }
            Control::GrowEndpoints { table, count, .. } => {
                dtu::grow(self, pe, Table { base: table, count })?;
                self.pe_mut(pe).lent.retain(|&(purpose, _)| purpose != Purpose::Endpoints);
            }
            Control::Configure { endpoint, binding, .. } => {
                self.rebind(pe, endpoint, Some(binding))?;
                if let (Selector::SYSCALL, Binding::Send(channel)) = (endpoint, binding) {
                    self.pe_mut(pe).program.vpe = Some(VpeId(channel.label.0));
                }
            }
            Control::Invalidate { endpoint, .. } => self.rebind(pe, endpoint, None)?,
            Control::Map { address, memory, access, .. } => {
                self.pe_mut(pe).pages.map(address, memory, access)?
            }
            Control::Protect { addresses, access, .. } => {
                self.pe_mut(pe).pages.protect(addresses, access)?
            }
            Control::Unmap { addresses, .. } => self.pe_mut(pe).pages.unmap(addresses)?,
            _ => {}
        }
        self.pe_mut(pe).lent.extend(loan(control));
        Ok(())
    }

    pub fn rebind(&mut self, pe: PeId, endpoint: Selector, binding: Option<Binding>) -> Result<()> {
        let unit = self.pe_mut(pe);
        unit.lent.retain(|&(purpose, _)| purpose != Purpose::Slots(endpoint));
        if (unit.endpoints.len()..unit.table_len as usize).contains(&endpoint.index()) {
            unit.endpoints.resize(endpoint.index() + 1, Endpoint::Inactive);
        }
        match binding {
            Some(binding) => dtu::configure(self, pe, endpoint, binding)?,
            None => dtu::invalidate(self, pe, endpoint)?,
        }
        let endpoints = &mut self.pe_mut(pe).endpoints;
        while endpoints.pop_if(|last| *last == Endpoint::Inactive).is_some() {}
        Ok(())
    }

    /// Tries an access with `rights` to `part` of an endpoint, and returns what it would touch.
    pub fn try_access(
        &mut self,
        pe: PeId,
        endpoint: Selector,
        part: Span,
        rights: Rights,
    ) -> Result<Span> {
        let (Target::Memory(Region { span, .. }) | Target::Ports(span)) =
            dtu::target(self, pe, endpoint, part, rights)?;
        Ok(span)
    }

    /// Whether the DTU accepts commands of any kind on an endpoint.
    pub fn responds(&mut self, pe: PeId, endpoint: Selector) -> bool {
        self.try_access(pe, endpoint, Span::default(), Rights::empty()) != Err(Error::Inactive)
    }

    pub fn write(&mut self, pe: PeId, bytes: &[u8]) -> Payload {
        let (mailbox, len) = (Mailbox::Main, bytes.len() as u16);
        let (source, arrival) = (Source::endpoint(0), Arrival::Message);
        let blank = Header { label: Label(0), ticket: Ticket(0), len, sender: pe, source, arrival };
        self.store(self.pe(pe).dtu.outbox(mailbox), blank, bytes.into());
        Payload { mailbox, len }
    }

    /// Puts a value in the outbox of `pe`.
    pub fn pack(&mut self, pe: PeId, value: &impl Packed) -> Payload {
        let mut room = [0; _];
        let len = packed::pack(value, &mut room);
        self.write(pe, &room[..len])
    }

    /// Forgets a message that has been sent, so that it does not tell two states apart.
    pub fn clear_outbox(&mut self, pe: PeId) {
        self.vacate(self.pe(pe).dtu.outbox(Mailbox::Main));
    }

    pub fn read_inbox(&mut self, pe: PeId) -> Option<(Header, Rc<[u8]>)> {
        let position = self.find(self.pe(pe).dtu.inbox(Mailbox::Main)).ok()?;
        let (_, header, bytes) = self.places.remove(position);
        Some((header, bytes))
    }

    pub fn is_ready(&self, pe: PeId, source: Source) -> bool {
        self.pe(pe).dtu.ready().contains(source)
    }

    /// Takes what has arrived from `source`, and acknowledges it.
    pub fn take(&mut self, pe: PeId, source: Source) -> Option<(Header, Rc<[u8]>)> {
        if !self.is_ready(pe, source) {
            return None;
        }
        let _done = dtu::wait(self, pe, Mailbox::Main, Sources::of(source), Patience::Fail).ok()?;
        self.dtu(pe).forget_turns();
        self.read_inbox(pe)
    }

    fn find(&self, place: PhysAddr) -> std::result::Result<usize, usize> {
        self.places.binary_search_by_key(&place, |&(address, ..)| address)
    }

    fn store(&mut self, place: PhysAddr, header: Header, bytes: Rc<[u8]>) {
        match self.find(place) {
            Ok(position) => self.places[position] = (place, header, bytes),
            Err(position) => self.places.insert(position, (place, header, bytes)),
        }
    }
}

impl Machine for Hardware {
    #[inline]
    fn dtu(&mut self, pe: PeId) -> &mut Dtu {
        self.focus = pe;
        &mut self.pe_mut(pe).dtu
    }

    #[inline]
    fn endpoints(&mut self, table: Table) -> &mut [Endpoint] {
        let owner = self.pe_mut(self.focus);
        debug_assert_eq!(owner.table_len, table.count);
        &mut owner.endpoints
    }

    fn replace_table(&mut self, _old: Table, new: Table) {
        let owner = self.pe_mut(self.focus);
        owner.table_len = new.count;
        owner.endpoints.truncate(new.count as usize);
    }

    fn header(&self, place: PhysAddr) -> Header {
        self.places[self.find(place).expect("a DTU reads only what it has written")].1
    }

    fn deliver(&mut self, to: PhysAddr, header: Header, from: PhysAddr) {
        let source = self.find(from).ok().filter(|_| header.len > 0);
        let bytes = source.map(|position| Rc::clone(&self.places[position].2));
        self.store(to, header, bytes.unwrap_or_default());
    }

    fn vacate(&mut self, place: PhysAddr) {
        if let Ok(position) = self.find(place) {
            self.places.remove(position);
        }
    }

    fn wake(&mut self, pe: PeId, _result: Result<()>) {
        self.woken.push(pe);
    }
}
