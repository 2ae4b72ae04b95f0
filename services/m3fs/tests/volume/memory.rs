//! Storage in the host's memory, which is as unkind as its contract allows.

use std::collections::{BTreeMap, BTreeSet};

use skerry_m3fs::{
    Address, BLOCK_BYTES, Block, CHUNK_BLOCKS, Error, InodeId, New, Result, Run, Storage,
    SystemTime, Volume,
};

pub const ROOT: InodeId = InodeId::ROOT;
pub const BLOCK: usize = BLOCK_BYTES as usize;
pub const LINE: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memory {
    pub blocks: u32,
    pub persistent: bool,
    /// Absent blocks are zeros.
    pub contents: BTreeMap<Block, Vec<u8>>,
    /// Lines that cannot be read until they are written whole.
    pub damaged: BTreeSet<u64>,
    /// How many blocks are prepared in each chunk that has memory behind it.
    pub backed: BTreeMap<usize, u32>,
    /// How many chunks can have.
    pub max_backed: usize,
    pub reserved_blocks: u32,
}

impl Memory {
    pub fn new(blocks: u32, persistent: bool) -> Self {
        let (contents, damaged, backed) = Default::default();
        Self {
            blocks,
            persistent,
            contents,
            damaged,
            backed,
            max_backed: usize::MAX,
            reserved_blocks: 0,
        }
    }

    pub fn mount(self) -> Volume<Self> {
        let volume = Volume::mount(self, || SystemTime::from_unix_nanos(1)).unwrap();
        assert_eq!(volume.frozen(), None);
        volume
    }

    /// The parts of `len` bytes from `address`: a block, and ranges in it and in the bytes.
    fn parts(&self, address: Address, len: usize) -> Vec<(Block, usize, std::ops::Range<usize>)> {
        let (first, last) = (address.block(), (address + len.saturating_sub(1) as u64).block());
        assert!(first.is_borrowed() || (last.0 < self.blocks && first.chunk() == last.chunk()));
        let mut parts = Vec::new();
        let mut done = 0;
        while done < len {
            let at = address + done as u64;
            let within = (at.0 % BLOCK_BYTES) as usize;
            let end = len.min(done + BLOCK - within);
            parts.push((at.block(), within, done..end));
            done = end;
        }
        parts
    }
}

impl Storage for Memory {
    fn blocks(&self) -> u32 {
        self.blocks
    }

    fn is_persistent(&self) -> bool {
        self.persistent
    }

    fn read(&mut self, address: Address, buffer: &mut [u8]) -> Result<()> {
        let lines = address.0 / LINE..(address.0 + buffer.len() as u64).div_ceil(LINE);
        if self.damaged.range(lines).next().is_some() {
            return Err(Error::DAMAGED);
        }
        for (block, within, range) in self.parts(address, buffer.len()) {
            match self.contents.get(&block) {
                Some(bytes) => {
                    buffer[range.clone()].copy_from_slice(&bytes[within..][..range.len()])
                }
                None => buffer[range].fill(0),
            }
        }
        Ok(())
    }

    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        assert!(!address.block().is_borrowed());
        let whole = address.0.div_ceil(LINE)..(address.0 + bytes.len() as u64) / LINE;
        self.damaged.retain(|line| !whole.contains(line));
        for (block, within, range) in self.parts(address, bytes.len()) {
            let contents = self.contents.entry(block).or_insert_with(|| vec![0; BLOCK]);
            contents[within..][..range.len()].copy_from_slice(&bytes[range]);
        }
        Ok(())
    }

    fn prepare(&mut self, run: Run) -> Result<()> {
        assert!(run.len > 0 && run.start.0 % CHUNK_BLOCKS + run.len <= CHUNK_BLOCKS);
        if !self.persistent {
            if !self.is_backed(run.start.chunk()) && self.backed.len() >= self.max_backed {
                return Err(Error::StorageFull);
            }
            *self.backed.entry(run.start.chunk()).or_default() += run.len;
        }
        (0..run.len).for_each(|block| drop(self.contents.remove(&(run.start + block))));
        Ok(())
    }

    fn reserved_blocks(&self) -> u32 {
        self.reserved_blocks
    }

    fn release(&mut self, run: Run) {
        if !self.persistent {
            *self.backed.get_mut(&run.start.chunk()).unwrap() -= run.len;
            self.backed.retain(|_, blocks| *blocks > 0);
        }
    }

    fn is_backed(&self, chunk: usize) -> bool {
        self.persistent || self.backed.contains_key(&chunk)
    }
}

pub fn write_file(volume: &mut Volume<impl Storage>, path: &str, bytes: &[u8]) -> Result<InodeId> {
    let id = volume.create(ROOT, path, New::File, 0o644)?;
    volume.write_all_at(id, 0, bytes).map(|()| id)
}

pub fn read_file(volume: &mut Volume<impl Storage>, path: &str) -> Result<Vec<u8>> {
    let (id, _) = volume.lookup(ROOT, path)?;
    let mut bytes = vec![0xee; volume.metadata(id)?.len.min(1 << 26) as usize];
    assert_eq!(volume.read_at(id, 0, &mut bytes)?, bytes.len());
    Ok(bytes)
}

#[track_caller]
pub fn assert_clean(volume: &mut Volume<impl Storage>) {
    assert_eq!(volume.check().problems, []);
}

/// Bytes that are never zero, and differ with `seed` and from block to block.
pub fn pattern(seed: u8, len: usize) -> Vec<u8> {
    (0..len).map(|index| ((index + usize::from(seed) * 7) % 251) as u8 + 1).collect()
}
