//! Publishing and subscribing.

use super::error::{self, Error};
use super::{Call, Context, Family, Result, borrow, command, size_of_args};
use crate::engine::channels::Scope::{self, Channel, Pattern, Shard};
use crate::glob;
use crate::resp::Aggregate;

pub const FAMILY: Family = family! { PubSub:
    "subscribe" => |call| subscribe(call, Channel), -2, [PUBSUB ANYTIME SUBSCRIPTION], [],
        "channel...", "Listens to channels.";
    "psubscribe" => |call| subscribe(call, Pattern), -2, [PUBSUB ANYTIME SUBSCRIPTION], [],
        "pattern...", "Listens to the channels that match patterns.";
    "ssubscribe" => |call| subscribe(call, Shard),
        -2, [PUBSUB ANYTIME SUBSCRIPTION], [CHANNEL.from(1)],
        "channel...", "Listens to shard channels.";
    "unsubscribe" => |call| unsubscribe(call, Channel), -1, [PUBSUB ANYTIME SUBSCRIPTION], [],
        "[channel]...", "Stops listening to these channels, or to all.";
    "punsubscribe" => |call| unsubscribe(call, Pattern), -1, [PUBSUB ANYTIME SUBSCRIPTION], [],
        "[pattern]...", "Stops listening to these patterns, or to all.";
    "sunsubscribe" => |call| unsubscribe(call, Shard),
        -1, [PUBSUB ANYTIME SUBSCRIPTION], [CHANNEL.from(1)],
        "[channel]...", "Stops listening to these shard channels, or to all.";
    "publish" => |call| publish(call, Channel), 3, [PUBSUB LOADING STALE FAST PUBLISHES], [],
        "channel message", "Sends a message to a channel.";
    "spublish" => |call| publish(call, Shard),
        3, [PUBSUB LOADING STALE FAST PUBLISHES], [CHANNEL.at(1)],
        "channel message", "Sends a message to a shard channel.";
    "pubsub" => command::help, -2, [PARENT], [],
        "", "Shows who listens.";
    "pubsub|channels" => |call| channels(call, Channel), -2, [PUBSUB LOADING STALE], [],
        "[pattern]", "Lists the channels that have subscribers.";
    "pubsub|shardchannels" => |call| channels(call, Shard), -2, [PUBSUB LOADING STALE], [],
        "[pattern]", "Lists the shard channels that have subscribers.";
    "pubsub|numsub" => |call| subscribers(call, Channel), -2, [PUBSUB LOADING STALE], [],
        "[channel]...", "Counts the subscribers of channels.";
    "pubsub|shardnumsub" => |call| subscribers(call, Shard), -2, [PUBSUB LOADING STALE], [],
        "[channel]...", "Counts the subscribers of shard channels.";
    "pubsub|numpat" => patterns, 2, [PUBSUB LOADING STALE], [],
        "", "Counts the patterns that have subscribers.";
    "pubsub|help" => command::help, 2, [LOADING STALE], [],
        "", "Lists these subcommands.";
};

fn confirm(call: &mut Call, scope: Scope, name: Option<&[u8]>) {
    call.reply.begin(Aggregate::Push, 3);
    call.reply.text(call.name());
    call.reply.optional(name);
    call.reply.count(call.session.subscriptions.count(scope));
}

fn subscribe(call: &mut Call, scope: Scope) -> Result {
    if scope == Shard && call.context == Context::Transaction {
        return Err(Error::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    borrow(2 * size_of_args(call.args), 2 * call.args.len())?;
    for name in &call.args[1..] {
        call.data.server.channels.subscribe(call.session, scope, name);
        confirm(call, scope, Some(name));
    }
    Ok(())
}

fn unsubscribe(call: &mut Call, scope: Scope) -> Result {
    let leave = |call: &mut Call, name: &[u8]| {
        call.data.server.channels.unsubscribe(call.session, scope, name);
        confirm(call, scope, Some(name));
    };
    if call.args.len() > 1 {
        call.args[1..].iter().for_each(|name| leave(call, name));
    } else if call.session.subscriptions.names(scope).is_empty() {
        confirm(call, scope, None);
    } else {
        while let Some(name) = call.session.subscriptions.first(scope) {
            leave(call, &name);
        }
    }
    Ok(())
}

fn publish(call: &mut Call, scope: Scope) -> Result {
    call.reply.count(call.data.server.publish(scope, call.args[1], call.args[2]));
    Ok(())
}

fn channels(call: &mut Call, scope: Scope) -> Result {
    if call.args.len() > 3 {
        return Err(error::subcommand_syntax(call.args));
    }
    let names = call.data.server.channels.subscribers(scope).keys().map(|name| &**name);
    let is_wanted = |name: &&[u8]| call.args.get(2).is_none_or(|it| glob::matches(it, name));
    call.reply.bulks(Aggregate::Array, names.filter(is_wanted));
    Ok(())
}

fn subscribers(call: &mut Call, scope: Scope) -> Result {
    let subscribers = call.data.server.channels.subscribers(scope);
    call.reply.array(2 * (call.args.len() - 2));
    for name in &call.args[2..] {
        call.reply.bulk(name);
        call.reply.count(subscribers.get(name).map_or(0, |clients| clients.len()));
    }
    Ok(())
}

fn patterns(call: &mut Call) -> Result {
    call.reply.count(call.data.server.channels.subscribers(Pattern).len());
    Ok(())
}
