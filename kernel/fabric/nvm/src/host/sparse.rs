//! Bytes in memory, of which only the pages that were stored to take up room.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::rc::Rc;

use crate::{PAGE_BYTES, Result};

/// Changes to some underlying bytes. Clones share the pages that neither has changed since.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Sparse {
    /// By offset.
    pub pages: BTreeMap<u64, Rc<[u8; PAGE_BYTES]>>,
}

/// Loads the underlying bytes.
pub trait Base: Fn(u64, &mut [u8]) -> Result<()> {}

impl<F: Fn(u64, &mut [u8]) -> Result<()>> Base for F {}

/// The base of a medium that starts out blank.
pub fn zeros(_: u64, bytes: &mut [u8]) -> Result<()> {
    bytes.fill(0);
    Ok(())
}

impl Sparse {
    pub fn load(&self, offset: u64, bytes: &mut [u8], base: impl Base) -> Result<()> {
        for (page, inside, part) in pieces(offset, bytes.len()) {
            match self.pages.get(&page) {
                Some(stored) => bytes[part].copy_from_slice(&stored[inside]),
                None => base(page + inside.start as u64, &mut bytes[part])?,
            }
        }
        Ok(())
    }

    pub fn store(&mut self, offset: u64, bytes: &[u8], base: impl Base) -> Result<()> {
        for (page, inside, part) in pieces(offset, bytes.len()) {
            let stored = match self.pages.entry(page) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let mut copy = [0; PAGE_BYTES];
                    base(page, &mut copy)?;
                    entry.insert(Rc::new(copy))
                }
            };
            Rc::make_mut(stored)[inside].copy_from_slice(&bytes[part]);
        }
        Ok(())
    }
}

/// Cuts a range at page boundaries: each page's offset, the bytes in it, and those of the range.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let first = at as usize % PAGE_BYTES;
        let count = (len - done).min(PAGE_BYTES - first);
        done += count;
        (count > 0).then(|| (at - first as u64, first..first + count, done - count..done))
    })
}
