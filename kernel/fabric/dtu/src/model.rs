//! A [`Machine`] made of host collections.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use skerry_abi::dtu::{Arrival, Header, Mailbox, Payload, Source, Ticket};
use skerry_abi::{Label, PeId, PhysAddr, Result};

use crate::unit::State;
use crate::{Dtu, Endpoint, Machine, Table};

/// DTUs with their endpoints and messages. It runs no programs: its user issues their commands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Model {
    dtus: Vec<Dtu>,
    tables: BTreeMap<PhysAddr, Vec<Endpoint>>,
    places: BTreeMap<PhysAddr, (Header, Vec<u8>)>,
    /// The PEs whose blocked commands have ended, oldest first.
    pub woken: Vec<(PeId, Result<()>)>,
}

impl Model {
    /// Puts `bytes` in an outbox.
    pub fn write(&mut self, pe: PeId, mailbox: Mailbox, bytes: &[u8]) -> Payload {
        let len = bytes.len() as u16;
        let (source, arrival) = (Source::endpoint(0), Arrival::Message);
        let unused =
            Header { label: Label(0), ticket: Ticket(0), len, sender: pe, source, arrival };
        let outbox = self.dtu(pe).outbox(mailbox);
        self.places.insert(outbox, (unused, bytes.to_vec()));
        Payload { mailbox, len }
    }

    /// Empties an inbox.
    pub fn read(&mut self, pe: PeId, mailbox: Mailbox) -> Option<(Header, Vec<u8>)> {
        let inbox = self.dtu(pe).inbox(mailbox);
        self.places.remove(&inbox)
    }
}

impl Dtu {
    /// Whether the PE is prepared, and not yet started.
    pub fn is_loading(&self) -> bool {
        self.state == State::Loading
    }

    /// Forgets whose turn it is among the sources. For a user that waits on one at a time, that
    /// decides nothing and would only tell equal states apart.
    pub fn forget_turns(&mut self) {
        self.last_taken = Self::OFF.last_taken;
    }
}

impl Machine for Model {
    fn dtu(&mut self, pe: PeId) -> &mut Dtu {
        if self.dtus.len() <= pe.index() {
            self.dtus.resize(pe.index() + 1, Dtu::OFF);
        }
        &mut self.dtus[pe.index()]
    }

    fn endpoints(&mut self, table: Table) -> &mut [Endpoint] {
        self.tables
            .get_mut(&table.base)
            .filter(|_| table.count > 0)
            .map_or(&mut [], Vec::as_mut_slice)
    }

    fn replace_table(&mut self, old: Table, new: Table) {
        let mut endpoints = if old.count > 0 {
            self.tables.remove(&old.base).unwrap_or_default()
        } else {
            Vec::new()
        };
        if new.count > 0 {
            endpoints.resize(new.count as usize, Endpoint::Inactive);
            self.tables.insert(new.base, endpoints);
        }
    }

    fn header(&self, place: PhysAddr) -> Header {
        self.places[&place].0
    }

    fn deliver(&mut self, to: PhysAddr, header: Header, from: PhysAddr) {
        let mut bytes = self.places.get(&from).map(|(_, bytes)| bytes.clone()).unwrap_or_default();
        bytes.resize(header.len.into(), 0);
        self.places.insert(to, (header, bytes));
    }

    fn vacate(&mut self, place: PhysAddr) {
        self.places.remove(&place);
    }

    fn wake(&mut self, pe: PeId, result: Result<()>) {
        self.woken.push((pe, result));
    }
}
