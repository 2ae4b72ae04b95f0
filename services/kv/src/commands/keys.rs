//! Commands on keys of any type.

use super::arguments::{Options, integer_in};
use super::error::{Error, NO_SUCH_KEY, SYNTAX};
use super::{Call, Family, Result, blocking, command, encoding, scan, sort};
use crate::engine::events::Events;
use crate::engine::server::Server;
use crate::glob;
use crate::keyspace::{Db, Found, Kind};
use crate::resp::{Aggregate, Reply};

pub const FAMILY: Family = family! { Generic:
    "del" => delete, -2, [WRITE], [REMOVES.from(1)],
        "key...", "Removes keys.";
    "unlink" => delete, -2, [WRITE FAST], [REMOVES.from(1)],
        "key...", "Removes keys.";
    "exists" => exists, -2, [READONLY FAST], [LOOKS.from(1)],
        "key...", "Counts the keys that exist.";
    "touch" => touch, -2, [READONLY FAST], [LOOKS.from(1)],
        "key...", "Marks keys as used.";
    "type" => kind, 2, [READONLY FAST], [LOOKS.at(1)],
        "key", "Gives the type of a key's value.";
    "keys" => matching, 2, [READONLY DANGEROUS], [],
        "pattern", "Lists the keys that match a pattern.";
    "scan" => scan::keys, -2, [READONLY], [],
        "cursor [MATCH pattern] [COUNT count] [TYPE type]", "Takes one step through the keys.";
    "randomkey" => random, 1, [READONLY], [],
        "", "Gives a key at random.";
    "rename" => |call| rename(call, true), 3, [WRITE], [TAKES.at(1), REPLACES.at(2)],
        "key key", "Gives a key another name.";
    "renamenx" => |call| rename(call, false), 3, [WRITE FAST], [TAKES.at(1), CREATES.at(2)],
        "key key", "Gives a key another name, if that is free.";
    "move" => move_to_database, 3, [WRITE FAST], [EXCHANGES.at(1)],
        "key db", "Moves a key to another database.";
    "copy" => copy, -3, [WRITE DENYOOM], [READS.at(1), REPLACES.at(2)],
        "key key [DB db] [REPLACE]", "Copies a value to another key.";
    "sort" => |call| sort::run(call, true),
        -2, [WRITE DENYOOM UNGROUPED DANGEROUS SORTS], [READS.at(1), READS.somewhere(), REPLACES.somewhere()],
        "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC|DESC] [ALPHA] [STORE key]",
        "Sorts a collection, and gives or stores the result.";
    "sort_ro" => |call| sort::run(call, false),
        -2, [READONLY UNGROUPED DANGEROUS SORTS], [READS.at(1), READS.somewhere()],
        "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC|DESC] [ALPHA]",
        "Sorts a collection and gives the result.";
    "wait" => blocking::wait_for_replicas, 3, [NOSCRIPT UNGROUPED CONNECTION], [],
        "replicas millis", "Waits for replicas, of which there are none.";
    "object" => command::help, -2, [UNGROUPED PARENT], [],
        "", "Looks into a key.";
    "object|encoding" => show_encoding, 3, [READONLY], [LOOKS.at(2)],
        "key", "Names the encoding that Redis would give a value.";
    "object|idletime" => idle_time, 3, [READONLY], [LOOKS.at(2)],
        "key", "Gives the seconds since a key was used.";
    "object|refcount" => references, 3, [READONLY], [LOOKS.at(2)],
        "key", "Counts the keys that share a value.";
    "object|freq" => frequency, 3, [READONLY], [LOOKS.at(2)],
        "key", "Fails, as nothing is evicted by frequency.";
    "object|help" => command::help, 2, [LOADING STALE], [],
        "", "Lists these subcommands.";
};

const SAME_OBJECTS: Error = Error::new("ERR source and destination objects are the same");

pub fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::String => "string",
        Kind::Hash => "hash",
        Kind::List => "list",
        Kind::Set => "set",
        Kind::SortedSet => "zset",
    }
}

pub fn database_index(word: &[u8]) -> Result<i64> {
    integer_in(word, i32::MIN.into()..=i32::MAX.into())
}

pub fn database(index: i64) -> Result<Db> {
    usize::try_from(index).ok().and_then(Db::new).ok_or(Error::new("ERR DB index is out of range"))
}

fn delete(call: &mut Call) -> Result {
    call.reply.count(call.args[1..].iter().filter(|key| call.data.delete(key)).count());
    Ok(())
}

fn exists(call: &mut Call) -> Result {
    call.reply.count(call.args[1..].iter().filter(|key| call.data.peek(key).is_some()).count());
    Ok(())
}

fn touch(call: &mut Call) -> Result {
    call.reply.count(call.args[1..].iter().filter(|key| call.data.find(key).is_some()).count());
    Ok(())
}

