//! `COMMAND` and `HELP`: what the table says about each command.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::arguments::keyword;
use super::error::{Error, SYNTAX};
use super::key_spec::{CHANNEL, EXCHANGES, KeySpec, Place, READS, REPLACES, Use, VARIES};
use super::table::{Group, Spec};
use super::{Call, CommandId, Commands, Family, Flags, Result, syntax};
use crate::glob;
use crate::resp::{Aggregate, Args, Reply};

pub const FAMILY: Family = family! { Server:
    "command" => describe, -1, [LOADING STALE CONNECTION PARENT], [],
        "", "Describes all commands.";
    "command|info" => describe, -2, [LOADING STALE CONNECTION], [],
        "[name]...", "Describes these commands, or all.";
    "command|docs" => document, -2, [LOADING STALE CONNECTION], [],
        "[name]...", "Gives the purpose and syntax of these commands, or of all.";
    "command|count" => count, 2, [LOADING STALE CONNECTION], [],
        "", "Counts the commands.";
    "command|list" => list, -2, [LOADING STALE CONNECTION], [],
        "[FILTERBY (MODULE name|ACLCAT category|PATTERN pattern)]", "Names the commands.";
    "command|getkeys" => |call| give_keys(call, false), -4, [LOADING STALE CONNECTION], [],
        "command argument...", "Picks the keys out of a command.";
    "command|getkeysandflags" => |call| give_keys(call, true), -4, [LOADING STALE CONNECTION], [],
        "command argument...", "Picks the keys out of a command, with what it does to each.";
    "command|help" => help, 2, [LOADING STALE CONNECTION], [],
        "", "Lists these subcommands.";
};

fn group_name(group: Group) -> &'static str {
    match group {
        Group::String => "string",
        Group::Bitmap => "bitmap",
        Group::Generic => "generic",
        Group::Hash => "hash",
        Group::List => "list",
        Group::Set => "set",
        Group::SortedSet => "sorted-set",
        Group::Transactions => "transactions",
        Group::PubSub => "pubsub",
        Group::Connection => "connection",
        Group::Server => "server",
        Group::Scripting => "scripting",
    }
}

fn categories(commands: &Commands, command: CommandId) -> Vec<&'static str> {
    let is = |flags| commands.flags(command).intersects(flags);
    let among = |group| commands.group(command) == group && !is(Flags::UNGROUPED);
    let all = [
        (among(Group::Generic) || is(Flags::KEYSPACE), "@keyspace"),
        (is(Flags::READONLY), "@read"),
        (is(Flags::WRITE), "@write"),
        (among(Group::Set) || is(Flags::SORTS), "@set"),
        (among(Group::SortedSet) || is(Flags::SORTS), "@sortedset"),
        (among(Group::List) || is(Flags::SORTS), "@list"),
        (among(Group::Hash), "@hash"),
        (among(Group::String), "@string"),
        (among(Group::Bitmap), "@bitmap"),
        (is(Flags::PUBSUB), "@pubsub"),
        (is(Flags::ADMIN), "@admin"),
        (is(Flags::FAST), "@fast"),
        (!is(Flags::FAST), "@slow"),
        (is(Flags::BLOCKING), "@blocking"),
        (is(Flags::ADMIN | Flags::DANGEROUS), "@dangerous"),
        (among(Group::Connection) || is(Flags::CONNECTION), "@connection"),
        (among(Group::Transactions), "@transaction"),
        (among(Group::Scripting), "@scripting"),
    ];
    all.into_iter().filter_map(|(applies, name)| applies.then_some(name)).collect()
}

fn flag_names(spec: &Spec) -> Vec<String> {
    let names = |flags: Flags| flags.iter_names().map(|(name, _)| name.to_ascii_lowercase());
    let early = spec.flags & Flags::from_bits_retain(Flags::ALLOW_BUSY.bits() - 1);
    let is_movable = spec.keys.iter().any(|key| !matches!(key.place, Place::Range { .. }));
    let movable = is_movable.then(|| "movablekeys".into());
    names(early).chain(movable).chain(names(spec.flags & Flags::ALLOW_BUSY)).collect()
}

