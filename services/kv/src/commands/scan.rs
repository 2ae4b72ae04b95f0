//! `SCAN` and its kin. A cursor is the number of a table's entries that are still to be visited.

use core::ops::Range;

use super::arguments::{Options, integer};
use super::error::{Error, SYNTAX};
use super::{Call, Result, encoding, keys, sets};
use crate::engine::data::Data;
use crate::glob;
use crate::keyspace::Entry;
use crate::number::{Digits, format_double};
use crate::resp::{Aggregate, Args, Reply};
use crate::value::Table;

struct Step<'a> {
    cursor: usize,
    count: usize,
    pattern: &'a [u8],
    kind: Option<&'a [u8]>,
}

impl<'a> Step<'a> {
    fn parse(cursor: usize, words: Args<'a>, takes_type: bool) -> Result<Self> {
        let mut step = Self { cursor, count: 10, pattern: b"*", kind: None };
        let mut options = Options(words);
        while let Some(option) = options.next() {
            match (&*option, options.value()?) {
                (b"count", count) => {
                    step.count = Some(integer(count)?).filter(|&it| it > 0).ok_or(SYNTAX)? as usize;
                }
                (b"match", pattern) => step.pattern = pattern,
                (b"type", kind) if takes_type => step.kind = Some(kind),
                _ => return Err(SYNTAX),
            }
        }
        Ok(step)
    }

    /// Starts the reply, and gives the entries to go through.
    fn begin<V>(&self, reply: &mut Reply, table: &Table<V>) -> Range<usize> {
        let page = table.scan(self.cursor, self.count);
        begin(reply, page.start);
        page
    }

    fn selects(&self, name: &[u8]) -> bool {
        glob::selects(self.pattern, name)
    }
}

fn begin(reply: &mut Reply, cursor: usize) {
    reply.array(2);
    reply.bulk(&Digits::of(cursor as i64));
}

/// As C's `strtoul`.
fn cursor(word: &[u8]) -> Result<usize> {
    let cursor = str::from_utf8(word).ok().and_then(|word| match word.strip_prefix('-') {
        Some(size) if !size.starts_with('+') => size.parse().ok().map(usize::wrapping_neg),
        _ if word.is_empty() => Some(0),
        _ => word.parse().ok(),
    });
    cursor.ok_or(Error::new("ERR invalid cursor"))
}

pub fn keys(call: &mut Call) -> Result {
    let step = Step::parse(cursor(call.args[1])?, &call.args[2..], true)?;
    let table = call.data.keyspace.keys(call.data.db);
    let is_wanted = |entry: &Entry| {
        let kind = keys::kind_name(entry.kind()).as_bytes();
        step.kind.is_none_or(|wanted| wanted.eq_ignore_ascii_case(kind)) && !call.data.is_due(entry)
    };
    let page = step.begin(call.reply, table).map(|index| table.at(index));
    let found = page.filter(|(key, entry)| is_wanted(entry) && step.selects(key));
    call.reply.bulks(Aggregate::Array, found.map(|(key, _)| &**key));
    Ok(())
}

/// `check` looks the key up, and fails if it has another type.
pub fn collection(call: &mut Call, check: fn(&mut Data, &[u8]) -> Result) -> Result {
    let (key, cursor, reply) = (call.args[1], cursor(call.args[2])?, &mut *call.reply);
    check(&mut call.data, key)?;
    let Some(entry) = call.data.again(key) else {
        begin(reply, 0);
        reply.array(0);
        return Ok(());
    };
    let mut step = Step::parse(cursor, &call.args[3..], false)?;
    let is_compact = encoding::is_compact(&call.data.server.config, entry);
    if is_compact {
        (step.cursor, step.count) = (0, usize::MAX);
    }
    if let Some(hash) = entry.as_hash() {
        let page = step.begin(reply, hash).map(|index| hash.at(index));
        let found = page.filter(|(field, _)| step.selects(field));
        reply.bulks(Aggregate::Array, found.flat_map(|(field, value)| [&**field, &**value]));
    } else if let Some(set) = entry.as_set() {
        let page = step.begin(reply, set).map(|index| &**set.at(index).0);
        sets::give(reply, Aggregate::Array, page.filter(|member| step.selects(member)));
    } else if let Some(set) = entry.as_sorted_set() {
        let page = step.begin(reply, set.scores());
        let (start, mut len) = (reply.position(), 0);
        for index in page {
            let (member, score) = match set.order().get(index).filter(|_| is_compact) {
                Some(ranked) => (&ranked.member, &ranked.score),
                None => set.scores().at(index),
            };
            if step.selects(member) {
                reply.bulk(member);
                reply.bulk(&format_double(score.get()));
                len += 2;
            }
        }
        reply.enclose(start, Aggregate::Array, len);
    }
    Ok(())
}
