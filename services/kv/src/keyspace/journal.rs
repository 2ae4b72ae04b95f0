//! The changes since the last commit.
//!
//! Removing has to work when memory is full. So a journal that cannot grow gives up, and the next
//! commit then writes all keys anew.

use alloc::vec::Vec;
use core::ops::Range;

use postcard::ser_flavors::Flavor;

use super::change::{Change, Outline};
use super::{Db, Entry, Keyspace, Value};

/// The most room that an emptied journal keeps, unless there are larger elements.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Journal {
    bytes: Vec<u8>,
    /// The selected database, and where in `bytes` the selected key is.
    selected: Option<(Db, Range<usize>)>,
    state: State,
    /// The longest key or element in this lap, and in the last. A lap cannot split one, and a replay
    /// holds it three times for a moment, so the journal keeps twice that much memory from others.
    longest: [usize; 2],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// There is no store, or it is replaying.
    #[default]
    Off,
    Recording,
    Overflowed,
}

impl Journal {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Returns whether the heap had room for so many more bytes.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> bool {
        self.state != State::Recording
            || self.bytes.try_reserve(bytes).is_ok()
            || self.bytes.try_reserve_exact(bytes).is_ok()
    }

    #[inline]
    pub fn record(&mut self, db: Db, key: &[u8], change: &Change) {
        let is_selected = |(selected, place): &(Db, Range<usize>)| {
            *selected == db && self.bytes.get(place.clone()) == Some(key)
        };
        if !self.selected.as_ref().is_some_and(is_selected) {
            self.push(&Change::Select { db, key });
            self.selected = self.len().checked_sub(key.len()).map(|start| (db, start..self.len()));
        }
        self.push(change);
    }

    /// Records all of an entry, in place of whatever its key held.
    pub fn record_entry(&mut self, db: Db, key: &[u8], entry: &Entry) {
        if let Value::String(bytes) = &entry.value {
            return self.record(db, key, &Change::String { bytes, deadline: entry.deadline });
        }
        self.record(db, key, &Change::Create(Outline::of(entry)));
        let fillings = (0..).map_while(|index| Change::filling(&entry.value, index, 0));
        fillings.for_each(|change| self.push(&change));
    }

    /// A lap is over, so every key and element that still exists has been recorded since the last.
    pub fn end_lap(&mut self) {
        self.longest = [0, self.longest[0]];
    }

    fn push(&mut self, change: &Change) {
        self.longest[0] = self.longest[0].max(change.unsplittable_bytes());
        if self.state == State::Recording
            && postcard::serialize_with_flavor(change, Appender(&mut self.bytes)).is_err()
        {
            self.state = State::Overflowed;
        }
    }
}

struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.try_reserve(bytes.len()).map_err(|_| postcard::Error::SerializeBufferFull)?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl Keyspace {
    /// The changes since the journal was last started, unless there was no memory for them.
    #[inline]
    pub(crate) fn journal(&self) -> Option<&[u8]> {
        (self.journal.state != State::Overflowed).then_some(&self.journal.bytes)
    }

    /// Starts an empty journal.
    pub(crate) fn start_journal(&mut self) {
        let Journal { bytes, selected, state, longest: [this_lap, last_lap] } = &mut self.journal;
        (*selected, *state) = (None, State::Recording);
        bytes.clear();
        let withheld = 2 * *this_lap.max(last_lap);
        if !(withheld..=withheld + KEPT_BYTES).contains(&bytes.capacity()) {
            *bytes = Vec::new();
            // Memory that is short already is no reason to fail a commit.
            let _ = bytes.try_reserve_exact(withheld + withheld.min(KEPT_BYTES));
        }
    }
}
