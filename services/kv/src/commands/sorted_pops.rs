//! Commands that take the lowest or highest members of sorted sets.

use super::arguments::End::{self, Back, Front};
use super::arguments::count;
use super::blocking::Sources;
use super::error::SYNTAX;
use super::{Call, Family, Result, sorted_ranges};
use crate::keyspace::{Entry, Kind};
use crate::value::SortedSet;

pub const FAMILY: Family = family! { SortedSet:
    "zpopmin" => |call| pop(call, Front), -2, [WRITE FAST], [TAKES.at(1)],
        "key [count]", "Takes the lowest members.";
    "zpopmax" => |call| pop(call, Back), -2, [WRITE FAST], [TAKES.at(1)],
        "key [count]", "Takes the highest members.";
    "bzpopmin" => |call| pop_or_wait(call, Front),
        -3, [WRITE NOSCRIPT BLOCKING FAST], [TAKES.range(1, -2, 1)],
        "key... seconds", "Takes the lowest member of one of the sets, or waits for one.";
    "bzpopmax" => |call| pop_or_wait(call, Back),
        -3, [WRITE NOSCRIPT BLOCKING FAST], [TAKES.range(1, -2, 1)],
        "key... seconds", "Takes the highest member of one of the sets, or waits for one.";
    "zmpop" => |call| pop_many(call, false), -4, [WRITE], [TAKES.counted(1)],
        "numkeys key... (MIN|MAX) [COUNT count]", "Takes members from the first set that has any.";
    "bzmpop" => |call| pop_many(call, true), -5, [WRITE BLOCKING], [TAKES.counted(2)],
        "seconds numkeys key... (MIN|MAX) [COUNT count]",
        "Takes members from the first set that has any, or waits for some.";
};

fn length(call: &Call, key: &[u8]) -> usize {
    call.data.again(key).and_then(Entry::as_sorted_set).map_or(0, SortedSet::len)
}

/// Gives and removes members, each with its score. `nested` makes an array of each pair.
fn take(call: &mut Call, key: &[u8], end: End, count: usize, nested: bool) {
    let Some(set) = call.data.again(key).and_then(Entry::as_sorted_set) else { return };
    let ranks = end.positions(count, set.len());
    for ranked in end.walk(set.order().range(ranks.clone())) {
        if nested {
            call.reply.array(2);
        }
        call.reply.bulk(&ranked.member);
        call.reply.double(ranked.score.get());
    }
    if !call.is_undeliverable() {
        let event = if end == Front { "zpopmin" } else { "zpopmax" };
        sorted_ranges::discard(&mut call.data, key, ranks, event);
    }
}

fn pop(call: &mut Call, end: End) -> Result {
    let (count, nested) = match call.args[2..] {
        [] => (1, false),
        [word] => (count(word)?, call.reply.is_resp3()),
        _ => return Err(SYNTAX),
    };
    let count = call.data.sorted_set(call.args[1])?.map_or(0, SortedSet::len).min(count);
    call.reply.array(if nested { count } else { count * 2 });
    take(call, call.args[1], end, count, nested);
    Ok(())
}

fn pop_or_wait(call: &mut Call, end: End) -> Result {
    if let Some(key) = Sources::before_timeout(call, Kind::SortedSet)?.first(call)? {
        call.reply.array(3);
        call.reply.bulk(key);
        take(call, key, end, 1, false);
    }
    Ok(())
}

fn pop_many(call: &mut Call, waits: bool) -> Result {
    let ends = [("min", Front), ("max", Back)];
    let (sources, end, count) = Sources::counted(call, Kind::SortedSet, &ends, waits)?;
    if let Some(key) = sources.first(call)? {
        call.reply.array(2);
        call.reply.bulk(key);
        call.reply.array(count.min(length(call, key)));
        take(call, key, end, count, true);
    }
    Ok(())
}
