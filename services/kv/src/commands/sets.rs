//! Commands on sets.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::arguments::{Options, cardinality_limit, count, key_count};
use super::error::{Error, SYNTAX};
use super::random::Draw;
use super::{Call, Family, Result, borrow, collect, encoding, scan};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::keyspace::{Entry, Value};
use crate::number::parse_integer;
use crate::resp::{Aggregate, Args, Reply};
use crate::value::{Bytes, Set};

pub const FAMILY: Family = family! { Set:
    "sadd" => add, -3, [WRITE DENYOOM FAST], [ADDS.at(1)],
        "key member...", "Adds members.";
    "srem" => remove, -3, [WRITE FAST], [TRIMS.at(1)],
        "key member...", "Removes members.";
    "smove" => transfer, 4, [WRITE FAST], [TAKES.at(1), ADDS.at(2)],
        "key key member", "Moves a member to another set.";
    "spop" => pop, -2, [WRITE FAST], [TAKES.at(1)],
        "key [count]", "Takes members at random.";
    "srandmember" => random, -2, [READONLY], [READS.at(1)],
        "key [count]", "Gives members at random.";
    "scard" => length, 2, [READONLY FAST], [LOOKS.at(1)],
        "key", "Counts the members.";
    "sismember" => contains, 3, [READONLY FAST], [LOOKS.at(1)],
        "key member", "Tells whether something is a member.";
    "smismember" => contains_each, -3, [READONLY FAST], [READS.at(1)],
        "key member...", "Tells which of these are members.";
    "smembers" => |call| combine(call, Operator::Intersection), 2, [READONLY], [READS.at(1)],
        "key", "Gives all members.";
    "sscan" => |call| scan::collection(call, |data, key| data.set(key).map(drop)),
        -3, [READONLY], [READS.at(1)],
        "key cursor [MATCH pattern] [COUNT count]", "Takes one step through the members.";
    "sinter" => |call| combine(call, Operator::Intersection), -2, [READONLY], [READS.from(1)],
        "key...", "Gives the members that all the sets have.";
    "sunion" => |call| combine(call, Operator::Union), -2, [READONLY], [READS.from(1)],
        "key...", "Gives the members that any of the sets has.";
    "sdiff" => |call| combine(call, Operator::Difference), -2, [READONLY], [READS.from(1)],
        "key...", "Gives the members that only the first set has.";
    "sinterstore" => |call| store(call, Operator::Intersection),
        -3, [WRITE DENYOOM], [UPDATES.at(1), READS.from(2)],
        "key key...", "Stores an intersection in the first key.";
    "sunionstore" => |call| store(call, Operator::Union),
        -3, [WRITE DENYOOM], [REPLACES.at(1), READS.from(2)],
        "key key...", "Stores a union in the first key.";
    "sdiffstore" => |call| store(call, Operator::Difference),
        -3, [WRITE DENYOOM], [REPLACES.at(1), READS.from(2)],
        "key key...", "Stores a difference in the first key.";
    "sintercard" => count_intersection, -3, [READONLY], [READS.counted(1)],
        "numkeys key... [LIMIT limit]", "Counts the members that all the sets have.";
};

/// Up to this many integers are given in ascending order, as Redis does by default.
const SORTED_INTEGERS: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Intersection,
    Union,
    Difference,
}

pub fn give<'a>(reply: &mut Reply, kind: Aggregate, mut members: impl Iterator<Item = &'a [u8]>) {
    let mut first: Vec<_> = members.by_ref().take(SORTED_INTEGERS + 1).collect();
    if first.len() <= SORTED_INTEGERS && first.iter().all(|it| parse_integer(it).is_some()) {
        first.sort_by_cached_key(|member| parse_integer(member));
    }
    reply.bulks(kind, first.into_iter().chain(members));
}

/// Returns how many are new.
fn insert(data: &mut Data, key: &[u8], members: Args) -> usize {
    data.prepare(key);
    let added = members.iter().filter(|member| data.keyspace.set_add(data.db, key, member)).count();
    if added > 0 {
        encoding::note_growth(data, key, members.iter().copied());
        data.announce(Events::SET, "sadd", key);
    }
    added
}

/// Returns how many were members.
fn delete(data: &mut Data, key: &[u8], members: Args) -> usize {
    let removed = members.iter().filter(|it| data.keyspace.set_remove(data.db, key, it)).count();
    if removed > 0 {
        data.announce_removal(Events::SET, "srem", key);
    }
    removed
}

fn add(call: &mut Call) -> Result {
    call.data.set(call.args[1])?;
    call.reply.count(insert(&mut call.data, call.args[1], &call.args[2..]));
    Ok(())
}

fn remove(call: &mut Call) -> Result {
    call.data.set(call.args[1])?;
    call.reply.count(delete(&mut call.data, call.args[1], &call.args[2..]));
    Ok(())
}