/// The first key, the last and the step, as clients from before Redis 7 read them.
fn key_range(spec: &Spec) -> [i64; 3] {
    let mut ranges = spec.keys.iter().filter_map(|key| match key.place {
        Place::Range { first, last, step } => {
            let (first, last) = (i64::from(first), i64::from(last));
            Some([first, if last < 0 { last } else { first + last }, step.into()])
        }
        _ => None,
    });
    let [first, last, step] = ranges.next().unwrap_or_default();
    [first, ranges.next_back().map_or(last, |[_, last, _]| last), step]
}

fn give_key_spec(reply: &mut Reply, key: &KeySpec) {
    let search = |reply: &mut Reply, title, kind, fields: &[(&str, i64)]| {
        reply.text(title);
        reply.begin(Aggregate::Map, 2);
        ["type", kind, "spec"].into_iter().for_each(|text| reply.text(text));
        reply.begin(Aggregate::Map, fields.len());
        for &(name, number) in fields {
            reply.text(name);
            reply.integer(number);
        }
    };
    reply.begin(Aggregate::Map, 3);
    reply.text("flags");
    reply.statuses(key.usage.0);
    match key.place {
        Place::Range { first: index, .. } | Place::Counted(index) => {
            search(reply, "begin_search", "index", &[("index", index.into())]);
        }
        Place::Unknown => search(reply, "begin_search", "unknown", &[]),
    }
    let (kind, fields): (_, &[_]) = match key.place {
        Place::Range { last, step, .. } => {
            ("range", &[("lastkey", last.into()), ("keystep", step.into()), ("limit", 0)])
        }
        Place::Counted(_) => ("keynum", &[("keynumidx", 0), ("firstkey", 1), ("keystep", 1)]),
        Place::Unknown => ("unknown", &[]),
    };
    search(reply, "find_keys", kind, fields);
}

fn give_description(reply: &mut Reply, commands: &Commands, command: CommandId) {
    let spec = commands.spec(command);
    reply.array(10);
    reply.text(spec.name);
    reply.integer(spec.arity);
    reply.statuses(&flag_names(spec));
    key_range(spec).into_iter().for_each(|number| reply.integer(number));
    reply.statuses(&categories(commands, command));
    // Tips, which are for the clients of a cluster.
    reply.begin(Aggregate::Set, 0);
    reply.begin(Aggregate::Set, spec.keys.len());
    spec.keys.iter().for_each(|key| give_key_spec(reply, key));
    match commands.under(Some(command)).count() {
        0 => reply.begin(Aggregate::Set, 0),
        count => reply.array(count),
    }
    commands.under(Some(command)).for_each(|child| give_description(reply, commands, child));
}

/// The commands that the request names, or else all.
fn chosen(commands: &Commands, args: Args) -> impl Iterator<Item = Option<CommandId>> + Clone {
    let names = args.get(2..).unwrap_or_default();
    let all = commands.under(None).filter(|_| names.is_empty()).map(Some);
    names.iter().map(|name| commands.named(name)).chain(all)
}

fn describe(call: &mut Call) -> Result {
    let commands = &call.data.server.commands;
    call.reply.array(chosen(commands, call.args).count());
    for command in chosen(commands, call.args) {
        match command {
            Some(command) => give_description(call.reply, commands, command),
            None => call.reply.null(),
        }
    }
    Ok(())
}

fn give_docs(reply: &mut Reply, commands: &Commands, chosen: &mut dyn Iterator<Item = CommandId>) {
    let (start, mut count) = (reply.position(), 0);
    for command in chosen {
        let spec = commands.spec(command);
        let arguments = syntax::sequence(&mut { spec.syntax });
        let is_parent = spec.flags.contains(Flags::PARENT);
        reply.text(spec.name);
        reply.begin(Aggregate::Map, 2 + usize::from(is_parent || !arguments.is_empty()));
        let group = group_name(commands.group(command));
        ["summary", spec.summary, "group", group].into_iter().for_each(|text| reply.text(text));
        if is_parent {
            reply.text("subcommands");
            give_docs(reply, commands, &mut commands.under(Some(command)));
        } else if !arguments.is_empty() {
            reply.text("arguments");
            syntax::give(reply, &arguments);
        }
        count += 1;
    }
    reply.enclose(start, Aggregate::Map, count);
}

