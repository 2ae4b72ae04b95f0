//! One command's way: look it up, check that it may run, run or queue it, and then serve the
//! clients that were waiting for what it did.

use super::client::{ClientId, Life, Replies, Session};
use super::data::Data;
use super::server::Server;
use crate::commands::error::{self, Error};
use crate::commands::{Call, CommandId, Context, Flags, Result, Saved, size_of_args};
use crate::memory;
use crate::resp::{Args, Reply};

/// Answers a command that came straight from its client.
#[inline]
pub fn request(data: &mut Data, session: &mut Session, reply: &mut Reply, args: Args) {
    let start = reply.position();
    let found = data.server.commands.find(args);
    session.last_command = found;
    let outcome = match found {
        Some(command) => admit_and_run(data, session, reply, command, args),
        None => unknown(data.server, session, args),
    };
    if let Err(error) = outcome {
        refuse(data.server, session, reply, found, &error);
    }
    if reply.has_overflowed() {
        reply.rewind(start);
        // An error would hide that the command took effect.
        match found.is_some_and(|it| data.server.commands.flags(it).contains(Flags::READONLY)) {
            true => reply.error(error::REPLY_TOO_LARGE.text()),
            false => session.life = Life::Closing,
        }
    }
    if session.replies != Replies::On && session.postponed.is_none() {
        let is_push = |it| data.server.commands.flags(it).contains(Flags::SUBSCRIPTION);
        if !found.is_some_and(is_push) {
            reply.rewind(start);
        }
        session.replies = match session.replies {
            Replies::SkipNext => Replies::SkipThis,
            Replies::SkipThis => Replies::On,
            replies => replies,
        };
    }
    if data.server.waiters.has_signals() {
        serve_waiters(data);
    }
    data.server.hand_over_held(session.id, reply);
    if reply.has_overflowed() {
        session.life = Life::Closing;
        reply.clear();
    }
}

pub fn request_saved(data: &mut Data, session: &mut Session, reply: &mut Reply, saved: &Saved) {
    match saved.args() {
        Ok(args) => request(data, session, reply, &args),
        Err(error) => refuse(data.server, session, reply, Some(saved.command), &error),
    }
}

/// Answers a command that will not run. That spoils the transaction that it is part of.
#[cold]
pub fn refuse(
    server: &mut Server,
    session: &mut Session,
    reply: &mut Reply,
    command: Option<CommandId>,
    error: &Error,
) {
    if session.life == Life::Closing {
        return;
    }
    if let Some(command) = command {
        server.commands.counts_mut(command).refused += 1;
    }
    if command.is_some_and(|command| server.commands.spec(command).name == "exec") {
        server.end_transaction(session);
        return server.report(reply, &error.aborting());
    }
    if let Some(transaction) = &mut session.transaction {
        (transaction.is_doomed, transaction.queue) = (true, Default::default());
    }
    server.report(reply, error);
}

#[cold]
fn unknown(server: &Server, session: &mut Session, args: Args) -> Result {
    // A web page can make a browser send a request here, with commands in its body.
    if [&b"post"[..], b"host:"].iter().any(|word| args[0].eq_ignore_ascii_case(word)) {
        session.life = Life::Closing;
    }
    Err(match server.commands.find(&args[..1]) {
        Some(_) => error::unknown_subcommand(args),
        None => error::unknown_command(args),
    })
}

#[inline]
fn admit_and_run(
    data: &mut Data,
    session: &mut Session,
    reply: &mut Reply,
    command: CommandId,
    args: Args,
) -> Result {
    let spec = data.server.commands.spec(command);
    let is = |flags| spec.flags.intersects(flags);
    if !spec.accepts(args.len()) {
        return Err(error::arity(spec.name));
    }
    if !session.authenticated && !is(Flags::NO_AUTH) && !data.server.config.password.is_empty() {
        return Err(Error::new("NOAUTH Authentication required."));
    }
    if session.transaction.is_some() && is(Flags::NO_MULTI) {
        return Err(Error::new("ERR Command not allowed inside a transaction"));
    }
    if is(Flags::DENYOOM) {
        data.admit(size_of_args(args), args.len())?;
    }
    if session.subscriptions.any()
        && !reply.is_resp3()
        && !is(Flags::SUBSCRIPTION | Flags::WHILE_SUBSCRIBED)
    {
        return Err(error::while_subscribed(spec.name));
    }
    if session.is_monitor && is(Flags::READONLY | Flags::WRITE | Flags::PUBLISHES) {
        return Err(Error::new("ERR Replica can't interact with the keyspace"));
    }
    if data.server.pause.is_some() && data.server.is_paused_for(session, command) {
        session.postponed = Some(Saved::new(command, args)?);
    } else if let Some(transaction) = &mut session.transaction
        && !is(Flags::UNQUEUED)
    {
        transaction.bytes += size_of_args(args);
        if transaction.bytes > data.server.config.max_input_bytes {
            return Err(Error::new("ERR the transaction is over the client-query-buffer-limit"));
        }
        if !transaction.is_doomed {
            memory::reserve(&mut transaction.queue, 1).then_some(()).ok_or(error::OUT_OF_MEMORY)?;
            transaction.queue.push(Saved::new(command, args)?);
        }
        reply.status("QUEUED");
    } else {
        let (data, context) = (data.reborrow(session.db), Context::Direct);
        Call { data, session, reply, command, args, context }.run();
    }
    Ok(())
}

/// Runs blocked commands again, first come first served, for the keys that have changed.
#[cold]
fn serve_waiters(data: &mut Data) {
    while let Some((db, key)) = data.server.waiters.next_signal() {
        let mut data = data.reborrow(db);
        while let Some(kind) = data.peek(&key).map(|entry| entry.kind())
            && let Some(id) = data.server.waiters.first(db, &key, kind)
            && wake(&mut data, id, &key).is_some()
        {}
    }
}

fn wake(data: &mut Data, id: ClientId, key: &[u8]) -> Option<()> {
    let Data { keyspace, server, db, .. } = data;
    server.with_client(id, |server, client| {
        let (session, reply) = (&mut client.session, &mut client.reply);
        let blocked = server.unblock(session)?;
        match blocked.command.args() {
            Ok(args) => {
                let (data, command) = (Data::new(keyspace, server, *db), blocked.command.command);
                let context = Context::Woken(key);
                Call { data, session, reply, command, args: &args, context }.run();
            }
            Err(error) => server.report(reply, &error),
        }
        server.hand_over_held(id, reply);
        Some(())
    })?
}
