//! `CONFIG`.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::error::{Error, SYNTAX};
use super::settings::{SETTINGS, Setting};
use super::table::Counts;
use super::{Call, Family, Result, command};
use crate::engine::server::Stats;
use crate::glob;
use crate::resp::Aggregate;

pub const FAMILY: Family = family! { Server:
    "config" => command::help, -2, [PARENT], [],
        "", "Shows and changes settings.";
    "config|get" => get, -3, [ADMIN ANYTIME], [],
        "pattern...", "Gives the settings whose names match.";
    "config|set" => set, -4, [ADMIN ANYTIME], [],
        "(name value)...", "Changes settings until the service stops.";
    "config|resetstat" => reset_statistics, 2, [ADMIN ANYTIME], [],
        "", "Clears what INFO has counted.";
    "config|rewrite" => |_| Err(Error::new("ERR The server is running without a config file")),
        2, [ADMIN ANYTIME], [],
        "", "Fails, as there is no file of settings.";
    "config|help" => command::help, 2, [LOADING STALE], [],
        "", "Lists these subcommands.";
};

const MAX_VALUE_BYTES: usize = 4 << 10;

/// Every name, with its setting. Some have two.
fn names() -> impl Iterator<Item = (&'static [u8], &'static Setting)> {
    SETTINGS.iter().flat_map(|it| it.names.iter().map(move |name| (name.as_bytes(), it)))
}

fn get(call: &mut Call) -> Result {
    let mut found = Vec::new();
    for (name, setting) in names() {
        // A name that is no pattern is given back as it was spelt.
        let spelling = call.args[2..].iter().find_map(|&word| match word.len() {
            _ if word.eq_ignore_ascii_case(name) => Some(word),
            ..MAX_VALUE_BYTES => glob::matches(&word.to_ascii_lowercase(), name).then_some(name),
            _ => None,
        });
        found.extend(spelling.map(|name| (name, setting)));
    }
    call.reply.begin(Aggregate::Map, found.len());
    for (name, setting) in found {
        call.reply.bulk(name);
        call.reply.bulk(&setting.get(&call.data.server.config));
    }
    Ok(())
}

fn set(call: &mut Call) -> Result {
    let (pairs, []) = call.args[2..].as_chunks() else { return Err(SYNTAX) };
    let failure = |name: &[u8], why: &str| {
        let start = "ERR CONFIG SET failed (possibly related to argument '";
        Error::quoting(start, name, &format!("') - {why}"))
    };
    let mut changes: Vec<(&Setting, &[u8], &[u8])> = Vec::new();
    for &[word, value] in pairs {
        let Some((name, setting)) = names().find(|(name, _)| word.eq_ignore_ascii_case(name))
        else {
            let start = "ERR Unknown option or number of arguments for CONFIG SET - '";
            return Err(Error::quoting(start, word, "'"));
        };
        if setting.is_fixed() {
            return Err(failure(word, "can't set immutable config"));
        }
        if changes.iter().any(|&(_, earlier, _)| earlier == name) {
            return Err(failure(word, "duplicate parameter"));
        }
        changes.push((setting, name, value));
    }
    // All of them change, or none.
    let mut config = call.data.server.config.clone();
    for (setting, name, value) in changes {
        let outcome = match value.len() {
            ..=MAX_VALUE_BYTES => setting.set(&mut config, value),
            _ => Err(String::from("argument is longer than 4 KiB")),
        };
        outcome.map_err(|why| failure(name, &why))?;
    }
    call.data.server.config = config;
    call.reply.ok();
    Ok(())
}

fn reset_statistics(call: &mut Call) -> Result {
    let server = &mut *call.data.server;
    server.stats = Stats::default();
    server.commands.all().for_each(|it| *server.commands.counts_mut(it) = Counts::default());
    call.reply.ok();
    Ok(())
}
