//! Commands on strings.

use super::arguments::{Options, Span, integer};
use super::deadlines::{self, Expiry};
use super::error::{self, Error, NOT_FINITE, NOT_FLOAT, OVERFLOW, SYNTAX};
use super::{Call, Family, Result, encoding, lcs};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::keyspace::{Entry, UnixMillis};
use crate::number::{Digits, Extended};
use crate::resp::Args;

pub const FAMILY: Family = family! { String:
    "get" => get, 2, [READONLY FAST], [READS.at(1)],
        "key", "Gives a string.";
    "set" => set, -3, [WRITE DENYOOM], [VARIES.at(1)],
        "key value [NX|XX] [GET] [EX seconds|PX millis|EXAT time|PXAT time|KEEPTTL]",
        "Stores a string.";
    "setnx" => set_many_if_missing, 3, [WRITE DENYOOM FAST], [CREATES.at(1)],
        "key value", "Stores a string if the key is free.";
    "setex" => |call| set_expiring(call, Expiry::SECONDS), 4, [WRITE DENYOOM], [REPLACES.at(1)],
        "key seconds value", "Stores a string for some seconds.";
    "psetex" => |call| set_expiring(call, Expiry::MILLIS), 4, [WRITE DENYOOM], [REPLACES.at(1)],
        "key millis value", "Stores a string for some milliseconds.";
    "getset" => get_and_set, 3, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key value", "Stores a string and gives the old one.";
    "getdel" => get_and_delete, 2, [WRITE FAST], [TAKES.at(1)],
        "key", "Gives a string and removes it.";
    "getex" => get_and_expire, -2, [WRITE FAST], [EXCHANGES.at(1)],
        "key [EX seconds|PX millis|EXAT time|PXAT time|PERSIST]",
        "Gives a string and changes its deadline.";
    "mget" => get_many, -2, [READONLY FAST], [READS.from(1)],
        "key...", "Gives several strings.";
    "mset" => set_many, -3, [WRITE DENYOOM], [REPLACES.range(1, -1, 2)],
        "(key value)...", "Stores several strings.";
    "msetnx" => set_many_if_missing, -3, [WRITE DENYOOM], [CREATES.range(1, -1, 2)],
        "(key value)...", "Stores several strings if all their keys are free.";
    "strlen" => length, 2, [READONLY FAST], [LOOKS.at(1)],
        "key", "Counts the bytes of a string.";
    "getrange" => get_range, 4, [READONLY], [READS.at(1)],
        "key first last", "Gives part of a string.";
    "substr" => get_range, 4, [READONLY], [READS.at(1)],
        "key first last", "Gives part of a string.";
    "setrange" => set_range, 4, [WRITE DENYOOM], [UPDATES.at(1)],
        "key offset value", "Writes into a string.";
    "append" => append, 3, [WRITE DENYOOM FAST], [ADDS.at(1)],
        "key value", "Adds to the end of a string.";
    "incr" => |call| increment(call, 1), 2, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key", "Adds one to an integer.";
    "decr" => |call| increment(call, -1), 2, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key", "Takes one from an integer.";
    "incrby" => |call| increment(call, integer(call.args[2])?),
        3, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key amount", "Adds to an integer.";
    "decrby" => decrement, 3, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key amount", "Takes from an integer.";
    "incrbyfloat" => increment_float, 3, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key amount", "Adds to a decimal number.";
    "lcs" => lcs::run, -3, [READONLY], [READS.range(1, 1, 1)],
        "key key [LEN] [IDX] [MINMATCHLEN bytes] [WITHMATCHLEN]",
        "Finds the longest subsequence that two strings share.";
};

/// The options of `SET` and `GETEX`.
#[derive(Default)]
struct Terms<'a> {
    /// Whether the key has to exist, or must not.
    exists: Option<bool>,
    gives_old: bool,
    lifetime: Option<Lifetime<'a>>,
}

#[derive(Clone, Copy)]
enum Lifetime<'a> {
    Kept,
    Endless,
    Ends(Expiry, &'a [u8]),
}

