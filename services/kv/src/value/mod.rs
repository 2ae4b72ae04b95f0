//! The collections that a key can hold.
//!
//! None of them ever moves or allocates much at once: they grow and shrink by small pieces. Their
//! changes cannot fail, so whoever grows one first makes sure that the heap has room.

mod bytes;
mod chunks;
mod sequence;
mod sorted_set;
mod table;
#[cfg(test)]
mod tests;

pub use bytes::Bytes;
pub use sequence::Sequence;
pub use sorted_set::{Ranked, Score, SortedSet};
pub use table::{Table, seed_hashes};

/// Fields and their values.
pub type Hash = Table<Bytes>;
/// Members, each once.
pub type Set = Table<()>;
/// Elements in the order that they were given.
pub type List = Sequence<Bytes>;
