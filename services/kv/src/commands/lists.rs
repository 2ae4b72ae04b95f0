//! Commands that read a list, add to it, or change its middle.

use super::arguments::{End, Options, Span, at_least, choice, integer};
use super::error::{Error, NO_SUCH_KEY, SYNTAX};
use super::{Call, Family, Result};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::keyspace::Entry;
use crate::resp::Aggregate;
use crate::value::List;

pub const FAMILY: Family = family! { List:
    "lpush" => |call| push(call, End::Front, true), -3, [WRITE DENYOOM FAST], [ADDS.at(1)],
        "key element...", "Adds elements to the front.";
    "rpush" => |call| push(call, End::Back, true), -3, [WRITE DENYOOM FAST], [ADDS.at(1)],
        "key element...", "Adds elements to the back.";
    "lpushx" => |call| push(call, End::Front, false), -3, [WRITE DENYOOM FAST], [ADDS.at(1)],
        "key element...", "Adds elements to the front of a list that exists.";
    "rpushx" => |call| push(call, End::Back, false), -3, [WRITE DENYOOM FAST], [ADDS.at(1)],
        "key element...", "Adds elements to the back of a list that exists.";
    "llen" => length, 2, [READONLY FAST], [LOOKS.at(1)],
        "key", "Counts the elements.";
    "lindex" => get, 3, [READONLY], [READS.at(1)],
        "key index", "Gives one element.";
    "lrange" => range, 4, [READONLY], [READS.at(1)],
        "key first last", "Gives a stretch of elements.";
    "lpos" => find, -3, [READONLY], [READS.at(1)],
        "key element [RANK rank] [COUNT count] [MAXLEN length]", "Finds where an element is.";
    "lset" => set, 4, [WRITE DENYOOM], [UPDATES.at(1)],
        "key index element", "Replaces one element.";
    "linsert" => insert, 5, [WRITE DENYOOM], [ADDS.at(1)],
        "key (BEFORE|AFTER) pivot element", "Adds an element next to another.";
    "lrem" => remove, 4, [WRITE], [TRIMS.at(1)],
        "key count element", "Removes elements that are equal to this one.";
    "ltrim" => trim, 4, [WRITE], [TRIMS.at(1)],
        "key first last", "Removes all but a stretch of elements.";
};

pub fn add(data: &mut Data, key: &[u8], end: End, elements: &[&[u8]]) {
    let (index, event) = if end == End::Front { (0, "lpush") } else { (usize::MAX, "rpush") };
    data.prepare(key);
    elements.iter().for_each(|element| data.keyspace.list_insert(data.db, key, index, element));
    data.announce(Events::LIST, event, key);
}

fn push(call: &mut Call, end: End, creates: bool) -> Result {
    let (key, elements) = (call.args[1], &call.args[2..]);
    let mut len = call.data.list(key)?.map_or(0, List::len);
    if creates || len > 0 {
        add(&mut call.data, key, end, elements);
        len += elements.len();
    }
    call.reply.count(len);
    Ok(())
}

fn length(call: &mut Call) -> Result {
    call.reply.count(call.data.list(call.args[1])?.map_or(0, List::len));
    Ok(())
}

fn position(word: &[u8], list: &List) -> Result<Option<usize>> {
    let index = integer(word)?;
    let index = usize::try_from(if index < 0 { index + list.len() as i64 } else { index });
    Ok(index.ok().filter(|&index| index < list.len()))
}

fn get(call: &mut Call) -> Result {
    let element = match call.data.list(call.args[1])? {
        Some(list) => position(call.args[2], list)?.and_then(|index| list.get(index)),
        None => None,
    };
    call.reply.optional(element.map(|element| &**element));
    Ok(())
}

fn range(call: &mut Call) -> Result {
    let span = Span::parse(call.args[2], call.args[3])?;
    match call.data.list(call.args[1])? {
        Some(list) => {
            let elements = list.range(span.of_elements(list.len()));
            call.reply.bulks(Aggregate::Array, elements.map(|element| &**element));
        }
        None => call.reply.array(0),
    }
    Ok(())
}

