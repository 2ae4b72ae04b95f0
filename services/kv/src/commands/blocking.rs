//! What the commands that pop from one of several keys share, and how a command waits.
//!
//! A command that finds nothing is kept, and run again when one of its keys has something.

use core::ops::Range;

use super::arguments::{End, Options, at_least, choice, integer, key_count};
use super::error::{Error, SYNTAX, WRONG_TYPE};
use super::{Call, Context, Result, Saved, borrow, size_of_args};
use crate::engine::waiters::Blocked;
use crate::keyspace::{Kind, UnixMillis};
use crate::number::{Extended, parse_integer};

/// When a wait is over. `None` waits for ever.
#[derive(Clone, Copy)]
pub struct Timeout(pub Option<UnixMillis>);

impl Timeout {
    pub fn seconds(call: &Call, word: &[u8]) -> Result<Self> {
        let seconds = Extended::parse(word);
        let seconds = seconds.ok_or(Error::new("ERR timeout is not a float or out of range"))?;
        let millis = seconds.to_double() * 1000.0;
        let rounded_up = (millis as i64).checked_add((millis > (millis as i64) as f64).into());
        // Redis takes what is too large for an integer for negative.
        Self::after(call, rounded_up.unwrap_or(-1))
    }

    pub fn millis(call: &Call, word: &[u8]) -> Result<Self> {
        let error = Error::new("ERR timeout is not an integer or out of range");
        Self::after(call, parse_integer(word).ok_or(error)?)
    }

    fn after(call: &Call, millis: i64) -> Result<Self> {
        match (millis, call.data.server.now.0.checked_add(millis)) {
            (..0, _) => Err(Error::new("ERR timeout is negative")),
            (0, _) => Ok(Self(None)),
            (_, Some(deadline)) => Ok(Self(Some(UnixMillis(deadline)))),
            (_, None) => Err(Error::new("ERR timeout is out of range")),
        }
    }
}

/// Where a command takes its elements from.
pub struct Sources {
    /// Which of its words are the keys.
    pub keys: Range<usize>,
    pub kind: Kind,
    /// `None` if it does not wait.
    pub timeout: Option<Timeout>,
}

impl Sources {
    /// For a command like `BLPOP`, whose keys are followed by a timeout.
    pub fn before_timeout(call: &Call, kind: Kind) -> Result<Self> {
        let last = call.args.len() - 1;
        Ok(Self { keys: 1..last, kind, timeout: Some(Timeout::seconds(call, call.args[last])?) })
    }

    /// For a command like `LMPOP` or `BLMPOP`. Also gives the end to pop from, and the count.
    pub fn counted(
        call: &Call,
        kind: Kind,
        ends: &[(&str, End)],
        waits: bool,
    ) -> Result<(Self, End, usize)> {
        let first = 2 + usize::from(waits);
        let keys = first..first + key_count(call.args[first - 1])?;
        let mut options = Options(call.args.get(keys.end..).ok_or(SYNTAX)?);
        let (end, mut count) = (choice(options.value()?, ends)?, None);
        while let Some(option) = options.next() {
            let (b"count", None, word) = (&*option, count, options.value()?) else {
                return Err(SYNTAX);
            };
            count = Some(at_least(1, word, Error::new("ERR count should be greater than 0"))?);
        }
        let timeout = waits.then(|| Timeout::seconds(call, call.args[1])).transpose()?;
        Ok((Self { keys, kind, timeout }, end, count.unwrap_or(1)))
    }

    /// The first key that has elements. If none has, the command now waits or has been answered.
    pub fn first<'a>(self, call: &mut Call<'a>) -> Result<Option<&'a [u8]>> {
        if let Context::Woken(key) = call.context {
            return Ok(Some(key));
        }
        for key in &call.args[self.keys.clone()] {
            match call.data.find(key) {
                Some(found) if found.entry.kind() == self.kind => return Ok(Some(key)),
                Some(_) => return Err(WRONG_TYPE),
                None => {}
            }
        }
        match self.timeout {
            Some(timeout) if call.context == Context::Direct => self.wait(call, timeout)?,
            _ => call.reply.null_array(),
        }
        Ok(None)
    }

    fn wait(self, call: &mut Call, Timeout(deadline): Timeout) -> Result {
        let command = Saved::new(call.command, call.args)?;
        borrow(size_of_args(call.args), 2 * self.keys.len())?;
        let blocked =
            Blocked { command, db: call.data.db, keys: self.keys, kind: self.kind, deadline };
        call.data.server.waiters.add(call.session.id, &blocked);
        call.session.blocked = Some(blocked);
        Ok(())
    }
}

pub fn wait_for_replicas(call: &mut Call) -> Result {
    let (replicas, timeout) = (integer(call.args[1])?, Timeout::millis(call, call.args[2])?);
    if replicas > 0 && call.context == Context::Direct {
        return Sources { keys: 0..0, kind: Kind::List, timeout: None }.wait(call, timeout);
    }
    call.reply.count(0);
    Ok(())
}
