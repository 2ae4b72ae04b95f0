//! `CLIENT`: looking at connections, and steering them.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::arguments::{Options, at_least, choice, integer, keyword};
use super::blocking::Timeout;
use super::error::{self, Error, SYNTAX};
use super::{Call, Family, Result, borrow, collect, command};
use crate::engine::channels::Scope;
use crate::engine::client::{Life, Peer, Replies, Serial, Session};
use crate::engine::config::Class;
use crate::engine::server::{Pause, Server};
use crate::number::parse_integer;
use crate::resp::Reply;
use crate::value::Bytes;

pub const FAMILY: Family = family! { Connection:
    "client" => command::help, -2, [UNGROUPED PARENT], [],
        "", "Looks at connections, and steers them.";
    "client|id" => id, 2, [ANYTIME], [],
        "", "Gives this connection's number.";
    "client|setname" => set_name, 3, [ANYTIME], [],
        "name", "Names this connection.";
    "client|getname" => get_name, 2, [ANYTIME], [],
        "", "Gives this connection's name.";
    "client|info" => describe_self, 2, [ANYTIME], [],
        "", "Describes this connection.";
    "client|list" => list, -2, [ADMIN ANYTIME], [],
        "[TYPE (NORMAL|PUBSUB)|ID id...]", "Describes all connections.";
    "client|kill" => kill, -3, [ADMIN ANYTIME], [],
        "(address|ID id|TYPE type|USER user|ADDR address|LADDR address|SKIPME (YES|NO))...",
        "Closes connections.";
    "client|unblock" => unblock, -3, [ADMIN ANYTIME], [],
        "id [TIMEOUT|ERROR]", "Ends another connection's wait.";
    "client|reply" => replies, 3, [ANYTIME], [],
        "(ON|OFF|SKIP)", "Turns replies on or off.";
    "client|pause" => pause, -3, [ADMIN ANYTIME], [],
        "millis [WRITE|ALL]", "Holds back commands for a while.";
    "client|unpause" => unpause, 2, [ADMIN ANYTIME], [],
        "", "Ends a pause.";
    "client|no-evict" => no_evict, 3, [ADMIN ANYTIME], [],
        "(ON|OFF)", "Sets a flag. No client is ever evicted.";
    "client|help" => command::help, 2, [LOADING STALE], [],
        "", "Lists these subcommands.";
};

const MAX_NAME_BYTES: usize = 64 << 10;
/// More than a line of `CLIENT LIST` takes without the name.
const LINE_BYTES: usize = 512;

pub fn name(word: &[u8]) -> Result<Bytes> {
    if !word.iter().all(u8::is_ascii_graphic) {
        return Err(Error::new(
            "ERR Client names cannot contain spaces, newlines or special characters.",
        ));
    }
    if word.len() > MAX_NAME_BYTES {
        return Err(Error::new("ERR Client names cannot be longer than 64 KiB."));
    }
    borrow(word.len(), 0).map(|()| word.into())
}

/// The far and the near end of a connection.
pub fn addresses(peer: Peer) -> [String; 2] {
    match peer {
        Peer::Tcp { remote, local } => [remote, local].map(|address| address.to_string()),
        Peer::Native => ["native:0"; 2].map(String::from),
    }
}

fn class_of(session: &Session) -> Class {
    if session.subscriptions.any() { Class::PubSub } else { Class::Normal }
}

fn class(word: &[u8]) -> Result<Class> {
    let master = word.eq_ignore_ascii_case(b"master").then_some(Class::Replica);
    let unknown = || Error::quoting("ERR Unknown client type '", word, "'");
    Class::named(word).or(master).ok_or_else(unknown)
}

fn id(call: &mut Call) -> Result {
    call.reply.integer(call.session.serial.0);
    Ok(())
}

fn set_name(call: &mut Call) -> Result {
    call.session.name = name(call.args[2])?;
    call.reply.ok();
    Ok(())
}

fn get_name(call: &mut Call) -> Result {
    call.reply.optional(Some(&*call.session.name).filter(|name| !name.is_empty()));
    Ok(())
}

