//! Commands on the deadlines of keys.

use alloc::format;

use super::arguments::{integer, keyword};
use super::error::Error;
use super::{Call, Family, Result};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::keyspace::{Entry, UnixMillis};

pub const FAMILY: Family = family! { Generic:
    "expire" => |call| expire(call, Expiry::SECONDS), -3, [WRITE FAST], [UPDATES.at(1)],
        "key seconds [NX|XX|GT|LT]", "Lets a key live for some seconds.";
    "pexpire" => |call| expire(call, Expiry::MILLIS), -3, [WRITE FAST], [UPDATES.at(1)],
        "key millis [NX|XX|GT|LT]", "Lets a key live for some milliseconds.";
    "expireat" => |call| expire(call, Expiry::AT_SECONDS), -3, [WRITE FAST], [UPDATES.at(1)],
        "key time [NX|XX|GT|LT]", "Sets a key's deadline, in Unix seconds.";
    "pexpireat" => |call| expire(call, Expiry::AT_MILLIS), -3, [WRITE FAST], [UPDATES.at(1)],
        "key time [NX|XX|GT|LT]", "Sets a key's deadline, in Unix milliseconds.";
    "ttl" => |call| show(call, Expiry::SECONDS), 2, [READONLY FAST], [READS.at(1)],
        "key", "Gives the seconds that a key has left.";
    "pttl" => |call| show(call, Expiry::MILLIS), 2, [READONLY FAST], [READS.at(1)],
        "key", "Gives the milliseconds that a key has left.";
    "expiretime" => |call| show(call, Expiry::AT_SECONDS), 2, [READONLY FAST], [READS.at(1)],
        "key", "Gives a key's deadline, in Unix seconds.";
    "pexpiretime" => |call| show(call, Expiry::AT_MILLIS), 2, [READONLY FAST], [READS.at(1)],
        "key", "Gives a key's deadline, in Unix milliseconds.";
    "persist" => persist, 2, [WRITE FAST], [UPDATES.at(1)],
        "key", "Removes a key's deadline.";
};

/// A way to write a deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Expiry {
    unit_millis: i64,
    from_now: bool,
}

impl Expiry {
    pub const SECONDS: Self = Self { unit_millis: 1000, from_now: true };
    pub const MILLIS: Self = Self { unit_millis: 1, from_now: true };
    const AT_SECONDS: Self = Self { unit_millis: 1000, from_now: false };
    const AT_MILLIS: Self = Self { unit_millis: 1, from_now: false };

    pub fn named(option: &[u8]) -> Option<Self> {
        match option {
            b"ex" => Some(Self::SECONDS),
            b"px" => Some(Self::MILLIS),
            b"exat" => Some(Self::AT_SECONDS),
            b"pxat" => Some(Self::AT_MILLIS),
            _ => None,
        }
    }

    pub fn positive_deadline(self, call: &Call, word: &[u8]) -> Result<UnixMillis> {
        match integer(word)? {
            ..=0 => Err(invalid(call)),
            number => self.deadline(call, number),
        }
    }

    fn deadline(self, call: &Call, number: i64) -> Result<UnixMillis> {
        let millis = number.checked_mul(self.unit_millis);
        let millis = millis.and_then(|millis| millis.checked_add(self.origin(call)));
        millis.map(UnixMillis).ok_or_else(|| invalid(call))
    }

    fn origin(self, call: &Call) -> i64 {
        if self.from_now { call.data.server.now.0 } else { 0 }
    }
}

fn invalid(call: &Call) -> Error {
    format!("ERR invalid expire time in '{}' command", call.name()).into()
}

/// Gives a key a deadline, or removes the key if that has come.
pub fn apply(data: &mut Data, key: &[u8], deadline: UnixMillis) {
    if deadline <= data.server.now {
        data.delete(key);
    } else {
        data.keyspace.set_deadline(data.db, key, Some(deadline));
        data.announce(Events::GENERIC, "expire", key);
    }
}

/// Returns whether the key had a deadline.
pub fn clear(data: &mut Data, key: &[u8]) -> bool {
    let had_one = data.find(key).is_some_and(|found| found.entry.deadline().is_some());
    if had_one {
        data.keyspace.set_deadline(data.db, key, None);
        data.announce(Events::GENERIC, "persist", key);
    }
    had_one
}

fn expire(call: &mut Call, expiry: Expiry) -> Result {
    let (mut if_none, mut if_any, mut if_later, mut if_sooner) = (false, false, false, false);
    for word in &call.args[3..] {
        match &*keyword(word) {
            b"nx" => if_none = true,
            b"xx" => if_any = true,
            b"gt" => if_later = true,
            b"lt" => if_sooner = true,
            _ => return Err(Error::quoting("ERR Unsupported option ", word, "")),
        }
    }
    if if_none && (if_any || if_later || if_sooner) {
        return Err(Error::new(
            "ERR NX and XX, GT or LT options at the same time are not compatible",
        ));
    }
    if if_later && if_sooner {
        return Err(Error::new("ERR GT and LT options at the same time are not compatible"));
    }
    let (key, new) = (call.args[1], expiry.deadline(call, integer(call.args[2])?)?);
    let applies = call.data.find(key).is_some_and(|found| match found.entry.deadline() {
        Some(old) => !(if_none || if_later && new <= old || if_sooner && new >= old),
        None => !(if_any || if_later),
    });
    if applies {
        apply(&mut call.data, key, new);
    }
    call.reply.integer(applies);
    Ok(())
}

fn show(call: &mut Call, expiry: Expiry) -> Result {
    let (origin, unit) = (expiry.origin(call), expiry.unit_millis);
    call.reply.integer(match call.data.peek(call.args[1]).map(Entry::deadline) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => (deadline.0 - origin).saturating_add(unit / 2) / unit,
    });
    Ok(())
}

fn persist(call: &mut Call) -> Result {
    call.reply.integer(clear(&mut call.data, call.args[1]));
    Ok(())
}
