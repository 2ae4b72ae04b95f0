//! The launcher's end of the ring that the fabric writes its records to.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use skerry_abi::trace::{BLOCK_BYTES, BLOCKS_READ, FILE_BYTES, RING, WRITTEN};

pub struct Ring {
    file: File,
    read_bytes: u64,
}

impl Ring {
    /// The file has no name, so no ending of the launcher leaves it behind.
    pub fn create() -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        // A hole that the disk has no room to fill would end QEMU at the store.
        file.write_all_at(&vec![0; FILE_BYTES as usize], 0)?;
        Ok(Self { file, read_bytes: 0 })
    }

    pub fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// The whole records that have come since the last call.
    pub fn take(&mut self) -> Result<Vec<u8>> {
        let unread = self.written_bytes()?.checked_sub(self.read_bytes);
        let len = unread.filter(|&len| len <= RING.len).context("the buffer is damaged")?;
        let offset = self.read_bytes % RING.len;
        let mut bytes = vec![0; len as usize];
        let (first, wrapped) = bytes.split_at_mut(len.min(RING.len - offset) as usize);
        self.file.read_exact_at(first, RING.start + offset)?;
        self.file.read_exact_at(wrapped, RING.start)?;
        self.read_bytes += len;
        self.file.write_all_at(&[(self.read_bytes / BLOCK_BYTES) as u8], BLOCKS_READ)?;
        Ok(bytes)
    }

    /// A read may see half of a change, but two in a row do not see the same half.
    fn written_bytes(&self) -> io::Result<u64> {
        let (mut earlier, mut word) = (None, [0; 8]);
        loop {
            self.file.read_exact_at(&mut word, WRITTEN)?;
            if earlier.replace(word) == Some(word) {
                return Ok(u64::from_le_bytes(word));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_wrap_around_come_in_order_and_their_room_is_given_back() {
        let mut ring = Ring { read_bytes: 3 * RING.len - 2, ..Ring::create().unwrap() };
        ring.file.write_all_at(b"ab", RING.end() - 2).unwrap();
        ring.file.write_all_at(b"cde", RING.start).unwrap();
        ring.file.write_all_at(&(3 * RING.len + 3).to_le_bytes(), WRITTEN).unwrap();
        assert_eq!(ring.take().unwrap(), b"abcde");
        assert_eq!(ring.take().unwrap(), b"");

        let mut blocks = [0];
        ring.file.read_exact_at(&mut blocks, BLOCKS_READ).unwrap();
        assert_eq!(u64::from(blocks[0]), 3 * RING.len / BLOCK_BYTES % 256);
    }
}
