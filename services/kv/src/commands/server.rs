//! Commands on whole databases, and on the server.

use super::arguments::{Options, choice, integer};
use super::error::{self, Error, SYNTAX};
use super::{Call, Family, Result, command, info, keys, monitor, nothing_to_do};
use crate::engine::data::Data;
use crate::keyspace::Db;
use crate::number::Digits;
use crate::resp::Args;

pub const FAMILY: Family = family! { Server:
    "dbsize" => size, 1, [READONLY FAST KEYSPACE], [],
        "", "Counts the keys of this database.";
    "flushdb" => |call| flush(call, [call.data.db]), -1, [WRITE KEYSPACE DANGEROUS], [],
        "[ASYNC|SYNC]", "Removes the keys of this database.";
    "flushall" => |call| flush(call, Db::all()), -1, [WRITE KEYSPACE DANGEROUS], [],
        "[ASYNC|SYNC]", "Removes the keys of all databases.";
    "swapdb" => swap, 3, [WRITE FAST KEYSPACE DANGEROUS], [],
        "db db", "Exchanges the keys of two databases.";
    "info" => info::run, -1, [LOADING STALE DANGEROUS], [],
        "[section]...", "Gives figures about the server.";
    "time" => time, 1, [LOADING STALE FAST], [],
        "", "Gives the time, in Unix seconds and microseconds.";
    "role" => role, 1, [ANYTIME FAST DANGEROUS], [],
        "", "Says that this is a master without replicas.";
    "monitor" => monitor::start, 1, [ADMIN ANYTIME], [],
        "", "Shows every command that runs from now on.";
    "save" => nothing_to_do, 1, [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI], [],
        "", "Succeeds, as every write is already durable.";
    "bgsave" => save_in_background, -1, [ADMIN NOSCRIPT NO_ASYNC_LOADING], [],
        "[SCHEDULE]", "Succeeds, as every write is already durable.";
    "bgrewriteaof" => rewrite_log, 1, [ADMIN NOSCRIPT NO_ASYNC_LOADING], [],
        "", "Succeeds, as the log is compacted all the time.";
    "lastsave" => last_save, 1, [LOADING STALE FAST DANGEROUS], [],
        "", "Gives the time, as every write is already durable.";
    "memory" => command::help, -2, [PARENT], [],
        "", "Shows what takes memory.";
    "memory|usage" => memory_usage, -3, [READONLY], [LOOKS.at(2)],
        "key [SAMPLES count]", "Estimates the bytes that a key takes.";
    "memory|help" => command::help, 2, [LOADING STALE], [],
        "", "Lists these subcommands.";
};

pub const FUNCTIONS: Family = family! { Scripting:
    "function" => command::help, -2, [UNGROUPED PARENT], [],
        "", "Manages functions, of which there are none.";
    "function|flush" => flush_functions, -2, [WRITE NOSCRIPT], [],
        "[ASYNC|SYNC]", "Succeeds, as there are no functions.";
    "function|help" => command::help, 2, [LOADING STALE], [],
        "", "Lists these subcommands.";
};

fn size(call: &mut Call) -> Result {
    call.reply.count(call.data.keyspace.len(call.data.db));
    Ok(())
}

fn flush_mode(words: Args) -> Result {
    match words {
        [] => Ok(()),
        [word] => choice(word, &[("sync", ()), ("async", ())]),
        _ => Err(SYNTAX),
    }
}

/// Tells the watchers of a database that the keys of these databases are about to go or come.
fn touch_all(data: &mut Data, watched: Db, changing: &[Db]) {
    let (keyspace, now) = (&*data.keyspace, data.server.now);
    data.server.watches.touch_if(watched, |key| {
        let mut entries = changing.iter().filter_map(|&db| Some((db, keyspace.peek(db, key)?)));
        entries.any(|(db, entry)| db == watched || entry.deadline().is_none_or(|last| last >= now))
    });
}

fn flush(call: &mut Call, databases: impl IntoIterator<Item = Db>) -> Result {
    flush_mode(&call.args[1..])?;
    for db in databases {
        touch_all(&mut call.data, db, &[db]);
        call.data.keyspace.flush(db);
    }
    call.reply.ok();
    Ok(())
}

fn swap(call: &mut Call) -> Result {
    let index = |word, error| keys::database_index(word).map_err(|_| Error::new(error));
    let first = index(call.args[1], "ERR invalid first DB index")?;
    let second = index(call.args[2], "ERR invalid second DB index")?;
    let both = [keys::database(first)?, keys::database(second)?];
    if both[0] != both[1] {
        for db in both {
            touch_all(&mut call.data, db, &both);
            call.data.server.waiters.signal_all(db);
        }
        call.data.keyspace.swap(both[0], both[1]);
    }
    call.reply.ok();
    Ok(())
}

fn time(call: &mut Call) -> Result {
    let time = call.data.server.time;
    call.reply.array(2);
    call.reply.bulk(&Digits::of(time.as_secs() as i64));
    call.reply.bulk(&Digits::of(time.subsec_micros().into()));
    Ok(())
}

fn role(call: &mut Call) -> Result {
    call.reply.array(3);
    call.reply.text("master");
    call.reply.count(0);
    call.reply.array(0);
    Ok(())
}

fn save_in_background(call: &mut Call) -> Result {
    match call.args[1..] {
        [] => {}
        [word] => choice(word, &[("schedule", ())])?,
        _ => return Err(SYNTAX),
    }
    call.reply.status("Background saving started");
    Ok(())
}

fn rewrite_log(call: &mut Call) -> Result {
    call.reply.status("Background append only file rewriting started");
    Ok(())
}

fn last_save(call: &mut Call) -> Result {
    call.reply.integer(call.data.server.seconds);
    Ok(())
}

fn memory_usage(call: &mut Call) -> Result {
    let (key, mut options) = (call.args[2], Options(&call.args[3..]));
    while let Some(option) = options.next() {
        if *option != *b"samples" || integer(options.value()?)? < 0 {
            return Err(SYNTAX);
        }
    }
    call.data.is_reading = false;
    match call.data.peek(key) {
        Some(entry) => call.reply.count(entry.usage(key).memory_bytes as usize),
        None => call.reply.null(),
    }
    Ok(())
}

fn flush_functions(call: &mut Call) -> Result {
    if call.args.len() > 3 {
        return Err(error::subcommand_syntax(call.args));
    }
    flush_mode(&call.args[2..])
        .map_err(|_| Error::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"))?;
    nothing_to_do(call)
}