/// A client, with the length and capacity of its input buffer.
type Described<'a> = (&'a Session, &'a Reply, [usize; 2]);

fn describe(server: &Server, (session, reply, [input, input_capacity]): Described) -> String {
    let flags = [
        (session.is_monitor, 'O'),
        (session.subscriptions.any(), 'P'),
        (session.transaction.is_some(), 'x'),
        (session.blocked.is_some() || session.postponed.is_some(), 'b'),
        (server.watches.is_stale(session), 'd'),
        (session.no_evict, 'e'),
    ];
    let flags: String = flags.into_iter().filter_map(|(is, flag)| is.then_some(flag)).collect();
    let flags = if flags.is_empty() { "N" } else { &flags };
    let [remote, local] = addresses(session.peer);
    let [age, idle] = [session.connected, session.active].map(|it| (server.now.0 - it.0) / 1000);
    let [channels, patterns, shards] = Scope::ALL.map(|it| session.subscriptions.names(it).len());
    let transaction = session.transaction.as_ref();
    let (queued, queued_bytes) =
        transaction.map_or((-1, 0), |it| (it.queue.len() as i64, it.bytes));
    let (output, output_capacity) = (reply.unsent().len(), reply.capacity());
    format!(
        "id={} addr={remote} laddr={local} fd={} name={} age={age} idle={idle} flags={flags} db={} \
         sub={channels} psub={patterns} ssub={shards} multi={queued} qbuf={input} qbuf-free={} \
         argv-mem=0 multi-mem={queued_bytes} rbs={output_capacity} rbp={output_capacity} \
         obl={output} oll=0 omem={output} tot-mem={} events={} cmd={} user=default redir=-1 \
         resp={}\n",
        session.serial.0,
        session.id.slot(),
        String::from_utf8_lossy(&session.name),
        session.db.index(),
        input_capacity - input,
        size_of::<Session>() + input_capacity + output_capacity + queued_bytes,
        if output == 0 { "r" } else { "rw" },
        session.last_command.map_or("NULL", |command| server.commands.spec(command).name),
        reply.protocol as u8,
    )
}

fn describe_self(call: &mut Call) -> Result {
    let line = describe(call.data.server, (call.session, call.reply, [0, 0]));
    call.reply.verbatim(line.as_bytes());
    Ok(())
}

fn list(call: &mut Call) -> Result {
    let server = &*call.data.server;
    borrow(0, server.clients.len())?;
    let others = server.clients.others();
    let others = others.map(|it| (&it.session, &it.reply, [it.input.len(), it.input.capacity()]));
    let mut all: Vec<Described> = others.chain([(&*call.session, &*call.reply, [0, 0])]).collect();
    all.sort_unstable_by_key(|(session, ..)| session.serial);
    match (call.args.get(2).map(|word| keyword(word)).as_deref(), call.args.get(3..)) {
        (None, _) => {}
        (Some(b"type"), Some([word])) => {
            let class = class(word)?;
            all.retain(|(session, ..)| class_of(session) == class);
        }
        (Some(b"id"), Some(words @ [_, ..])) => {
            let mut serials = collect(words.iter().map(|word| parse_integer(word).map(Serial)))?;
            serials.sort_unstable();
            serials[0].ok_or(Error::new("ERR Invalid client ID"))?;
            all.retain(|(session, ..)| serials.binary_search(&Some(session.serial)).is_ok());
        }
        _ => return Err(SYNTAX),
    }
    let bytes = all.iter().map(|(session, ..)| LINE_BYTES + session.name.len()).sum();
    borrow(bytes, 0)?;
    let mut text = String::with_capacity(bytes);
    text.extend(all.into_iter().map(|client| describe(server, client)));
    call.reply.verbatim(text.as_bytes());
    Ok(())
}

#[derive(Default)]
struct Filter<'a> {
    serial: Option<Serial>,
    class: Option<Class>,
    addresses: [Option<&'a [u8]>; 2],
    includes_self: bool,
}