fn transfer(call: &mut Call) -> Result {
    let (data, source, target, member) = (&mut call.data, call.args[1], call.args[2], call.args[3]);
    data.expire(source);
    data.expire(target);
    let is_member = data.set(source)?.map(|set| set.contains(member));
    if is_member.is_some() {
        data.set(target)?;
    }
    if is_member == Some(true) && source != target {
        data.admit(target.len() + member.len(), 1)?;
        delete(data, source, &[member]);
        insert(data, target, &[member]);
    }
    call.reply.integer(is_member == Some(true));
    Ok(())
}

fn pop(call: &mut Call) -> Result {
    let key = call.args[1];
    let count = match call.args[2..] {
        [] => None,
        [word] => Some(count(word)?),
        _ => return Err(SYNTAX),
    };
    let taken = call.data.set(key)?.map_or(0, Set::len).min(count.unwrap_or(1));
    match count {
        Some(_) => call.reply.begin(Aggregate::Set, taken),
        None if taken == 0 => call.reply.null(),
        None => {}
    }
    for _ in 0..taken {
        let data = &mut call.data;
        let Some(set) = data.keyspace.peek(data.db, key).and_then(Entry::as_set) else { break };
        let member = set.at(data.server.rng.usize(..set.len())).0.clone();
        call.reply.bulk(&member);
        if call.is_undeliverable() {
            break;
        }
        call.data.keyspace.set_remove(call.data.db, key, &member);
    }
    if taken > 0 {
        call.data.announce_removal(Events::SET, "spop", key);
    }
    Ok(())
}

fn random(call: &mut Call) -> Result {
    Draw::parse(call, None)?.answer(call.reply, call.data.set(call.args[1])?, |_, ()| ())
}

fn length(call: &mut Call) -> Result {
    call.reply.count(call.data.set(call.args[1])?.map_or(0, Set::len));
    Ok(())
}

fn contains(call: &mut Call) -> Result {
    let set = call.data.set(call.args[1])?;
    for member in &call.args[2..] {
        call.reply.integer(set.is_some_and(|set| set.contains(member)));
    }
    Ok(())
}

fn contains_each(call: &mut Call) -> Result {
    call.reply.array(call.args.len() - 2);
    contains(call)
}

/// Looks up sets, which may be missing.
fn operands<'a>(data: &'a mut Data, keys: Args) -> Result<Vec<Option<&'a Set>>> {
    data.is_reading = true;
    keys.iter().try_for_each(|key| data.set(key).map(drop))?;
    collect(keys.iter().map(|key| data.again(key).and_then(Entry::as_set)))
}

/// The members of an intersection, or else of a difference.
fn sift(mut sets: Vec<Option<&Set>>, in_all: bool) -> impl Iterator<Item = &Bytes> {
    if in_all {
        sets.sort_unstable_by_key(|set| set.map_or(0, Set::len));
    }
    sets[0].into_iter().flat_map(Set::keys).filter(move |member| {
        sets[1..].iter().all(|set| set.is_some_and(|set| set.contains(member)) == in_all)
    })
}

fn gather<'a>(members: impl Iterator<Item = &'a Bytes>) -> Result<Set> {
    let mut set = Set::default();
    for member in members {
        if set.insert_shared(member, ()).is_none() {
            borrow(0, 1)?;
        }
    }
    Ok(set)
}

fn union(sets: Vec<Option<&Set>>) -> Result<Set> {
    gather(sets.into_iter().flatten().flat_map(Set::keys))
}

fn combine(call: &mut Call, operator: Operator) -> Result {
    let sets = operands(&mut call.data, &call.args[1..])?;
    if operator == Operator::Union {
        give(call.reply, Aggregate::Set, union(sets)?.keys().map(|member| &**member));
    } else {
        let members = sift(sets, operator == Operator::Intersection);
        give(call.reply, Aggregate::Set, members.map(|member| &**member));
    }
    Ok(())
}

fn store(call: &mut Call, operator: Operator) -> Result {
    let (target, sets) = (call.args[1], operands(&mut call.data, &call.args[2..])?);
    let (result, event) = match operator {
        Operator::Intersection => (gather(sift(sets, true))?, "sinterstore"),
        Operator::Union => (union(sets)?, "sunionstore"),
        Operator::Difference => (gather(sift(sets, false))?, "sdiffstore"),
    };
    let bytes = result.keys().map(|member| member.len()).sum::<usize>();
    call.data.admit(target.len() + bytes, result.len())?;
    call.reply.count(result.len());
    call.data.store(target, Value::Set(Box::new(result)), Events::SET, event);
    Ok(())
}

fn count_intersection(call: &mut Call) -> Result {
    let too_many = Error::new("ERR Number of keys can't be greater than number of args");
    let (keys, rest) = call.args[2..].split_at_checked(key_count(call.args[1])?).ok_or(too_many)?;
    let (mut limit, mut options) = (usize::MAX, Options(rest));
    while let Some(option) = options.next() {
        let (b"limit", word) = (&*option, options.value()?) else { return Err(SYNTAX) };
        limit = cardinality_limit(word)?;
    }
    call.reply.count(sift(operands(&mut call.data, keys)?, true).take(limit).count());
    Ok(())
}