impl<'a> Terms<'a> {
    #[inline]
    fn parse(words: Args<'a>, is_set: bool) -> Result<Self> {
        let (mut terms, mut options) = (Self::default(), Options(words));
        while let Some(option) = options.next() {
            match (&*option, is_set, terms.lifetime) {
                (b"nx", true, _) if terms.exists != Some(true) => terms.exists = Some(false),
                (b"xx", true, _) if terms.exists != Some(false) => terms.exists = Some(true),
                (b"get", true, _) => terms.gives_old = true,
                (b"keepttl", true, None | Some(Lifetime::Kept)) => {
                    terms.lifetime = Some(Lifetime::Kept);
                }
                (b"persist", false, None | Some(Lifetime::Endless)) => {
                    terms.lifetime = Some(Lifetime::Endless);
                }
                (name, _, earlier) => {
                    let expiry = Expiry::named(name).ok_or(SYNTAX)?;
                    if !earlier.is_none_or(|it| matches!(it, Lifetime::Ends(it, _) if it == expiry))
                    {
                        return Err(SYNTAX);
                    }
                    terms.lifetime = Some(Lifetime::Ends(expiry, options.value()?));
                }
            }
        }
        Ok(terms)
    }

    #[inline]
    fn deadline(&self, call: &Call) -> Result<Option<UnixMillis>> {
        let Some(Lifetime::Ends(expiry, word)) = self.lifetime else { return Ok(None) };
        expiry.positive_deadline(call, word).map(Some)
    }
}

fn get(call: &mut Call) -> Result {
    call.reply.optional(call.data.string(call.args[1])?);
    Ok(())
}

/// Gives the string that a write is about to replace. Returns whether there is one.
fn give_old(call: &mut Call) -> Result<bool> {
    call.data.is_reading = true;
    let old = call.data.string(call.args[1])?;
    call.reply.optional(old);
    let exists = old.is_some();
    call.data.is_reading = false;
    Ok(exists)
}

#[inline]
fn store(data: &mut Data, key: &[u8], value: &[u8], deadline: Option<UnixMillis>) {
    data.expire(key);
    data.set_string(key, value, deadline);
    data.announce(Events::STRING, "set", key);
}

fn set(call: &mut Call) -> Result {
    let (key, value) = (call.args[1], call.args[2]);
    let terms = Terms::parse(&call.args[3..], true)?;
    let deadline = terms.deadline(call)?;
    if terms.gives_old {
        give_old(call)?;
    }
    let is_allowed = terms.exists.is_none_or(|exists| exists == call.data.find(key).is_some());
    if is_allowed {
        let kept = matches!(terms.lifetime, Some(Lifetime::Kept));
        let kept = kept.then(|| call.data.peek(key)?.deadline()).flatten();
        store(&mut call.data, key, value, deadline.or(kept));
        if deadline.is_some() {
            call.data.notify(Events::GENERIC, "expire", key);
        }
    }
    match (terms.gives_old, is_allowed) {
        (true, _) => {}
        (false, true) => call.reply.ok(),
        (false, false) => call.reply.null(),
    }
    Ok(())
}

fn set_expiring(call: &mut Call, expiry: Expiry) -> Result {
    let deadline = expiry.positive_deadline(call, call.args[2])?;
    store(&mut call.data, call.args[1], call.args[3], Some(deadline));
    call.data.notify(Events::GENERIC, "expire", call.args[1]);
    call.reply.ok();
    Ok(())
}

fn get_and_set(call: &mut Call) -> Result {
    give_old(call)?;
    store(&mut call.data, call.args[1], call.args[2], None);
    Ok(())
}

fn get_and_delete(call: &mut Call) -> Result {
    if give_old(call)? {
        call.data.delete(call.args[1]);
    }
    Ok(())
}

fn get_and_expire(call: &mut Call) -> Result {
    let (key, terms) = (call.args[1], Terms::parse(&call.args[2..], false)?);
    if !give_old(call)? {
        return Ok(());
    }
    match (terms.deadline(call)?, terms.lifetime) {
        (Some(deadline), _) => deadlines::apply(&mut call.data, key, deadline),
        (None, Some(_)) => _ = deadlines::clear(&mut call.data, key),
        (None, None) => {}
    }
    Ok(())
}

fn get_many(call: &mut Call) -> Result {
    call.reply.array(call.args.len() - 1);
    for key in &call.args[1..] {
        call.reply.optional(call.data.string(key).unwrap_or_default());
    }
    Ok(())
}

