//! Several writes that take effect together.
//!
//! The journal is a length, and then entries of an address, a length and bytes. Its first page is
//! written last, which commits it. A mount that finds a length there applies the entries again.

use alloc::vec::Vec;

use super::Store;
use crate::format::{FIRST_CHUNK, JOURNAL};
use crate::medium::{Address, Extent, LINE_BYTES, Medium, PAGE_BYTES};
use crate::{Error, Result, full};

const LEN_BYTES: usize = size_of::<u32>();

impl<M: Medium> Store<M> {
    /// Makes all of `writes`, in order, or freezes. They must fit the journal.
    pub fn commit(&mut self, writes: &[(Address, &[u8])]) {
        match *writes {
            [] => return,
            [(address, bytes)] if Extent::of(address, bytes).is_within_a_page() => {
                return self.insist(address, bytes);
            }
            _ => {}
        }
        let mut journal = Vec::from([0; LEN_BYTES]);
        for (address, bytes) in writes {
            journal.extend(address.0.to_le_bytes());
            journal.extend((bytes.len() as u32).to_le_bytes());
            journal.extend_from_slice(bytes);
        }
        let len = (journal.len() - LEN_BYTES) as u32;
        journal[..LEN_BYTES].copy_from_slice(&len.to_le_bytes());
        // Whole lines are cheaper, and can be written even where the NVM is damaged.
        journal.resize(journal.len().next_multiple_of(LINE_BYTES as usize), 0);
        assert!(journal.len() as u64 <= JOURNAL.len, "the limits of a batch fit the journal");

        let (first, rest) = journal.split_at(journal.len().min(PAGE_BYTES as usize));
        if !rest.is_empty() {
            self.insist(JOURNAL.start + PAGE_BYTES, rest);
        }
        self.insist(JOURNAL.start, first);
        self.finish(writes);
    }

    fn finish(&mut self, writes: &[(Address, &[u8])]) {
        writes.iter().for_each(|&(address, bytes)| self.insist(address, bytes));
        self.insist(JOURNAL.start, &[0; LINE_BYTES as usize]);
    }

    /// Finishes the commit that a crash cut short, if there was one.
    pub(super) fn replay(&mut self) -> Result<()> {
        let mut len = [0; LEN_BYTES];
        self.medium.read(JOURNAL.start, &mut len)?;
        let len = u32::from_le_bytes(len) as usize;
        if len == 0 {
            return Ok(());
        }
        let invalid = || Error::other("its journal is not valid");
        if (LEN_BYTES + len) as u64 > JOURNAL.len {
            return Err(invalid());
        }
        let mut journal = Vec::new();
        journal.try_reserve_exact(len).map_err(full)?;
        journal.resize(len, 0);
        self.medium.read(JOURNAL.start + LEN_BYTES as u64, &mut journal)?;
        self.finish(&entries(&journal, self.size()).ok_or_else(invalid)?);
        Ok(())
    }
}

fn entries(mut journal: &[u8], size: u64) -> Option<Vec<(Address, &[u8])>> {
    let mut writes = Vec::new();
    while !journal.is_empty() {
        let (address, rest) = journal.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (address, len) = (Address(u64::from_le_bytes(*address)), u32::from_le_bytes(*len));
        if address < FIRST_CHUNK || address.0.checked_add(len.into())? > size {
            return None;
        }
        let (bytes, rest) = rest.split_at_checked(len as usize)?;
        writes.push((address, bytes));
        journal = rest;
    }
    Some(writes)
}
