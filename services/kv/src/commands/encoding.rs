//! The encoding that Redis would give a value.
//!
//! Values here have one form each. But `OBJECT ENCODING` shows Redis's, and Redis gives a compact
//! collection in a fixed order and in one step of a scan, which programs come to rely on.

use crate::engine::config::{Config, Threshold};
use crate::engine::data::Data;
use crate::keyspace::{Entry, Kind, Marks, Value};
use crate::number::parse_integer;

const MAX_EMBEDDED_BYTES: usize = 44;
/// The mark of a value that has left its compact encoding. It does not go back.
const OUTGROWN: u8 = 1;

fn outgrow(entry: &Entry) {
    entry.marks.set(Marks { encoding: OUTGROWN, ..entry.marks.get() });
}

/// After a string has been changed in place.
pub fn note_edit(data: &Data, key: &[u8]) {
    data.again(key).into_iter().for_each(outgrow);
}

/// After these have been put in a collection.
pub fn note_growth<'a>(data: &Data, key: &[u8], added: impl IntoIterator<Item = &'a [u8]>) {
    if let Some(entry) = data.again(key)
        && !fits(&data.server.config, entry, added)
    {
        outgrow(entry);
    }
}

fn fits<'a>(config: &Config, entry: &Entry, items: impl IntoIterator<Item = &'a [u8]>) -> bool {
    let ((_, len), mut items) = (entry.size(), items.into_iter());
    let Threshold { entries, value_bytes } = match entry.kind() {
        _ if entry.marks.get().encoding == OUTGROWN => return false,
        Kind::Set => {
            return len <= config.intset_entries && items.all(|it| parse_integer(it).is_some());
        }
        Kind::Hash => config.hash,
        _ => config.sorted_set,
    };
    len <= entries && items.all(|item| item.len() <= value_bytes)
}

/// For a hash, a set or a sorted set.
pub fn is_compact(config: &Config, entry: &Entry) -> bool {
    let fields = entry.as_hash().into_iter().flat_map(|hash| hash.iter());
    let members = entry.as_set().into_iter().flat_map(|set| set.keys());
    let ranked = entry.as_sorted_set().into_iter().flat_map(|set| set.scores().keys());
    let items = fields.flat_map(|(field, value)| [field, value]).chain(members).chain(ranked);
    fits(config, entry, items.map(|item| &**item))
}

pub fn name(config: &Config, entry: &Entry, value: &Value) -> &'static str {
    match value {
        Value::String(_) if entry.marks.get().encoding == OUTGROWN => "raw",
        Value::String(text) if parse_integer(text).is_some() => "int",
        Value::String(text) if text.len() <= MAX_EMBEDDED_BYTES => "embstr",
        Value::String(_) => "raw",
        Value::List(_) => "quicklist",
        Value::Set(_) if is_compact(config, entry) => "intset",
        _ if is_compact(config, entry) => "listpack",
        Value::SortedSet(_) => "skiplist",
        _ => "hashtable",
    }
}
