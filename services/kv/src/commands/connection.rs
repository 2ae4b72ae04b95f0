//! Commands that set up a connection.

use super::arguments::keyword;
use super::error::{self, Error, SYNTAX};
use super::info::REDIS_VERSION;
use super::{Call, Family, Result, client, keys};
use crate::engine::client::{Life, Peer, Replies};
use crate::keyspace::Db;
use crate::number::parse_integer;
use crate::resp::{Aggregate, Protocol};
use crate::value::Bytes;

pub const FAMILY: Family = family! { Connection:
    "ping" => ping, -1, [FAST WHILE_SUBSCRIBED], [],
        "[message]", "Answers, to show that the server is there.";
    "echo" => echo, 2, [LOADING STALE FAST], [],
        "message", "Gives a message back.";
    "select" => select, 2, [LOADING STALE FAST], [],
        "db", "Switches to another database.";
    "auth" => authenticate, -2, [ANYTIME FAST NO_AUTH ALLOW_BUSY], [],
        "[user] password", "Gives the password.";
    "hello" => hello, -1, [ANYTIME FAST NO_AUTH ALLOW_BUSY], [],
        "[protocol [AUTH user password] [SETNAME name]]",
        "Chooses the protocol, and describes the server.";
    "reset" => reset, 1, [ANYTIME FAST NO_AUTH ALLOW_BUSY UNQUEUED WHILE_SUBSCRIBED], [],
        "", "Makes the connection as it was when new.";
    "quit" => quit, -1, [ANYTIME FAST NO_AUTH ALLOW_BUSY UNQUEUED WHILE_SUBSCRIBED], [],
        "", "Closes the connection.";
};

fn ping(call: &mut Call) -> Result {
    let is_listening = call.session.subscriptions.any() && !call.reply.is_resp3();
    match (&call.args[1..], is_listening) {
        ([], false) => call.reply.status("PONG"),
        ([message], false) => call.reply.bulk(message),
        ([], true) => call.reply.bulks(Aggregate::Array, [&b"pong"[..], b""]),
        ([message], true) => call.reply.bulks(Aggregate::Array, [b"pong", *message]),
        _ => return Err(error::arity("ping")),
    }
    Ok(())
}

fn echo(call: &mut Call) -> Result {
    call.reply.bulk(call.args[1]);
    Ok(())
}

fn select(call: &mut Call) -> Result {
    call.session.db = keys::database(keys::database_index(call.args[1])?)?;
    call.reply.ok();
    Ok(())
}

fn log_in(call: &mut Call, user: &[u8], given: &[u8]) -> Result {
    let password = &*call.data.server.config.password;
    // The time that this takes does not tell how much of a guess is right.
    let differences = given.iter().zip(password.iter().cycle()).map(|(one, other)| one ^ other);
    let is_equal = differences.fold(0, |all, bits| all | bits) == 0;
    let is_right = password.is_empty() || is_equal & (given.len() == password.len());
    if user != b"default" || !is_right {
        return Err(Error::new("WRONGPASS invalid username-password pair or user is disabled."));
    }
    call.session.authenticated = true;
    Ok(())
}

fn authenticate(call: &mut Call) -> Result {
    match call.args[1..] {
        [_] if call.data.server.config.password.is_empty() => Err(Error::new(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        [password] => log_in(call, b"default", password),
        [user, password] => log_in(call, user, password),
        _ => Err(SYNTAX),
    }?;
    call.reply.ok();
    Ok(())
}

fn hello(call: &mut Call) -> Result {
    let protocol = match call.args.get(1).map(|word| parse_integer(word)) {
        None => call.reply.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::new("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut login, mut name, mut rest) = (None, None, call.args.get(2..).unwrap_or_default());
    while let [option, more @ ..] = rest {
        match (&*keyword(option), more) {
            (b"auth", [user, password, more @ ..]) => {
                (login, rest) = (Some((user, password)), more)
            }
            (b"setname", [new, more @ ..]) => (name, rest) = (Some(client::name(new)?), more),
            _ => return Err(Error::quoting("ERR Syntax error in HELLO option '", option, "'")),
        }
    }
    login.map_or(Ok(()), |(user, password)| log_in(call, user, password))?;
    if !call.session.authenticated {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.session.name = name;
    }

    let reply = &mut *call.reply;
    reply.protocol = protocol;
    reply.begin(Aggregate::Map, 7);
    ["server", "redis", "version", REDIS_VERSION, "proto"]
        .into_iter()
        .for_each(|it| reply.text(it));
    reply.integer(protocol as u8);
    reply.text("id");
    reply.integer(call.session.serial.0);
    ["mode", "standalone", "role", "master", "modules"].into_iter().for_each(|it| reply.text(it));
    reply.array(0);
    Ok(())
}

fn reset(call: &mut Call) -> Result {
    let (server, session) = (&mut *call.data.server, &mut *call.session);
    server.release(session);
    session.authenticated = session.peer == Peer::Native || server.config.password.is_empty();
    (session.db, session.name) = (Db::FIRST, Bytes::default());
    (session.replies, session.no_evict) = (Replies::On, false);
    call.reply.protocol = Protocol::Resp2;
    call.reply.status("RESET");
    Ok(())
}

fn quit(call: &mut Call) -> Result {
    call.session.life = Life::Closing;
    call.reply.ok();
    Ok(())
}
