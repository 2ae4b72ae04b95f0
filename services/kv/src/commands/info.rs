//! `INFO`. It has those of Redis's fields that mean something here.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::arguments::keyword;
use super::table::Counts;
use super::{Call, Result};
use crate::engine::channels::Scope;
use crate::engine::data::Data;
use crate::keyspace::Db;

/// The release whose behaviour clients can count on.
pub const REDIS_VERSION: &str = "7.0.15";

macro_rules! fields {
    ($($name:ident: $value:expr),* $(,)?) => {
        format!(concat!($(stringify!($name), ":{}\r\n"),*), $($value),*)
    };
}

type Section = (&'static str, fn(&Data) -> String);

const SECTIONS: [Section; 10] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", |_| fields! { role: "master", connected_slaves: 0, master_repl_offset: 0 }),
    ("Commandstats", commands),
    ("Errorstats", errors),
    ("Cluster", |_| fields! { cluster_enabled: 0 }),
    ("Keyspace", keyspace),
];

pub fn run(call: &mut Call) -> Result {
    let is_wanted = |title: &str| {
        let is_default = title != "Commandstats";
        let names = |word: &&[u8]| match &*keyword(word) {
            b"all" | b"everything" => true,
            b"default" => is_default,
            name => name.eq_ignore_ascii_case(title.as_bytes()),
        };
        call.args[1..].iter().any(names) || call.args.len() == 1 && is_default
    };
    let sections = SECTIONS.iter().filter(|(title, _)| is_wanted(title));
    let sections = sections.map(|(title, lines)| format!("# {title}\r\n{}", lines(&call.data)));
    call.reply.verbatim(sections.collect::<Vec<_>>().join("\r\n").as_bytes());
    Ok(())
}

fn server(Data { server, .. }: &Data) -> String {
    let uptime = (server.now.0 - server.started.0) / 1000;
    fields! {
        redis_version: REDIS_VERSION,
        redis_mode: "standalone",
        os: concat!("Skerry ", env!("CARGO_PKG_VERSION")),
        arch_bits: usize::BITS,
        run_id: server.run_id.map(|part| format!("{part:08x}")).concat(),
        tcp_port: server.config.port,
        server_time_usec: server.time.as_micros(),
        uptime_in_seconds: uptime,
        uptime_in_days: uptime / (24 * 60 * 60),
    }
}

fn clients(Data { server, .. }: &Data) -> String {
    fields! {
        connected_clients: server.clients.others().count() + 1,
        maxclients: server.config.max_clients,
        blocked_clients: server.others_that(|session| !session.is_free()).len(),
    }
}

fn human(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{bytes}B"),
        power => {
            let unit = ["K", "M", "G", "T"][power as usize - 1];
            format!("{:.2}{unit}", bytes as f64 / 1024_u64.pow(power) as f64)
        }
    }
}

fn memory(Data { server, keyspace, .. }: &Data) -> String {
    let (used, limit) = (keyspace.usage().memory_bytes, server.config.max_memory_bytes as u64);
    let buffers = server.clients.others().map(|it| it.input.capacity() + it.reply.capacity());
    fields! {
        used_memory: used,
        used_memory_human: human(used),
        mem_clients_normal: buffers.sum::<usize>(),
        maxmemory: limit,
        maxmemory_human: human(limit),
        maxmemory_policy: "noeviction",
    }
}

fn persistence(Data { server, keyspace, .. }: &Data) -> String {
    fields! {
        loading: 0,
        async_loading: 0,
        rdb_changes_since_last_save: 0,
        rdb_bgsave_in_progress: 0,
        rdb_last_save_time: server.seconds,
        rdb_last_bgsave_status: "ok",
        aof_enabled: 1,
        aof_rewrite_in_progress: 0,
        aof_rewrite_scheduled: 0,
        used_nvm: keyspace.usage().stored_bytes,
        maxnvm: keyspace.limits().stored_bytes,
    }
}

fn stats(Data { server, .. }: &Data) -> String {
    let (stats, commands) = (&server.stats, &server.commands);
    let [channels, patterns, shards] = Scope::ALL.map(|it| server.channels.subscribers(it).len());
    fields! {
        total_connections_received: stats.connections,
        total_commands_processed: commands.all().map(|it| commands.counts(it).calls).sum::<u64>(),
        total_net_input_bytes: stats.input_bytes,
        total_net_output_bytes: stats.output_bytes,
        rejected_connections: stats.refused_connections,
        expired_keys: stats.expired_keys,
        evicted_keys: 0,
        keyspace_hits: stats.hits,
        keyspace_misses: stats.misses,
        pubsub_channels: channels,
        pubsub_patterns: patterns,
        pubsubshard_channels: shards,
        total_error_replies: stats.errors.values().sum::<u64>(),
    }
}

fn commands(Data { server, .. }: &Data) -> String {
    let commands = &server.commands;
    let used = commands.all().filter(|&command| commands.counts(command) != Counts::default());
    used.map(|command| {
        let (name, counts) = (commands.spec(command).name, commands.counts(command));
        let Counts { calls, refused, failed } = counts;
        format!("cmdstat_{name}:calls={calls},rejected_calls={refused},failed_calls={failed}\r\n")
    })
    .collect()
}

fn errors(Data { server, .. }: &Data) -> String {
    let errors = server.stats.errors.iter();
    errors.map(|(code, n)| format!("errorstat_{}:count={n}\r\n", code.escape_ascii())).collect()
}

fn keyspace(Data { keyspace, .. }: &Data) -> String {
    let line = |db: Db| {
        let (keys, expiring) = (keyspace.len(db), keyspace.expiring(db));
        // Zero is Redis's value for an average that it has not sampled, and clients expect the field.
        format!("db{}:keys={keys},expires={expiring},avg_ttl=0\r\n", db.index())
    };
    Db::all().filter(|&db| keyspace.len(db) > 0).map(line).collect()
}
