//! `MULTI`, `EXEC` and `WATCH`.

use super::error::Error;
use super::{Call, Context, Family, Flags, Result, Saved, borrow, size_of_args};
use crate::engine::client::Transaction;

pub const FAMILY: Family = family! { Transactions:
    "multi" => begin, 1, [ANYTIME FAST ALLOW_BUSY UNQUEUED], [],
        "", "Starts to queue commands.";
    "exec" => execute, 1, [ANYTIME SKIP_SLOWLOG UNQUEUED], [],
        "", "Runs the queued commands as one.";
    "discard" => discard, 1, [ANYTIME FAST ALLOW_BUSY UNQUEUED], [],
        "", "Drops the queued commands.";
    "watch" => watch, -2, [ANYTIME FAST ALLOW_BUSY UNQUEUED], [LOOKS.from(1)],
        "key...", "Lets the next transaction run only if these keys do not change.";
    "unwatch" => unwatch, 1, [ANYTIME FAST ALLOW_BUSY], [],
        "", "Stops watching keys.";
};

fn begin(call: &mut Call) -> Result {
    if call.session.transaction.is_some() {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    call.session.transaction = Some(Transaction::default());
    call.reply.ok();
    Ok(())
}

fn execute(call: &mut Call) -> Result {
    let transaction = call.session.transaction.take();
    let Transaction { queue, is_doomed, .. } =
        transaction.ok_or(Error::new("ERR EXEC without MULTI"))?;
    for (db, key) in call.session.watched.keys() {
        call.data.reborrow(*db).expire(key);
    }
    let is_stale = call.data.server.watches.is_stale(call.session);
    call.data.server.end_transaction(call.session);
    if is_doomed {
        return Err(Error::new("EXECABORT Transaction discarded because of previous errors."));
    }
    if is_stale {
        call.reply.null_array();
        return Ok(());
    }

    // A transaction that will not fit does not start.
    let commands = &call.data.server.commands;
    let growing = queue.iter().filter(|it| commands.flags(it.command).contains(Flags::DENYOOM));
    let words = growing.flat_map(|saved| &saved.words);
    let (bytes, count) = words.fold((0, 0), |(bytes, count), word| (bytes + word.len(), count + 1));
    if count > 0 {
        call.data.admit(bytes, count).map_err(|error| error.aborting())?;
    }
    call.reply.array(queue.len());
    for saved in queue {
        if let Err(error) = run_queued(call, &saved) {
            call.data.server.report(call.reply, &error);
        }
    }
    Ok(())
}

fn run_queued(call: &mut Call, saved: &Saved) -> Result {
    let (mut data, args) = (call.data.reborrow(call.session.db), &saved.args()?);
    let (command, context) = (saved.command, Context::Transaction);
    if data.server.commands.flags(command).contains(Flags::DENYOOM) {
        data.admit(size_of_args(args), args.len())?;
    }
    Call { data, session: call.session, reply: call.reply, command, args, context }.run();
    Ok(())
}

fn discard(call: &mut Call) -> Result {
    call.session.transaction.take().ok_or(Error::new("ERR DISCARD without MULTI"))?;
    unwatch(call)
}

fn watch(call: &mut Call) -> Result {
    if call.session.transaction.is_some() {
        return Err(Error::new("ERR WATCH inside MULTI is not allowed"));
    }
    borrow(2 * size_of_args(call.args), 2 * call.args.len())?;
    for key in &call.args[1..] {
        // A key that is already due does not change by going.
        call.data.expire(key);
        call.data.server.watches.watch(call.session, key);
    }
    call.reply.ok();
    Ok(())
}

fn unwatch(call: &mut Call) -> Result {
    call.data.server.watches.unwatch_all(call.session);
    call.reply.ok();
    Ok(())
}
