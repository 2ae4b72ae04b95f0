//! Changes as they are stored: one after another, in `postcard`'s encoding.

use serde::{Deserialize, Serialize};

use super::{Db, Entry, Extent, Kind, UnixMillis, Value};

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
    /// The length of the key or element that it names and keeps.
    #[inline]
    pub fn unsplittable_bytes(&self) -> usize {
        match self {
            Self::HashSet { field, value } => field.len() + value.len(),
            Self::Select { key: bytes, .. }
            | Self::Rename { key: bytes, .. }
            | Self::SetAdd(bytes)
            | Self::SortedSet { member: bytes, .. }
            | Self::ListInsert { element: bytes, .. }
            | Self::ListSet { element: bytes, .. } => bytes.len(),
            _ => 0,
        }
    }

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
