//! The entries of one directory.
//!
//! Each extent has room for twice as many as the last. It holds a 32-bit hash of each name, or 0
//! for a free place, and then the records: a slot, the name's length in a byte, and the name. So a
//! search reads four bytes for most entries.
//!
//! Every change counts in the header, and is one batch that expects the header which its search
//! began with. A search that changes nothing reads the header again at its end.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::MAX_NAME_BYTES;
use super::layout::{Header, slot};
use crate::cep::{Batch, Fault, Handle, SLOT_BYTES};
use crate::{Error, Result};

const FIRST_EXTENT_ENTRIES: u64 = 8;
/// Room for two million entries.
const MAX_EXTENTS: u32 = 18;
const HASH_BYTES: u64 = size_of::<U32>() as u64;
const RECORD_BYTES: u64 = SLOT_BYTES + 1 + MAX_NAME_BYTES as u64;
const FREE: U32 = U32::ZERO;

/// A directory as it was when it was read.
pub struct Table<'a> {
    inode: &'a Handle,
    header: Header,
    extents: Vec<Extent>,
}

struct Extent {
    memory: Handle,
    hashes: Vec<U32>,
}

/// Where an entry is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    extent: usize,
    position: u64,
}

/// FNV-1a.
fn hash(name: &str) -> U32 {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    name.bytes().fold(0x811c_9dc5, step).max(1).into()
}

impl<'a> Table<'a> {
    pub fn read(inode: &'a Handle) -> Result<Self> {
        let header = Header::load(inode)?;
        if header.extents > MAX_EXTENTS {
            return Err(Error::Corrupt);
        }
        let mut table = Self { inode, header, extents: Vec::new() };
        (0..header.extents.get()).try_for_each(|extent| table.load(extent)).map(|()| table)
    }

    fn load(&mut self, extent: u32) -> Result<()> {
        let memory = self.inode.load_cap(slot(extent))?;
        let mut hashes = vec![FREE; (FIRST_EXTENT_ENTRIES << extent) as usize];
        memory.load(0, hashes.as_mut_bytes())?;
        self.extents.push(Extent { memory, hashes });
        Ok(())
    }

    /// The places whose hash is `wanted`.
    fn places(&self, wanted: impl Fn(U32) -> bool + Copy) -> impl Iterator<Item = Place> {
        self.extents.iter().enumerate().flat_map(move |(extent, Extent { hashes, .. })| {
            let matching = hashes.iter().zip(0..).filter(move |(hash, _)| wanted(**hash));
            matching.map(move |(_, position)| Place { extent, position })
        })
    }

    /// The memory of a place, and the offset of its record.
    fn record(&self, place: Place) -> (&Handle, u64) {
        let Extent { memory, hashes } = &self.extents[place.extent];
        (memory, hashes.len() as u64 * HASH_BYTES + place.position * RECORD_BYTES)
    }

    fn name(&self, place: Place) -> Result<String> {
        let ((memory, record), mut bytes) = (self.record(place), [0; 1 + MAX_NAME_BYTES]);
        memory.load(record + SLOT_BYTES, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes[1..][..bytes[0].into()]).into())
    }

    pub fn names(&self) -> Result<Vec<String>> {
        let names = self.places(|hash| hash != FREE).map(|place| self.name(place)).collect();
        self.check_unchanged().and(names)
    }

    pub fn find(&self, name: &str) -> Result<Option<Place>> {
        let wanted = hash(name);
        for place in self.places(|hash| hash == wanted) {
            if self.name(place)? == name {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    /// The capability under `name`.
    pub fn get(&self, name: &str) -> Result<Handle> {
        let found = self.find(name)?.ok_or(Error::NotFound).and_then(|place| {
            let (memory, record) = self.record(place);
            memory.load_cap(record)
        });
        self.check_unchanged().and(found)
    }

    fn check_unchanged(&self) -> Result<()> {
        let is_unchanged = Header::load(self.inode)?.as_bytes() == self.header.as_bytes();
        if is_unchanged { Ok(()) } else { Err(Fault::Unexpected.into()) }
    }

    /// A free place, for which the directory may have to grow.
    pub fn vacancy(&mut self) -> Result<Place> {
        if let Some(place) = self.places(|hash| hash == FREE).next() {
            return Ok(place);
        }
        let extent = self.header.extents.get();
        if extent == MAX_EXTENTS {
            return Err(Error::other("the directory is full"));
        }
        let bytes = (FIRST_EXTENT_ENTRIES << extent) * (HASH_BYTES + RECORD_BYTES);
        self.header.add_extent(self.inode, bytes)?;
        self.load(extent).map(|()| Place { extent: extent as usize, position: 0 })
    }

    /// Has `batch` put an entry at `place`. `name` is at most [`MAX_NAME_BYTES`] long.
    pub fn put(&self, place: Place, name: &str, target: &Handle, batch: &mut Batch) {
        let (memory, record) = self.record(place);
        self.mark(place, hash(name), batch);
        batch.store_cap(memory, record, target);
        batch.store(memory, record + SLOT_BYTES, &[&[name.len() as u8], name.as_bytes()].concat());
    }

    /// Has `batch` remove the entry at `place`.
    pub fn clear(&self, place: Place, batch: &mut Batch) {
        let (memory, record) = self.record(place);
        self.mark(place, FREE, batch);
        batch.store(memory, record, &[0; RECORD_BYTES as usize]);
    }

    fn mark(&self, place: Place, hash: U32, batch: &mut Batch) {
        let changed = Header { len: self.header.len.get().wrapping_add(1).into(), ..self.header };
        self.header.replace(&changed, self.inode, batch);
        batch.store(self.record(place).0, place.position * HASH_BYTES, hash.as_bytes());
    }
}
