//! Commands that take elements from the ends of lists.

use super::arguments::End::{self, Back, Front};
use super::arguments::{choice, count};
use super::blocking::{Sources, Timeout};
use super::{Call, Context, Family, Result, error, lists};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::keyspace::{Entry, Kind};
use crate::value::List;

pub const FAMILY: Family = family! { List:
    "lpop" => |call| pop(call, Front), -2, [WRITE FAST], [TAKES.at(1)],
        "key [count]", "Takes elements from the front.";
    "rpop" => |call| pop(call, Back), -2, [WRITE FAST], [TAKES.at(1)],
        "key [count]", "Takes elements from the back.";
    "blpop" => |call| pop_or_wait(call, Front),
        -3, [WRITE NOSCRIPT BLOCKING], [TAKES.range(1, -2, 1)],
        "key... seconds", "Takes an element from the front of one of the lists, or waits for one.";
    "brpop" => |call| pop_or_wait(call, Back),
        -3, [WRITE NOSCRIPT BLOCKING], [TAKES.range(1, -2, 1)],
        "key... seconds", "Takes an element from the back of one of the lists, or waits for one.";
    "lmpop" => |call| pop_many(call, false), -4, [WRITE], [TAKES.counted(1)],
        "numkeys key... (LEFT|RIGHT) [COUNT count]",
        "Takes elements from the first list that has any.";
    "blmpop" => |call| pop_many(call, true), -5, [WRITE BLOCKING], [TAKES.counted(2)],
        "seconds numkeys key... (LEFT|RIGHT) [COUNT count]",
        "Takes elements from the first list that has any, or waits for some.";
    "lmove" => |call| transfer(call, ends(call)?, None),
        5, [WRITE DENYOOM], [TAKES.at(1), ADDS.at(2)],
        "key key (LEFT|RIGHT) (LEFT|RIGHT)", "Moves an element between the ends of two lists.";
    "blmove" => |call| transfer(call, ends(call)?, Some(call.args[5])),
        6, [WRITE DENYOOM NOSCRIPT BLOCKING], [TAKES.at(1), ADDS.at(2)],
        "key key (LEFT|RIGHT) (LEFT|RIGHT) seconds",
        "Moves an element between the ends of two lists, or waits for one.";
    "rpoplpush" => |call| transfer(call, [Back, Front], None),
        3, [WRITE DENYOOM], [TAKES.at(1), ADDS.at(2)],
        "key key", "Moves a list's last element to the front of another.";
    "brpoplpush" => |call| transfer(call, [Back, Front], Some(call.args[3])),
        4, [WRITE DENYOOM NOSCRIPT BLOCKING], [TAKES.at(1), ADDS.at(2)],
        "key key seconds", "Moves a list's last element to the front of another, or waits for one.";
};

const ENDS: &[(&str, End)] = &[("left", Front), ("right", Back)];

fn discard(data: &mut Data, key: &[u8], end: End, count: usize) {
    let len = data.again(key).and_then(Entry::as_list).map_or(0, List::len);
    data.keyspace.list_remove(data.db, key, end.positions(count, len));
    data.announce_removal(Events::LIST, if end == Front { "lpop" } else { "rpop" }, key);
}

/// Gives and removes an array of up to `count` elements, or else one element.
fn take(call: &mut Call, key: &[u8], end: End, count: Option<usize>) {
    let Some(list) = call.data.again(key).and_then(Entry::as_list) else { return };
    let positions = end.positions(count.unwrap_or(1), list.len());
    if count.is_some() {
        call.reply.array(positions.len());
    }
    end.walk(list.range(positions.clone())).for_each(|element| call.reply.bulk(element));
    if !positions.is_empty() && !call.is_undeliverable() {
        discard(&mut call.data, key, end, positions.len());
    }
}

fn pop(call: &mut Call, end: End) -> Result {
    let count = match call.args[2..] {
        [] => None,
        [word] => Some(count(word)?),
        _ => return Err(error::arity(call.name())),
    };
    match (call.data.list(call.args[1])?, count) {
        (Some(_), _) => take(call, call.args[1], end, count),
        (None, Some(_)) => call.reply.null_array(),
        (None, None) => call.reply.null(),
    }
    Ok(())
}

fn take_from_first(call: &mut Call, sources: Sources, end: End, count: Option<usize>) -> Result {
    if let Some(key) = sources.first(call)? {
        call.reply.array(2);
        call.reply.bulk(key);
        take(call, key, end, count);
    }
    Ok(())
}

fn pop_or_wait(call: &mut Call, end: End) -> Result {
    take_from_first(call, Sources::before_timeout(call, Kind::List)?, end, None)
}

fn pop_many(call: &mut Call, waits: bool) -> Result {
    let (sources, end, count) = Sources::counted(call, Kind::List, ENDS, waits)?;
    take_from_first(call, sources, end, Some(count))
}

fn ends(call: &Call) -> Result<[End; 2]> {
    Ok([choice(call.args[3], ENDS)?, choice(call.args[4], ENDS)?])
}

fn transfer(call: &mut Call, [from, to]: [End; 2], seconds: Option<&[u8]>) -> Result {
    let (source, target) = (call.args[1], call.args[2]);
    let timeout = seconds.map(|word| Timeout::seconds(call, word)).transpose()?;
    let element = call.data.list(source)?.and_then(|list| from.walk(list.iter()).next().cloned());
    let Some(element) = element else {
        match timeout.filter(|_| call.context == Context::Direct) {
            Some(_) => _ = Sources { keys: 1..2, kind: Kind::List, timeout }.first(call)?,
            None => call.reply.null(),
        }
        return Ok(());
    };
    call.data.list(target)?;
    call.data.admit(target.len() + element.len(), 1)?;
    call.reply.bulk(&element);
    // Adding first keeps a list that is its own target alive, with its deadline.
    lists::add(&mut call.data, target, to, &[&element]);
    discard(&mut call.data, source, from, 1);
    Ok(())
}