fn document(call: &mut Call) -> Result {
    let commands = &call.data.server.commands;
    give_docs(call.reply, commands, &mut chosen(commands, call.args).flatten());
    Ok(())
}

fn count(call: &mut Call) -> Result {
    call.reply.count(call.data.server.commands.under(None).count());
    Ok(())
}

fn list(call: &mut Call) -> Result {
    let commands = &call.data.server.commands;
    let (filter, wanted) = match call.args[2..] {
        [] => (keyword(b"pattern"), &b"*"[..]),
        [by, filter, wanted] if by.eq_ignore_ascii_case(b"filterby") => (keyword(filter), wanted),
        _ => return Err(SYNTAX),
    };
    let mut wanted = super::copy(wanted)?;
    wanted.make_ascii_lowercase();
    let name = |command| commands.spec(command).name.as_bytes();
    let is_wanted: &dyn Fn(&CommandId) -> bool = match &*filter {
        b"pattern" => &|&it| glob::matches(&wanted, name(it)),
        b"aclcat" => &|&it| categories(commands, it).iter().any(|it| it.as_bytes()[1..] == wanted),
        b"module" => &|_| false,
        _ => return Err(SYNTAX),
    };
    call.reply.bulks(Aggregate::Array, commands.all().filter(is_wanted).map(name));
    Ok(())
}

/// What `SET` or `BITFIELD` does to its key with these options.
fn actual_use(name: &str, args: Args) -> Use {
    let has = |from: usize, option: &str| {
        args[from..].iter().any(|word| word.eq_ignore_ascii_case(option.as_bytes()))
    };
    match name {
        "set" if !has(3, "get") => REPLACES,
        "bitfield" if !has(2, "set") && !has(2, "incrby") => READS,
        _ => EXCHANGES,
    }
}

/// The index of the key after `SORT`'s last `STORE`.
fn sort_target(args: Args) -> Option<usize> {
    let (mut index, mut target) = (2, None);
    while index + 1 < args.len() {
        match &*keyword(args[index]) {
            b"limit" => index += 2,
            b"get" | b"by" => index += 1,
            b"store" => target = Some(index + 1),
            _ => {}
        }
        index += 1;
    }
    target
}

fn give_keys(call: &mut Call, with_flags: bool) -> Result {
    let (commands, args, reply) = (&call.data.server.commands, &call.args[2..], &mut *call.reply);
    let spec =
        commands.spec(commands.find(args).ok_or(Error::new("ERR Invalid command specified"))?);
    if spec.keys.iter().all(|key| key.usage == CHANNEL) {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !spec.accepts(args.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let (start, mut count) = (reply.position(), 0);
    for key in spec.keys {
        let invalid = Error::new("ERR Invalid arguments specified for command");
        let is_target = (key.place, key.usage) == (Place::Unknown, REPLACES);
        let target = is_target.then(|| sort_target(args)).flatten();
        let usage = if key.usage == VARIES { actual_use(spec.name, args) } else { key.usage };
        for index in key.positions(args).ok_or(invalid)?.chain(target) {
            if with_flags {
                reply.array(2);
            }
            reply.bulk(args[index]);
            if with_flags {
                reply.statuses(usage.0);
            }
            count += 1;
        }
    }
    reply.enclose(start, Aggregate::Array, count);
    Ok(())
}

/// Lists the subcommands of the command that is running.
pub fn help(call: &mut Call) -> Result {
    let commands = &call.data.server.commands;
    let parent = commands.parent(call.command).unwrap_or(call.command);
    let Spec { name, summary, .. } = commands.spec(parent);
    call.reply.array(1 + 2 * commands.under(Some(parent)).count());
    call.reply
        .status(format!("{} <subcommand> [argument]...: {summary}", name.to_ascii_uppercase()));
    for spec in commands.under(Some(parent)).map(|child| commands.spec(child)) {
        let word = spec.name[name.len() + 1..].to_ascii_uppercase();
        call.reply.status(format!("{word} {}", spec.syntax).trim_end());
        call.reply.status(format!("    {}", spec.summary));
    }
    Ok(())
}