impl<'a> Filter<'a> {
    fn parse(mut options: Options<'a>) -> Result<Self> {
        let mut filter = Self::default();
        while let Some(option) = options.next() {
            match (&*option, options.value()?) {
                (b"id", word) => {
                    let error = Error::new("ERR client-id should be greater than 0");
                    filter.serial = Some(Serial(at_least(1, word, error)? as i64));
                }
                (b"type", word) => filter.class = Some(class(word)?),
                (b"addr", word) => filter.addresses[0] = Some(word),
                (b"laddr", word) => filter.addresses[1] = Some(word),
                (b"user", b"default") => {}
                (b"user", word) => return Err(Error::quoting("ERR No such user '", word, "'")),
                (b"skipme", word) => {
                    filter.includes_self = choice(word, &[("yes", false), ("no", true)])?;
                }
                _ => return Err(SYNTAX),
            }
        }
        Ok(filter)
    }

    /// A native client's connection is its capability, and not for others to close.
    fn selects(&self, session: &Session) -> bool {
        let mut addresses = self.addresses.iter().zip(addresses(session.peer));
        session.peer != Peer::Native
            && self.serial.is_none_or(|serial| serial == session.serial)
            && self.class.is_none_or(|class| class == class_of(session))
            && addresses.all(|(wanted, address)| wanted.is_none_or(|it| it == address.as_bytes()))
    }
}

fn kill(call: &mut Call) -> Result {
    let address = if let [_, _, address] = call.args { Some(*address) } else { None };
    let filter = match address {
        Some(_) => Filter { addresses: [address, None], includes_self: true, ..Filter::default() },
        None => Filter::parse(Options(&call.args[2..]))?,
    };
    let server = &mut *call.data.server;
    let others = server.others_that(|session| filter.selects(session));
    others.iter().for_each(|&id| _ = server.with_client(id, |_, client| client.cut_off()));
    let kills_self = filter.includes_self && filter.selects(call.session);
    if kills_self {
        call.session.life = Life::Closing;
    }
    match (address, others.len() + usize::from(kills_self)) {
        (Some(_), 0) => return Err(Error::new("ERR No such client")),
        (Some(_), _) => call.reply.ok(),
        (None, count) => call.reply.count(count),
    }
    Ok(())
}

fn unblock(call: &mut Call) -> Result {
    let fails = match call.args[3..] {
        [] => false,
        [reason] => choice(reason, &[("timeout", false), ("error", true)])
            .map_err(|_| Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?,
        _ => return Err(error::subcommand_syntax(call.args)),
    };
    let (server, serial) = (&mut *call.data.server, Serial(integer(call.args[2])?));
    let error = fails.then_some(Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"));
    let id = server.others_that(|session| session.serial == serial).pop();
    call.reply.integer(id.is_some_and(|id| server.interrupt(id, error.as_ref())));
    Ok(())
}

fn replies(call: &mut Call) -> Result {
    let modes = [("on", Replies::On), ("off", Replies::Off), ("skip", Replies::SkipNext)];
    let mode = choice(call.args[2], &modes)?;
    if mode == Replies::On {
        call.reply.ok();
    }
    if (mode, call.session.replies) != (Replies::SkipNext, Replies::Off) {
        call.session.replies = mode;
    }
    Ok(())
}

fn pause(call: &mut Call) -> Result {
    let stops_reads = match call.args[3..] {
        [] => true,
        [mode] => choice(mode, &[("write", false), ("all", true)])
            .map_err(|_| Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL"))?,
        _ => return Err(error::subcommand_syntax(call.args)),
    };
    if let Timeout(Some(until)) = Timeout::millis(call, call.args[2])? {
        let pause = call.data.server.pause.get_or_insert(Pause { until, stops_reads });
        (pause.until, pause.stops_reads) =
            (pause.until.max(until), pause.stops_reads | stops_reads);
    }
    call.reply.ok();
    Ok(())
}

fn unpause(call: &mut Call) -> Result {
    call.data.server.unpause();
    call.reply.ok();
    Ok(())
}

fn no_evict(call: &mut Call) -> Result {
    call.session.no_evict = choice(call.args[2], &[("on", true), ("off", false)])?;
    call.reply.ok();
    Ok(())
}