/// A count for which zero means all.
fn or_all(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

fn find(call: &mut Call) -> Result {
    let (mut rank, mut count, mut most) = (1, None, 0);
    let mut options = Options(&call.args[3..]);
    while let Some(option) = options.next() {
        match (&*option, options.value()?) {
            (b"rank", b"0") => {
                return Err(Error::new(
                    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
                     second ... or use negative to start from the end of the list",
                ));
            }
            (b"rank", word) => rank = integer(word)?,
            (b"count", word) => {
                count = Some(at_least(0, word, Error::new("ERR COUNT can't be negative"))?);
            }
            (b"maxlen", word) => {
                most = at_least(0, word, Error::new("ERR MAXLEN can't be negative"))?;
            }
            _ => return Err(SYNTAX),
        }
    }
    let end = if rank < 0 { End::Back } else { End::Front };
    let list = call.data.list(call.args[1])?;
    let elements = list.into_iter().flat_map(|list| end.walk(list.iter().enumerate()));
    let matches = elements.take(or_all(most)).filter(|&(_, element)| **element == *call.args[2]);
    let mut matches = matches.map(|(index, _)| index).skip(rank.unsigned_abs() as usize - 1);
    match count {
        Some(count) => {
            let start = call.reply.position();
            let len = matches.take(or_all(count)).inspect(|&at| call.reply.count(at)).count();
            call.reply.enclose(start, Aggregate::Array, len);
        }
        None => match matches.next() {
            Some(index) => call.reply.count(index),
            None => call.reply.null(),
        },
    }
    Ok(())
}

fn set(call: &mut Call) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    let index = position(call.args[2], data.list(key)?.ok_or(NO_SUCH_KEY)?)?;
    let index = index.ok_or(Error::new("ERR index out of range"))?;
    data.keyspace.list_set(data.db, key, index, call.args[3]);
    data.announce(Events::LIST, "lset", key);
    call.reply.ok();
    Ok(())
}

fn insert(call: &mut Call) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    let offset = choice(call.args[2], &[("before", 0), ("after", 1)])?;
    let pivot = |list: &List| list.iter().position(|element| **element == *call.args[3]);
    match data.list(key)?.map(|list| (list.len(), pivot(list))) {
        Some((len, Some(pivot))) => {
            data.keyspace.list_insert(data.db, key, pivot + offset, call.args[4]);
            data.announce(Events::LIST, "linsert", key);
            call.reply.count(len + 1);
        }
        Some((_, None)) => call.reply.integer(-1),
        None => call.reply.count(0),
    }
    Ok(())
}

fn remove(call: &mut Call) -> Result {
    let (data, key, count) = (&mut call.data, call.args[1], integer(call.args[2])?);
    let end = if count < 0 { End::Back } else { End::Front };
    let most = or_all(count.unsigned_abs() as usize);
    let (mut unseen, mut removed) = (data.list(key)?.map_or(0, List::len), 0);
    // Each round removes one run of neighbours.
    while let Some(list) = data.again(key).and_then(Entry::as_list) {
        let rest = if end == End::Front { list.len() - unseen..list.len() } else { 0..unseen };
        let mut matches = end.walk(list.range(rest.clone())).map(|it| **it == *call.args[3]);
        let Some(kept) = matches.position(|matches| matches) else { break };
        let run = 1 + matches.take(most - removed - 1).take_while(|&matches| matches).count();
        let start = if end == End::Front { rest.start + kept } else { rest.end - kept - run };
        data.keyspace.list_remove(data.db, key, start..start + run);
        removed += run;
        unseen = if removed < most { unseen - kept - run } else { 0 };
    }
    if removed > 0 {
        data.announce_removal(Events::LIST, "lrem", key);
    }
    call.reply.count(removed);
    Ok(())
}

fn trim(call: &mut Call) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    let span = Span::parse(call.args[2], call.args[3])?;
    if let Some(len) = data.list(key)?.map(List::len) {
        let kept = span.of_elements(len);
        data.keyspace.list_remove(data.db, key, kept.end..len);
        data.keyspace.list_remove(data.db, key, 0..kept.start);
        data.announce_removal(Events::LIST, "ltrim", key);
    }
    call.reply.ok();
    Ok(())
}
