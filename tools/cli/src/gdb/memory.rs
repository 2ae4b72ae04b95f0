//! One PE's memory, with breakpoints in it.
//!
//! Code is shared with the program's file and with every other copy of it that runs. So before the
//! stub changes a read-only page, it gives the PE a private one. No other PE ever meets the
//! breakpoint, and all run at full speed.

use std::collections::BTreeMap;

use anyhow::Result;
use skerry_abi::{PAGE_SIZE, PhysAddr, VirtAddr, layout};

use super::machine::Machine;

const INT3: u8 = 0xcc;
/// The parts of a page-table entry.
const PRESENT: u64 = 1;
const WRITABLE: u64 = 1 << 1;
const UNCACHED: u64 = 1 << 4;
const FRAME: u64 = 0x000f_ffff_ffff_f000;

/// The pages that are left for private copies.
pub type Spare = Vec<PhysAddr>;

pub struct Memory {
    tables: PhysAddr,
    copies: Vec<PrivateCopy>,
    /// The byte that each breakpoint covers.
    covered: BTreeMap<u64, u8>,
}

struct PrivateCopy {
    entry: VirtAddr,
    original: PhysAddr,
    page: PhysAddr,
}

/// A page-table entry: where it is, and what it holds.
#[derive(Clone, Copy)]
struct Entry(VirtAddr, u64);

impl Entry {
    fn page(self) -> PhysAddr {
        PhysAddr(self.1 & FRAME)
    }

    fn redirect(self, machine: &mut Machine, page: PhysAddr) -> Result<()> {
        machine.write(self.0, &(self.1 & !FRAME | page.0).to_le_bytes())
    }
}

impl Memory {
    pub fn new(tables: PhysAddr) -> Self {
        Self { tables, copies: Vec::new(), covered: BTreeMap::new() }
    }

    /// Reading a device's registers could change the device, so they count as unmapped.
    fn entry(&self, machine: &mut Machine, address: u64) -> Result<Option<Entry>> {
        if !layout::USER.contains(address) {
            return Ok(None);
        }
        let mut entry = Entry(VirtAddr(0), self.tables.0);
        for shift in [39, 30, 21, 12] {
            let place = machine.at(entry.page() + (address >> shift) % 512 * 8);
            entry = Entry(place, machine.word(place)?);
            if entry.1 & (PRESENT | UNCACHED) != PRESENT {
                return Ok(None);
            }
        }
        Ok(Some(entry))
    }

    /// As much of `len` bytes as is mapped in the page of `address`, without the breakpoints.
    pub fn read(&self, machine: &mut Machine, address: u64, len: u64) -> Result<Vec<u8>> {
        let Some(entry) = self.entry(machine, address)? else { return Ok(Vec::new()) };
        let (offset, len) = (address % PAGE_SIZE, len.min(PAGE_SIZE - address % PAGE_SIZE));
        let mut bytes = machine.read(machine.at(entry.page() + offset), len as usize)?;
        for (at, &byte) in self.covered.range(address..address + len) {
            bytes[(at - address) as usize] = byte;
        }
        Ok(bytes)
    }

    /// Returns whether all of it could be written. Breakpoints stay.
    pub fn write(
        &mut self,
        machine: &mut Machine,
        spare: &mut Spare,
        mut address: u64,
        mut bytes: &[u8],
    ) -> Result<bool> {
        while !bytes.is_empty() {
            let Some(place) = self.own(machine, spare, address)? else { return Ok(false) };
            let len = (PAGE_SIZE - address % PAGE_SIZE).min(bytes.len() as u64);
            let mut piece = bytes[..len as usize].to_vec();
            for (at, byte) in self.covered.range_mut(address..address + len) {
                *byte = std::mem::replace(&mut piece[(at - address) as usize], INT3);
            }
            machine.write(place, &piece)?;
            (address, bytes) = (address + len, &bytes[len as usize..]);
        }
        Ok(true)
    }

    /// Where the stub can change `address` for this PE alone, or as the PE itself could.
    fn own(
        &mut self,
        machine: &mut Machine,
        spare: &mut Spare,
        address: u64,
    ) -> Result<Option<VirtAddr>> {
        let Some(entry) = self.entry(machine, address)? else { return Ok(None) };
        let mut page = entry.page();
        if entry.1 & WRITABLE == 0 && !self.copies.iter().any(|copy| copy.page == page) {
            let Some(fresh) = spare.pop() else { return Ok(None) };
            let bytes = machine.read(machine.at(page), PAGE_SIZE as usize)?;
            machine.write(machine.at(fresh), &bytes)?;
            entry.redirect(machine, fresh)?;
            self.copies.push(PrivateCopy { entry: entry.0, original: page, page: fresh });
            page = fresh;
        }
        Ok(Some(machine.at(page + address % PAGE_SIZE)))
    }

    pub fn has_breakpoint(&self, address: u64) -> bool {
        self.covered.contains_key(&address)
    }

    /// Returns whether the breakpoint is there now.
    pub fn plant(
        &mut self,
        machine: &mut Machine,
        spare: &mut Spare,
        address: u64,
    ) -> Result<bool> {
        if !self.has_breakpoint(address) {
            let Some(place) = self.own(machine, spare, address)? else { return Ok(false) };
            self.covered.insert(address, machine.read(place, 1)?[0]);
            machine.write(place, &[INT3])?;
        }
        Ok(true)
    }

    pub fn uproot(&mut self, machine: &mut Machine, address: u64) -> Result<()> {
        if let Some(byte) = self.covered.remove(&address)
            && let Some(entry) = self.entry(machine, address)?
        {
            let place = machine.at(entry.page() + address % PAGE_SIZE);
            // The program may have mapped something else there since.
            if machine.read(place, 1)? == [INT3] {
                machine.write(place, &[byte])?;
            }
        }
        Ok(())
    }

    /// Takes out the breakpoints, and gives the PE its own pages back.
    pub fn restore(&mut self, machine: &mut Machine) -> Result<()> {
        while let Some(&address) = self.covered.keys().next() {
            self.uproot(machine, address)?;
        }
        for copy in &self.copies {
            let entry = Entry(copy.entry, machine.word(copy.entry)?);
            if entry.page() == copy.page {
                entry.redirect(machine, copy.original)?;
            }
        }
        Ok(())
    }

    /// The PE has ended.
    pub fn release(self, spare: &mut Spare) {
        spare.extend(self.copies.iter().map(|copy| copy.page));
    }
}