fn kind(call: &mut Call) -> Result {
    call.reply.status(call.data.peek(call.args[1]).map_or("none", |it| kind_name(it.kind())));
    Ok(())
}

fn matching(call: &mut Call) -> Result {
    let all = call.data.keyspace.keys(call.data.db).iter();
    let live = all.filter(|(_, entry)| !call.data.is_due(entry)).map(|(key, _)| &**key);
    call.reply.bulks(Aggregate::Array, live.filter(|key| glob::selects(call.args[1], key)));
    Ok(())
}

fn random(call: &mut Call) -> Result {
    let data = &mut call.data;
    while let len @ 1.. = data.keyspace.len(data.db) {
        let key = data.keyspace.keys(data.db).at(data.server.rng.usize(..len)).0.clone();
        data.expire(&key);
        if data.again(&key).is_some() {
            call.reply.bulk(&key);
            return Ok(());
        }
    }
    call.reply.null();
    Ok(())
}

fn rename(call: &mut Call, replaces: bool) -> Result {
    let (data, old, new) = (&mut call.data, call.args[1], call.args[2]);
    data.find(old).ok_or(NO_SUCH_KEY)?;
    let renames = old != new && (data.find(new).is_none() || replaces);
    if renames {
        if new.len() > old.len() {
            data.admit(new.len(), 0)?;
        }
        data.keyspace.rename(data.db, old, data.db, new);
        data.announce_new(new);
        data.announce(Events::GENERIC, "rename_from", old);
        data.announce(Events::GENERIC, "rename_to", new);
    }
    if replaces {
        call.reply.ok()
    } else {
        call.reply.integer(renames)
    }
    Ok(())
}

fn move_to_database(call: &mut Call) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    let target = database(database_index(call.args[2])?)?;
    if target == data.db {
        return Err(SAME_OBJECTS);
    }
    let moves = data.find(key).is_some() && data.reborrow(target).find(key).is_none();
    if moves {
        data.keyspace.rename(data.db, key, target, key);
        data.reborrow(target).announce_new(key);
        data.announce(Events::GENERIC, "move_from", key);
        data.reborrow(target).announce(Events::GENERIC, "move_to", key);
    }
    call.reply.integer(moves);
    Ok(())
}

fn copy(call: &mut Call) -> Result {
    let (data, from, to) = (&mut call.data, call.args[1], call.args[2]);
    let (mut db, mut replaces, mut options) = (data.db, false, Options(&call.args[3..]));
    while let Some(option) = options.next() {
        match &*option {
            b"replace" => replaces = true,
            b"db" => db = database(database_index(options.value()?)?)?,
            _ => return Err(SYNTAX),
        }
    }
    if (db, to) == (data.db, from) {
        return Err(SAME_OBJECTS);
    }
    data.is_reading = true;
    let size = data.find(from).map(|found| found.entry.size());
    let size = size.filter(|_| data.reborrow(db).find(to).is_none() || replaces);
    if let Some((bytes, elements)) = size {
        data.admit(to.len() + bytes, elements)?;
        let Found { value, entry } = data.keyspace.get(data.db, from).ok_or(NO_SUCH_KEY)?;
        let (value, deadline, marks) = (value.clone(), entry.deadline(), entry.marks.get());
        let mut target = data.reborrow(db);
        target.keyspace.put(db, to, value, deadline);
        target.again(to).into_iter().for_each(|entry| entry.marks.set(marks));
        target.announce_new(to);
        target.announce(Events::GENERIC, "copy_to", to);
    }
    call.reply.integer(size.is_some());
    Ok(())
}

/// Answers a subcommand of `OBJECT`, which is no use of the key.
fn inspect(call: &mut Call, answer: impl FnOnce(&mut Reply, &Server, Found) -> Result) -> Result {
    let (data, key) = (&mut call.data, call.args[2]);
    data.peek(key);
    match data.keyspace.get(data.db, key) {
        Some(found) => answer(call.reply, data.server, found)?,
        None => call.reply.null(),
    }
    Ok(())
}

fn show_encoding(call: &mut Call) -> Result {
    inspect(call, |reply, server, found| {
        reply.text(encoding::name(&server.config, found.entry, found.value));
        Ok(())
    })
}

fn idle_time(call: &mut Call) -> Result {
    inspect(call, |reply, server, found| {
        // A key that was loaded at the start has no mark yet.
        let used = found.entry.marks.get().used.max((server.started.0 / 1000) as u32);
        reply.integer(server.seconds.saturating_sub(used));
        Ok(())
    })
}

fn references(call: &mut Call) -> Result {
    inspect(call, |reply, _, _| {
        reply.count(1);
        Ok(())
    })
}

fn frequency(call: &mut Call) -> Result {
    inspect(call, |_, _, _| {
        Err(Error::new(
            "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please \
             note that when switching between policies at runtime LRU and LFU data will take \
             some time to adjust.",
        ))
    })
}
