//! One PE's page tables, as runs of pages.

use skerry_abi::{Error, Region, Result, Rights, Span, VirtAddr};

/// The elements that two spans share, if any.
pub fn overlap(a: Span, b: Span) -> Option<Span> {
    let (start, end) = (a.start.max(b.start), a.end().min(b.end()));
    (start < end).then(|| Span::new(start, end - start))
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Mapped {
    pub addresses: Span,
    /// The physical address behind the first of them.
    frame: u64,
    pub access: Rights,
}

impl Mapped {
    /// The physical address behind `address`.
    pub fn translate(&self, address: u64) -> u64 {
        self.frame + (address - self.addresses.start)
    }

    fn within(&self, bounds: Span) -> Option<Self> {
        let addresses = overlap(self.addresses, bounds)?;
        Some(Self { addresses, frame: self.translate(addresses.start), ..*self })
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub struct PageTable(Vec<Mapped>);

impl PageTable {
    pub fn runs(&self) -> &[Mapped] {
        &self.0
    }

    /// The mapped parts of `addresses`.
    pub fn within(&self, addresses: Span) -> impl Iterator<Item = Mapped> {
        self.0.iter().filter_map(move |run| run.within(addresses))
    }

    pub fn covers(&self, addresses: Span) -> bool {
        self.within(addresses).map(|run| run.addresses.len).sum::<u64>() == addresses.len
    }

    pub fn map(&mut self, address: VirtAddr, memory: Region, access: Rights) -> Result<()> {
        let addresses = Span::new(address.0, memory.span.len);
        if !addresses.is_pages() || !memory.span.is_pages() {
            return Err(Error::Unaligned);
        }
        if self.within(addresses).next().is_some() {
            return Err(Error::AddressInUse);
        }
        self.0.push(Mapped { addresses, frame: memory.span.start, access });
        Ok(())
    }

    pub fn protect(&mut self, addresses: Span, access: Rights) -> Result<()> {
        let changed: Vec<_> = self.within(addresses).map(|run| Mapped { access, ..run }).collect();
        self.unmap(addresses)?;
        self.0.extend(changed);
        Ok(())
    }

    pub fn unmap(&mut self, addresses: Span) -> Result<()> {
        if !self.covers(addresses) {
            return Err(Error::BadAddress);
        }
        let below = Span::new(0, addresses.start);
        let above = Span::new(addresses.end(), u64::MAX - addresses.end());
        self.0 = self.within(below).chain(self.within(above)).collect();
        Ok(())
    }
}
