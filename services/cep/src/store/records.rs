//! The table of records. It grows and shrinks by chunks, which come from the same space as data.

use alloc::collections::{BTreeMap, BTreeSet};

use skerry::cep::Fault;

use super::Store;
use crate::format::{CHUNK_BYTES, CHUNK_RECORDS, DIRECTORY, MAX_CHUNKS, RECORD_BYTES, RecordId};
use crate::medium::{Address, Extent, Medium, PAGE_BYTES};
use crate::{Result, ensure_heap};

struct Chunk {
    start: Address,
    /// A bit for each record, set if it is taken.
    taken: [u64; CHUNK_RECORDS / 64],
}

#[derive(Default)]
pub struct Records {
    chunks: BTreeMap<usize, Chunk>,
    /// The chunks that have a free record.
    roomy: BTreeSet<usize>,
    free: usize,
}

impl Records {
    pub(super) fn add_chunk(&mut self, number: usize, start: Address) {
        self.chunks.insert(number, Chunk { start, taken: [0; _] });
        self.roomy.insert(number);
        self.free += CHUNK_RECORDS;
    }

    /// Notes whether a record is taken. It must have been the reverse.
    pub(super) fn mark(&mut self, record: RecordId, is_taken: bool) {
        let (number, position) = record.split();
        let chunk = self.chunks.get_mut(&number).expect("a record's chunk exists");
        chunk.taken[position / 64] ^= 1 << (position % 64);
        self.free = if is_taken { self.free - 1 } else { self.free + 1 };
        if chunk.taken == [u64::MAX; _] {
            self.roomy.remove(&number);
        } else if !is_taken {
            self.roomy.insert(number);
        }
    }
}

impl<M: Medium> Store<M> {
    pub fn taken_records(&self) -> u32 {
        (self.records.chunks.len() * CHUNK_RECORDS - self.records.free) as u32
    }

    /// Makes sure that `count` records can be taken, if none is erased meanwhile.
    pub fn reserve_records(&mut self, count: usize) -> Result<()> {
        while self.records.free < count {
            self.grow().inspect_err(|_| self.release_empty_chunks())?;
        }
        Ok(())
    }

    fn grow(&mut self) -> Result<()> {
        ensure_heap()?;
        let vacant = (1..MAX_CHUNKS).find(|number| !self.records.chunks.contains_key(number));
        let number = vacant.ok_or(Fault::NvmFull)?;
        let (extent, used) = self.take_space(CHUNK_BYTES)?;
        self.clear(used).inspect_err(|_| self.release_space(extent))?;
        self.enter_chunk(number, extent.start);
        self.records.add_chunk(number, extent.start);
        Ok(())
    }

    fn enter_chunk(&mut self, number: usize, start: Address) {
        let page = (start.0 / PAGE_BYTES) as u32;
        self.insist(DIRECTORY + (number * size_of::<u32>()) as u64, &page.to_le_bytes());
    }

    /// The lowest free record, so that the higher chunks empty.
    pub fn take_record(&mut self) -> RecordId {
        let &number = self.records.roomy.first().expect("a record was reserved");
        let words = &self.records.chunks[&number].taken;
        let word = words.iter().take_while(|&&word| word == u64::MAX).count();
        let record = RecordId::new(number, word * 64 + words[word].trailing_ones() as usize);
        self.records.mark(record, true);
        record
    }

    pub fn address_of(&self, record: RecordId) -> Address {
        let (number, position) = record.split();
        self.records.chunks[&number].start + position as u64 * RECORD_BYTES
    }

    pub fn write_record(&mut self, record: RecordId, bytes: &[u8]) {
        self.insist(self.address_of(record), bytes);
    }

    /// No other record may name it any more.
    pub fn erase_record(&mut self, record: RecordId) {
        self.write_record(record, &[0; RECORD_BYTES as usize]);
        self.records.mark(record, false);
        self.release_if_empty(record.split().0);
    }

    pub fn release_empty_chunks(&mut self) {
        self.records.roomy.clone().into_iter().for_each(|number| self.release_if_empty(number));
    }

    fn release_if_empty(&mut self, number: usize) {
        let Chunk { start, taken } = self.records.chunks[&number];
        if number > 0 && taken == [0; _] {
            self.records.chunks.remove(&number);
            self.records.roomy.remove(&number);
            self.records.free -= CHUNK_RECORDS;
            self.enter_chunk(number, Address(0));
            self.release_space(Extent { start, len: CHUNK_BYTES });
        }
    }
}
