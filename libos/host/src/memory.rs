//! DRAM, and the address spaces that lead to it.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;

use skerry_abi::{PAGE_SIZE, PhysAddr, Rights, Span, VirtAddr};

/// The pieces of `len` bytes at `start` that lie within one page each: the page, the part of it,
/// and the part of the bytes.
fn pieces(start: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    iter::from_fn(move || {
        let address = start + done as u64;
        let within = (address % PAGE_SIZE) as usize;
        let count = (len - done).min(PAGE_SIZE as usize - within);
        done += count;
        (count > 0).then(|| (address - within as u64, within..within + count, done - count..done))
    })
}

/// The pages that have been written. All others hold zeros.
#[derive(Default)]
pub struct Dram(BTreeMap<u64, Vec<u8>>);

impl Dram {
    pub fn read(&self, from: PhysAddr, buffer: &mut [u8]) {
        for (page, within, part) in pieces(from.0, buffer.len()) {
            match self.0.get(&page) {
                Some(page) => buffer[part].copy_from_slice(&page[within]),
                None => buffer[part].fill(0),
            }
        }
    }

    pub fn write(&mut self, to: PhysAddr, bytes: &[u8]) {
        for (page, within, part) in pieces(to.0, bytes.len()) {
            let page = self.0.entry(page).or_insert_with(|| vec![0; PAGE_SIZE as usize]);
            page[within].copy_from_slice(&bytes[part]);
        }
    }

    pub fn zero(&mut self, pages: Span) {
        self.0.extract_if(pages.start..pages.end(), |_, _| true).for_each(drop);
    }
}

#[derive(Default)]
pub struct AddressSpace(BTreeMap<u64, (PhysAddr, Rights)>);

impl AddressSpace {
    pub fn map(&mut self, address: VirtAddr, memory: Span, access: Rights) {
        let addresses = (address.0..).step_by(PAGE_SIZE as usize);
        self.0.extend(addresses.zip(memory.pages().map(|page| (page, access))));
    }

    pub fn protect(&mut self, addresses: Span, access: Rights) {
        self.0.range_mut(addresses.start..addresses.end()).for_each(|(_, page)| page.1 = access);
    }

    pub fn unmap(&mut self, addresses: Span) {
        self.0.extract_if(addresses.start..addresses.end(), |_, _| true).for_each(drop);
    }

    /// Where each part of `len` bytes at `address` is, if all of them allow `access`.
    pub fn translate(
        &self,
        address: VirtAddr,
        len: usize,
        access: Rights,
    ) -> Option<Vec<(PhysAddr, Range<usize>)>> {
        let translate = |(page, within, part): (u64, Range<usize>, _)| {
            let &(page, allowed) = self.0.get(&page)?;
            allowed.contains(access).then(|| (page + within.start as u64, part))
        };
        pieces(address.0, len).map(translate).collect()
    }

    pub fn load(&self, dram: &Dram, address: VirtAddr, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        for (place, part) in self.translate(address, len, Rights::READ)? {
            dram.read(place, &mut bytes[part]);
        }
        Some(bytes)
    }

    pub fn store(&self, dram: &mut Dram, address: VirtAddr, bytes: &[u8]) -> Option<()> {
        for (place, part) in self.translate(address, bytes.len(), Rights::WRITE)? {
            dram.write(place, &bytes[part]);
        }
        Some(())
    }
}
