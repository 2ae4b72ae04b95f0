//! A medium that remembers what was done to it.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};

use crate::keyspace::Extent;
use crate::store::{BLOCK_BYTES, Fault, Medium, PAGE_BYTES};

/// Bytes within one page, and their offset: what a crash cannot split.
pub type Piece = (usize, Vec<u8>);

#[derive(Default)]
pub struct Memory {
    bytes: RefCell<Vec<u8>>,
    pub written: RefCell<Vec<Piece>>,
    pub revoked: RefCell<Vec<Extent>>,
    /// The offset of a byte that cannot be read, until its whole block is written.
    pub damage: Cell<Option<u64>>,
}

impl Memory {
    pub fn new(image: Vec<u8>) -> Rc<Self> {
        Rc::new(Self { bytes: image.into(), ..Self::default() })
    }

    pub fn image(&self) -> Vec<u8> {
        self.bytes.borrow().clone()
    }

    /// How many bytes were written since the last call.
    pub fn take_written_bytes(&self) -> usize {
        self.written.take().iter().map(|(_, bytes)| bytes.len()).sum()
    }
}

impl Medium for Memory {
    fn size(&self) -> u64 {
        self.bytes.borrow().len() as u64
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        if self.damage.get().is_some_and(|at| (offset..offset + buffer.len() as u64).contains(&at))
        {
            return Err(skerry::Error::DAMAGED.into());
        }
        let bytes = self.bytes.borrow();
        let part = bytes.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(part.ok_or(skerry::Error::InvalidInput)?);
        Ok(())
    }

    fn write(&self, mut offset: u64, mut bytes: &[u8]) -> Result<(), Fault> {
        let written = offset..offset + bytes.len() as u64;
        if let Some(block) = self.damage.get().map(|at| at - at % BLOCK_BYTES) {
            if written.contains(&block) && written.contains(&(block + BLOCK_BYTES - 1)) {
                self.damage.set(None);
            } else if written.start < block + BLOCK_BYTES && block < written.end {
                return Err(skerry::Error::DAMAGED.into());
            }
        }
        self.bytes.borrow_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        while !bytes.is_empty() {
            let (part, rest) =
                bytes.split_at(bytes.len().min((PAGE_BYTES - offset % PAGE_BYTES) as usize));
            self.written.borrow_mut().push((offset as usize, part.to_vec()));
            (offset, bytes) = (offset + part.len() as u64, rest);
        }
        Ok(())
    }

    fn revoke(&self, extents: &[Extent]) -> Result<(), Fault> {
        self.revoked.borrow_mut().extend(extents);
        Ok(())
    }
}
