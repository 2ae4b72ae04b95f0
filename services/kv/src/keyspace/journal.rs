//! Changes as they are stored: one after another, in `postcard`'s encoding.

use alloc::vec::Vec;
use core::mem;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Db, Entry, Extent, Keyspace, Kind, UnixMillis, Value};

/// The most room that an emptied journal keeps.
const KEPT_BYTES: usize = 1 << 20;

/// A change to the key that was last selected. A variant's position is its code in the log.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Change<'a> {
    Select {
        db: Db,
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
    },
    /// The key now holds this string.
    String {
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
        deadline: Option<UnixMillis>,
    },
    /// The key now holds this outline, which the next changes fill in.
    Create(Outline),
    /// The same, unless the key exists. Other changes may come between those that fill it in.
    Restate(Outline),
    /// It has all been filled in.
    Restated,
    Deadline(Option<UnixMillis>),
    Remove,
    Rename {
        db: Db,
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
    },
    /// Concerns the selected database.
    Flush,
    /// Concerns the selected database.
    Swap(Db),
    /// Until the key next changes, its string is whatever this extent holds.
    Lease(Extent),
    Write {
        offset: usize,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
    HashSet {
        #[serde(with = "serde_bytes")]
        field: &'a [u8],
        #[serde(with = "serde_bytes")]
        value: &'a [u8],
    },
    HashRemove(#[serde(with = "serde_bytes")] &'a [u8]),
    SetAdd(#[serde(with = "serde_bytes")] &'a [u8]),
    SetRemove(#[serde(with = "serde_bytes")] &'a [u8]),
    SortedSet {
        #[serde(with = "serde_bytes")]
        member: &'a [u8],
        score: f64,
    },
    SortedRemove(#[serde(with = "serde_bytes")] &'a [u8]),
    ListInsert {
        index: usize,
        #[serde(with = "serde_bytes")]
        element: &'a [u8],
    },
    ListSet {
        index: usize,
        #[serde(with = "serde_bytes")]
        element: &'a [u8],
    },
    ListRemove {
        start: usize,
        count: usize,
    },
}

/// A value without its contents: a string of `count` zeros, a list of `count` empty elements, or
/// another collection with nothing in it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub kind: Kind,
    pub count: usize,
    pub deadline: Option<UnixMillis>,
}

impl Outline {
    pub fn of(entry: &Entry) -> Self {
        Self { kind: entry.kind(), count: entry.value.count(), deadline: entry.deadline }
    }
}

impl<'a> Change<'a> {
    /// The change that puts back the element with this number, or up to `most` bytes from there.
    pub fn filling(value: &'a Value, index: usize, most: usize) -> Option<Self> {
        (index < value.count()).then(|| match value {
            Value::String(text) => {
                let rest = &text[index..];
                Some(Self::Write { offset: index, bytes: &rest[..most.min(rest.len())] })
            }
            Value::Hash(hash) => {
                let (field, value) = hash.at(index);
                Some(Self::HashSet { field, value })
            }
            Value::List(list) => list.get(index).map(|element| Self::ListSet { index, element }),
            Value::Set(set) => Some(Self::SetAdd(set.at(index).0)),
            Value::SortedSet(set) => {
                let (member, score) = set.scores().at(index);
                Some(Self::SortedSet { member, score: score.get() })
            }
        })?
    }
}

/// The changes since the last commit.
#[derive(Default)]
pub struct Journal {
    bytes: Vec<u8>,
    /// The selected database, and where in `bytes` the selected key is.
    selected: Option<(Db, Range<usize>)>,
    /// Nothing is recorded without a store, or during a replay.
    is_recording: bool,
}

impl Journal {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Returns whether the heap had room for so many more bytes.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> bool {
        !self.is_recording
            || self.bytes.try_reserve(bytes).is_ok()
            || self.bytes.try_reserve_exact(bytes).is_ok()
    }

    #[inline]
    pub fn record(&mut self, db: Db, key: &[u8], change: &Change) {
        if !self.is_recording {
            return;
        }
        let is_selected = |(selected, place): &(Db, Range<usize>)| {
            *selected == db && self.bytes[place.clone()] == *key
        };
        if !self.selected.as_ref().is_some_and(is_selected) {
            self.push(&Change::Select { db, key });
            self.selected = Some((db, self.len() - key.len()..self.len()));
        }
        self.push(change);
    }

    /// Records all of an entry, in place of whatever its key held.
    pub fn record_entry(&mut self, db: Db, key: &[u8], entry: &Entry) {
        if let Value::String(bytes) = &entry.value {
            return self.record(db, key, &Change::String { bytes, deadline: entry.deadline });
        }
        self.record(db, key, &Change::Create(Outline::of(entry)));
        if self.is_recording {
            let fillings = (0..).map_while(|index| Change::filling(&entry.value, index, 0));
            fillings.for_each(|change| self.push(&change));
        }
    }

    fn push(&mut self, change: &Change) {
        let extended = postcard::to_extend(change, mem::take(&mut self.bytes));
        self.bytes = extended.expect("a vector takes any change");
    }
}

impl Keyspace {
    pub(crate) fn start_journal(&mut self) {
        self.journal.is_recording = true;
    }

    /// The changes since the journal was last cleared.
    #[inline]
    pub(crate) fn journal(&self) -> &[u8] {
        &self.journal.bytes
    }

    pub(crate) fn clear_journal(&mut self) {
        self.journal.selected = None;
        self.journal.bytes.clear();
        if self.journal.bytes.capacity() > KEPT_BYTES {
            self.journal.bytes = Vec::new();
        }
    }
}