fn pairs<'a>(call: &Call<'a>) -> Result<&'a [[&'a [u8]; 2]]> {
    let (pairs, rest) = call.args[1..].as_chunks();
    rest.is_empty().then_some(pairs).ok_or_else(|| error::arity(call.name()))
}

fn set_many(call: &mut Call) -> Result {
    pairs(call)?.iter().for_each(|[key, value]| store(&mut call.data, key, value, None));
    call.reply.ok();
    Ok(())
}

fn set_many_if_missing(call: &mut Call) -> Result {
    let pairs = pairs(call)?;
    let are_free = pairs.iter().all(|[key, _]| call.data.find(key).is_none());
    if are_free {
        pairs.iter().for_each(|[key, value]| store(&mut call.data, key, value, None));
    }
    call.reply.integer(are_free);
    Ok(())
}

fn length(call: &mut Call) -> Result {
    call.reply.count(call.data.string(call.args[1])?.map_or(0, <[u8]>::len));
    Ok(())
}

fn get_range(call: &mut Call) -> Result {
    let span = Span::parse(call.args[2], call.args[3])?;
    let text = call.data.string(call.args[1])?.filter(|_| !span.is_backwards_from_end());
    let text = text.unwrap_or_default();
    call.reply.bulk(&text[span.of_string(text.len())]);
    Ok(())
}

/// Writes into a string, which grows as needed.
pub fn write(data: &mut Data, key: &[u8], offset: usize, bytes: &[u8]) -> Result {
    if offset.saturating_add(bytes.len()) > data.server.config.max_bulk_bytes {
        return Err(Error::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    let len = data.again(key).map(Entry::size).map(|(bytes, _)| bytes);
    data.admit(offset.saturating_sub(len.unwrap_or(0)), 0)?;
    data.keyspace.write_string(data.db, key, offset, bytes)?;
    if len.is_none() {
        data.announce_new(key);
    }
    encoding::note_edit(data, key);
    Ok(())
}

fn set_range(call: &mut Call) -> Result {
    let (key, part) = (call.args[1], call.args[3]);
    let offset = usize::try_from(integer(call.args[2])?);
    let offset = offset.map_err(|_| Error::new("ERR offset is out of range"))?;
    let mut len = call.data.string(key)?.map_or(0, <[u8]>::len);
    if !part.is_empty() {
        write(&mut call.data, key, offset, part)?;
        call.data.announce(Events::STRING, "setrange", key);
        len = len.max(offset + part.len());
    }
    call.reply.count(len);
    Ok(())
}

fn append(call: &mut Call) -> Result {
    let (key, part) = (call.args[1], call.args[2]);
    let len = call.data.string(key)?.map(<[u8]>::len);
    match len {
        Some(len) => write(&mut call.data, key, len, part)?,
        None => call.data.set_string(key, part, None),
    }
    call.data.announce(Events::STRING, "append", key);
    call.reply.count(len.unwrap_or(0) + part.len());
    Ok(())
}

fn increment(call: &mut Call, amount: i64) -> Result {
    let key = call.args[1];
    let old = call.data.string(key)?.map_or(Ok(0), integer)?;
    let new = old.checked_add(amount).ok_or(OVERFLOW)?;
    call.data.replace_string(key, &Digits::of(new));
    call.data.announce(Events::STRING, "incrby", key);
    call.reply.integer(new);
    Ok(())
}

fn decrement(call: &mut Call) -> Result {
    let amount = integer(call.args[2])?.checked_neg();
    increment(call, amount.ok_or(Error::new("ERR decrement would overflow"))?)
}

fn increment_float(call: &mut Call) -> Result {
    let key = call.args[1];
    let old = call.data.string(key)?.map_or(Some(Extended::ZERO), Extended::parse);
    let (old, amount) = old.zip(Extended::parse(call.args[2])).ok_or(NOT_FLOAT)?;
    let new = old.checked_add(amount).ok_or(NOT_FINITE)?.format();
    call.data.admit(key.len() + new.len(), 0)?;
    call.data.replace_string(key, new.as_bytes());
    call.data.announce(Events::STRING, "incrbyfloat", key);
    call.reply.text(&new);
    Ok(())
}
