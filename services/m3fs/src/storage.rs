//! What m3fs needs from the memory that it lives in.

use core::ops::Add;

use crate::Result;

/// The unit in which space is given to files.
pub const BLOCK_BYTES: u64 = 4096;
/// Storage is divided into chunks of this many blocks, and no extent spans two.
pub const CHUNK_BLOCKS: u32 = 512;

/// A block of storage, by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub u32);

impl Block {
    /// From here on, numbers stand for read-only memory that a volume in DRAM has on loan. Files
    /// use it in place until they are written to.
    pub const FIRST_BORROWED: Self = Self(1 << 31);

    pub const fn is_borrowed(self) -> bool {
        self.0 >= Self::FIRST_BORROWED.0
    }

    /// The number of the chunk that holds it.
    pub const fn chunk(self) -> usize {
        (self.0 / CHUNK_BLOCKS) as usize
    }

    pub const fn address(self) -> Address {
        Address(self.0 as u64 * BLOCK_BYTES)
    }
}

impl Add<u32> for Block {
    type Output = Self;

    fn add(self, blocks: u32) -> Self {
        Self(self.0 + blocks)
    }
}

/// A byte of storage, by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub const fn block(self) -> Block {
        Block((self.0 / BLOCK_BYTES) as u32)
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

/// Consecutive blocks, all in one chunk or all borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub start: Block,
    pub len: u32,
}

impl Run {
    pub const fn end(self) -> Block {
        Block(self.start.0 + self.len)
    }

    pub const fn bytes(self) -> u64 {
        self.len as u64 * BLOCK_BYTES
    }

    /// The first `len` blocks, and the rest.
    pub(crate) fn split(self, len: u32) -> (Self, Self) {
        (Self { len, ..self }, Self { start: self.start + len, len: self.len - len })
    }
}

/// DRAM or NVM, as a row of blocks. No read or write spans two chunks, unless they are borrowed.
pub trait Storage {
    /// How many blocks there can be.
    fn blocks(&self) -> u32;

    /// Whether anybody may mount it again. If so, a write within one block must be atomic, and
    /// writes must persist in order. If not, metadata never leaves the volume's cache.
    fn is_persistent(&self) -> bool;

    fn read(&mut self, address: Address, buffer: &mut [u8]) -> Result<()>;

    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()>;

    /// Makes `run` exist and read as zeros.
    fn prepare(&mut self, run: Run) -> Result<()>;

    /// So many blocks from the first on cost nothing to prepare, until they have been used once.
    fn reserved_blocks(&self) -> u32 {
        0
    }

    /// Says that prepared blocks are no longer needed.
    fn release(&mut self, _run: Run) {}

    /// Whether blocks of this chunk can be prepared without finding more memory.
    fn is_backed(&self, _chunk: usize) -> bool {
        true
    }
}
