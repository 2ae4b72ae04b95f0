//! Picking elements at random, for `HRANDFIELD`, `SRANDMEMBER` and `ZRANDMEMBER`.

use alloc::collections::BTreeSet;

use fastrand::Rng;

use super::arguments::{choice, integer_in};
use super::error::{Error, REPLY_TOO_LARGE, SYNTAX};
use super::{Call, Result, borrow};
use crate::resp::Reply;
use crate::value::Table;

/// What an empty string takes in a reply.
const LEAST_ELEMENT_BYTES: usize = 6;

pub struct Draw {
    /// A negative count allows repeats. Without one, the reply is no array.
    count: Option<i64>,
    with_values: bool,
    rng: Rng,
}

impl Draw {
    /// `values_option` is what asks for values or scores too.
    pub fn parse(call: &mut Call, values_option: Option<&str>) -> Result<Self> {
        if values_option.is_none() && call.args.len() > 3 {
            return Err(SYNTAX);
        }
        let count = call.args.get(2).map(|word| integer_in(word, -i64::MAX..=i64::MAX));
        let count = count.transpose()?;
        let with_values = match (call.args.get(3..).unwrap_or_default(), values_option) {
            ([], _) => false,
            ([word], Some(option)) => choice(word, &[(option, true)])?,
            _ => return Err(SYNTAX),
        };
        if with_values && count.is_some_and(|count| count.abs() > i64::MAX / 2) {
            return Err(Error::new("ERR value is out of range"));
        }
        Ok(Self { count, with_values, rng: call.data.server.rng.fork() })
    }

    pub fn answer<V>(
        mut self,
        reply: &mut Reply,
        table: Option<&Table<V>>,
        give_value: fn(&mut Reply, &V),
    ) -> Result {
        let (Some(table), Some(count)) = (table, self.count) else {
            match (table, self.count) {
                (Some(table), _) => reply.bulk(table.at(self.rng.usize(..table.len())).0),
                (None, Some(_)) => reply.array(0),
                (None, None) => reply.null(),
            }
            return Ok(());
        };
        let (wanted, len) = (count.unsigned_abs() as usize, table.len());
        let wanted = if count < 0 { wanted } else { wanted.min(len) };
        if !reply.has_room(wanted.saturating_mul(LEAST_ELEMENT_BYTES)) {
            return Err(REPLY_TOO_LARGE);
        }
        if self.with_values {
            reply.pairs(wanted)
        } else {
            reply.array(wanted)
        }
        let give = |index| {
            let (name, value) = table.at(index);
            if self.with_values {
                reply.pair();
            }
            reply.bulk(name);
            if self.with_values {
                give_value(reply, value);
            }
            (!reply.has_overflowed()).then_some(()).ok_or(REPLY_TOO_LARGE)
        };
        if count < 0 {
            (0..wanted).map(|_| self.rng.usize(..len)).try_for_each(give)
        } else if wanted == len {
            (0..len).try_for_each(give)
        } else {
            distinct(&mut self.rng, wanted, len)?.into_iter().try_for_each(give)
        }
    }
}

/// `count` different numbers below `len`, by Floyd's method.
fn distinct(rng: &mut Rng, count: usize, len: usize) -> Result<BTreeSet<usize>> {
    borrow(count * 3 * size_of::<usize>(), 1)?;
    let mut picked = BTreeSet::new();
    for highest in len - count..len {
        if !picked.insert(rng.usize(..=highest)) {
            picked.insert(highest);
        }
    }
    Ok(picked)
}
