//! The free pages of this kernel's share of DRAM.

use alloc::collections::{BTreeMap, BTreeSet};

use skerry_abi::{Error, Result, Span};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dram {
    /// The length of each free run, by its start. No two touch.
    by_start: BTreeMap<u64, u64>,
    /// The same runs as length and start.
    by_len: BTreeSet<(u64, u64)>,
    pub total_bytes: u64,
    pub free_bytes: u64,
}

impl Dram {
    pub fn new(share: &[Span]) -> Self {
        let mut dram = Self::default();
        share.iter().filter(|span| span.len > 0).for_each(|&span| dram.free(span));
        Self { total_bytes: dram.free_bytes, ..dram }
    }

    /// Takes the start of the shortest run that is long enough.
    pub fn allocate(&mut self, bytes: u64) -> Result<Span> {
        let &(len, start) = self.by_len.range((bytes, 0)..).next().ok_or(Error::OutOfMemory)?;
        self.remove(start, len);
        if len > bytes {
            self.insert(start + bytes, len - bytes);
        }
        self.free_bytes -= bytes;
        Ok(Span::new(start, bytes))
    }

    /// Allocates, but leaves a sixteenth of the share. Page tables and endpoints cannot be
    /// borrowed from another group, so they get the last of it.
    pub fn allocate_data(&mut self, bytes: u64) -> Result<Span> {
        if self.free_bytes.saturating_sub(self.total_bytes / 16) < bytes {
            return Err(Error::OutOfMemory);
        }
        self.allocate(bytes)
    }

    pub fn free(&mut self, span: Span) {
        self.free_bytes += span.len;
        let (mut start, mut end) = (span.start, span.end());
        if let Some((&before, &len)) = self.by_start.range(..start).next_back()
            && before + len == start
        {
            self.remove(before, len);
            start = before;
        }
        if let Some(&len) = self.by_start.get(&end) {
            self.remove(end, len);
            end += len;
        }
        self.insert(start, end - start);
    }

    fn insert(&mut self, start: u64, len: u64) {
        self.by_start.insert(start, len);
        self.by_len.insert((len, start));
    }

    fn remove(&mut self, start: u64, len: u64) {
        self.by_start.remove(&start);
        self.by_len.remove(&(len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_runs_merge_in_any_order() {
        let whole = Dram::new(&[Span::new(100, 30)]);
        for order in [[0, 1, 2], [0, 2, 1], [2, 1, 0], [1, 0, 2]] {
            let mut dram = whole.clone();
            let thirds = [(); 3].map(|()| dram.allocate(10).unwrap());
            assert_eq!(thirds.map(|span| span.start), [100, 110, 120]);
            assert_eq!(dram.allocate(1), Err(Error::OutOfMemory));
            order.into_iter().for_each(|third| dram.free(thirds[third]));
            assert_eq!(dram, whole);
        }
    }
}
