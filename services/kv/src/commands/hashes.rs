//! Commands on hashes.

use super::arguments::integer;
use super::error::{self, Error, NOT_FINITE, NOT_FLOAT, OVERFLOW};
use super::random::Draw;
use super::{Call, Family, Result, encoding, scan};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::number::{Digits, Extended, parse_integer};
use crate::resp::Aggregate;

pub const FAMILY: Family = family! { Hash:
    "hset" => |call| set(call).map(|added| call.reply.count(added)),
        -4, [WRITE DENYOOM FAST], [UPDATES.at(1)],
        "key (field value)...", "Stores fields, and counts the new ones.";
    "hmset" => |call| set(call).map(|_| call.reply.ok()), -4, [WRITE DENYOOM FAST], [UPDATES.at(1)],
        "key (field value)...", "Stores fields.";
    "hsetnx" => set_if_missing, 4, [WRITE DENYOOM FAST], [ADDS.at(1)],
        "key field value", "Stores a field that does not exist yet.";
    "hget" => get, 3, [READONLY FAST], [READS.at(1)],
        "key field", "Gives a field's value.";
    "hmget" => get_many, -3, [READONLY FAST], [READS.at(1)],
        "key field...", "Gives the values of several fields.";
    "hgetall" => get_all, 2, [READONLY], [READS.at(1)],
        "key", "Gives all fields and values.";
    "hkeys" => fields, 2, [READONLY], [READS.at(1)],
        "key", "Gives all fields.";
    "hvals" => values, 2, [READONLY], [READS.at(1)],
        "key", "Gives all values.";
    "hdel" => delete, -3, [WRITE FAST], [TRIMS.at(1)],
        "key field...", "Removes fields.";
    "hlen" => length, 2, [READONLY FAST], [LOOKS.at(1)],
        "key", "Counts the fields.";
    "hstrlen" => value_length, 3, [READONLY FAST], [LOOKS.at(1)],
        "key field", "Counts the bytes of a field's value.";
    "hexists" => exists, 3, [READONLY FAST], [LOOKS.at(1)],
        "key field", "Tells whether a field exists.";
    "hincrby" => increment, 4, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key field amount", "Adds to an integer in a field.";
    "hincrbyfloat" => increment_float, 4, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key field amount", "Adds to a decimal number in a field.";
    "hrandfield" => random, -2, [READONLY], [READS.at(1)],
        "key [count [WITHVALUES]]", "Gives fields at random.";
    "hscan" => |call| scan::collection(call, |data, key| data.hash(key).map(drop)),
        -3, [READONLY], [READS.at(1)],
        "key cursor [MATCH pattern] [COUNT count]", "Takes one step through the fields.";
};

/// The value of the field that a command names after its key.
fn named<'a>(data: &'a mut Data, args: &[&[u8]]) -> Result<Option<&'a [u8]>> {
    Ok(data.hash(args[1])?.and_then(|hash| hash.get(args[2])).map(|value| &**value))
}

/// Returns how many fields are new.
fn store(data: &mut Data, key: &[u8], pairs: &[[&[u8]; 2]], event: &str) -> usize {
    data.prepare(key);
    let added =
        pairs.iter().filter(|[name, value]| data.keyspace.hash_set(data.db, key, name, value));
    let added = added.count();
    encoding::note_growth(data, key, pairs.as_flattened().iter().copied());
    data.announce(Events::HASH, event, key);
    added
}

fn set(call: &mut Call) -> Result<usize> {
    let (pairs, []) = call.args[2..].as_chunks() else { return Err(error::arity(call.name())) };
    call.data.hash(call.args[1])?;
    Ok(store(&mut call.data, call.args[1], pairs, "hset"))
}

fn set_if_missing(call: &mut Call) -> Result {
    let is_missing = named(&mut call.data, call.args)?.is_none();
    if is_missing {
        store(&mut call.data, call.args[1], &[[call.args[2], call.args[3]]], "hset");
    }
    call.reply.integer(is_missing);
    Ok(())
}

fn get(call: &mut Call) -> Result {
    call.reply.optional(named(&mut call.data, call.args)?);
    Ok(())
}

fn get_many(call: &mut Call) -> Result {
    let hash = call.data.hash(call.args[1])?;
    call.reply.array(call.args.len() - 2);
    for field in &call.args[2..] {
        call.reply.optional(hash.and_then(|hash| hash.get(field)).map(|value| &**value));
    }
    Ok(())
}

fn get_all(call: &mut Call) -> Result {
    let hash = call.data.hash(call.args[1])?;
    call.reply.begin(Aggregate::Map, hash.map_or(0, |hash| hash.len()));
    for (field, value) in hash.into_iter().flat_map(|hash| hash.iter()) {
        call.reply.bulk(field);
        call.reply.bulk(value);
    }
    Ok(())
}

fn fields(call: &mut Call) -> Result {
    let fields = call.data.hash(call.args[1])?.into_iter().flat_map(|hash| hash.keys());
    call.reply.bulks(Aggregate::Array, fields.map(|field| &**field));
    Ok(())
}

fn values(call: &mut Call) -> Result {
    let pairs = call.data.hash(call.args[1])?.into_iter().flat_map(|hash| hash.iter());
    call.reply.bulks(Aggregate::Array, pairs.map(|(_, value)| &**value));
    Ok(())
}

fn delete(call: &mut Call) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    data.hash(key)?;
    let fields = call.args[2..].iter();
    let removed = fields.filter(|field| data.keyspace.hash_remove(data.db, key, field)).count();
    if removed > 0 {
        data.announce_removal(Events::HASH, "hdel", key);
    }
    call.reply.count(removed);
    Ok(())
}

fn length(call: &mut Call) -> Result {
    call.reply.count(call.data.hash(call.args[1])?.map_or(0, |hash| hash.len()));
    Ok(())
}

fn value_length(call: &mut Call) -> Result {
    call.reply.count(named(&mut call.data, call.args)?.map_or(0, <[u8]>::len));
    Ok(())
}

fn exists(call: &mut Call) -> Result {
    call.reply.integer(named(&mut call.data, call.args)?.is_some());
    Ok(())
}

fn increment(call: &mut Call) -> Result {
    let amount = integer(call.args[3])?;
    let old = named(&mut call.data, call.args)?.map_or(Some(0), parse_integer);
    let old = old.ok_or(Error::new("ERR hash value is not an integer"))?;
    let new = old.checked_add(amount).ok_or(OVERFLOW)?;
    store(&mut call.data, call.args[1], &[[call.args[2], &Digits::of(new)]], "hincrby");
    call.reply.integer(new);
    Ok(())
}

fn increment_float(call: &mut Call) -> Result {
    let (key, field) = (call.args[1], call.args[2]);
    let amount = Extended::parse(call.args[3]).ok_or(NOT_FLOAT)?;
    if !amount.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    let old = named(&mut call.data, call.args)?.map_or(Some(Extended::ZERO), Extended::parse);
    let old = old.ok_or(Error::new("ERR hash value is not a float"))?;
    let new = old.checked_add(amount).ok_or(NOT_FINITE)?.format();
    call.data.admit(key.len() + field.len() + new.len(), 1)?;
    store(&mut call.data, key, &[[field, new.as_bytes()]], "hincrbyfloat");
    call.reply.text(&new);
    Ok(())
}

fn random(call: &mut Call) -> Result {
    let draw = Draw::parse(call, Some("withvalues"))?;
    draw.answer(call.reply, call.data.hash(call.args[1])?, |reply, value| reply.bulk(value))
}
