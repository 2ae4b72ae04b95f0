//! Reads and atomic changes of metadata.
//!
//! A transaction is written to the journal, which commits it, and then to its places. It stays in
//! the journal until the next one replaces it, and every mount carries it out again.
//!
//! Every write goes to both blocks of a pair, so that damage to one costs nothing.

use alloc::vec;
use alloc::vec::Vec;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, IntoBytes};

use crate::format::{JOURNAL, LINE_BYTES, MAX_PATCHES, Patch};
use crate::{Address, BLOCK_BYTES, Error, Result, Storage};

pub struct Journal<S> {
    pub storage: S,
    pub persistent: bool,
    /// Why nothing may be written. Reads then see `pending` as if it had been.
    pub frozen: Option<Error>,
    pending: Vec<Patch>,
}

impl<S: Storage> Journal<S> {
    pub fn new(storage: S) -> Self {
        Self { persistent: storage.is_persistent(), storage, frozen: None, pending: Vec::new() }
    }

    /// Makes the stored transaction the pending one.
    pub fn load(&mut self) -> Result<()> {
        // The copies may hold different transactions, so they must not be mixed line by line.
        let mut block = vec![0; BLOCK_BYTES as usize];
        let first = self.storage.read(JOURNAL.address(), &mut block);
        first.or_else(|_| self.storage.read(JOURNAL.address() + BLOCK_BYTES, &mut block))?;

        let (count, rest) = U64::read_from_prefix(&block).map_err(|_| Error::Corrupt)?;
        let (patches, _) = <[Patch]>::ref_from_prefix_with_elems(rest, count.get() as usize)
            .map_err(|_| Error::Corrupt)?;
        let end = u64::from(self.storage.blocks().saturating_sub(1)) * BLOCK_BYTES;
        let is_line = |address: u64| address < end && address.is_multiple_of(LINE_BYTES as u64);
        if !patches.iter().all(|patch| is_line(patch.address.get())) {
            return Err(Error::Corrupt);
        }
        self.pending = patches.to_vec();
        Ok(())
    }

    /// Reads whole lines of one block.
    pub fn read(&mut self, address: Address, lines: &mut [u8]) -> Result<()> {
        if !self.persistent {
            return Err(Error::Corrupt);
        }
        if self.storage.read(address, lines).is_err() {
            for (index, line) in lines.chunks_mut(LINE_BYTES).enumerate() {
                let address = address + (index * LINE_BYTES) as u64;
                let first = self.storage.read(address, line);
                first.or_else(|_| self.storage.read(address + BLOCK_BYTES, line))?;
            }
        }
        for patch in &self.pending {
            let offset = patch.address.get().wrapping_sub(address.0) as usize;
            if let Some(line) = lines.get_mut(offset..).and_then(|rest| rest.first_chunk_mut()) {
                *line = patch.line;
            }
        }
        Ok(())
    }

    /// Adds whole lines to the pending transaction.
    pub fn stage(&mut self, address: Address, lines: &[u8]) {
        for (index, &line) in lines.as_chunks().0.iter().enumerate() {
            let address = U64::new(address.0 + (index * LINE_BYTES) as u64);
            match self.pending.iter_mut().find(|patch| patch.address == address) {
                Some(patch) => patch.line = line,
                None => self.pending.push(Patch { address, line }),
            }
        }
    }

    /// Commits if another step of a long job might not fit the transaction.
    pub fn commit_if_large(&mut self) -> Result<()> {
        if self.pending.len() > MAX_PATCHES / 2 { self.commit() } else { Ok(()) }
    }

    /// Makes the pending transaction durable. If that fails, nothing more is written.
    #[inline]
    pub fn commit(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.writable()?;
        self.write_pending().inspect_err(|error| self.frozen = Some(error.clone()))
    }

    #[inline]
    pub fn writable(&self) -> Result<()> {
        if self.frozen.is_some() { Err(Error::ReadOnly) } else { Ok(()) }
    }

    fn write_pending(&mut self) -> Result<()> {
        if self.pending.len() > MAX_PATCHES {
            return Err(Error::Corrupt);
        }
        let mut bytes = Vec::with_capacity(BLOCK_BYTES as usize);
        bytes.extend_from_slice(U64::new(self.pending.len() as u64).as_bytes());
        bytes.extend_from_slice(self.pending.as_bytes());
        bytes.resize(bytes.len().next_multiple_of(LINE_BYTES), 0);
        write_pair(&mut self.storage, JOURNAL.address(), &bytes)?;

        let adjacent = |first: &Patch, second: &Patch| {
            let next = first.address.get() + LINE_BYTES as u64;
            second.address == next && !next.is_multiple_of(BLOCK_BYTES)
        };
        for patches in self.pending.chunk_by(adjacent) {
            bytes.clear();
            patches.iter().for_each(|patch| bytes.extend_from_slice(&patch.line));
            write_pair(&mut self.storage, Address(patches[0].address.get()), &bytes)?;
        }
        self.pending.clear();
        Ok(())
    }
}

/// Writes to both blocks of a pair at once. Only for lines that nothing stored refers to yet, or
/// that the journal holds.
pub fn write_pair(storage: &mut impl Storage, address: Address, lines: &[u8]) -> Result<()> {
    let twin = address + BLOCK_BYTES;
    storage.write(address, lines).or_else(|error| mend(storage, address, twin, lines, error))?;
    storage.write(twin, lines).or_else(|error| mend(storage, twin, address, lines, error))
}

/// Repeats a write that met damage, with the rest of the block from its twin. NVM can always
/// overwrite a whole block.
#[cold]
fn mend(
    storage: &mut impl Storage,
    address: Address,
    twin: Address,
    lines: &[u8],
    error: Error,
) -> Result<()> {
    if error != Error::DAMAGED {
        return Err(error);
    }
    let mut block = vec![0; BLOCK_BYTES as usize];
    storage.read(twin.block().address(), &mut block)?;
    block[(address.0 % BLOCK_BYTES) as usize..][..lines.len()].copy_from_slice(lines);
    storage.write(address.block().address(), &block)
}
