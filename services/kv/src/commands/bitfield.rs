//! `BITFIELD`: integers of any width, at any bit of a string.

use core::ops::Range;

use super::arguments::{Options, choice, integer};
use super::bitmaps::bit_offset;
use super::error::{Error, SYNTAX};
use super::{Call, Result, strings};
use crate::engine::events::Events;
use crate::number::parse_integer;

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

#[derive(Clone, Copy)]
struct Field {
    signed: bool,
    width: u32,
    offset: usize,
}

impl Field {
    fn parse(call: &Call, kind: &[u8], offset: &[u8]) -> Result<Self> {
        let width = kind.get(1..).and_then(parse_integer);
        let (signed, width) = match (kind.first(), width) {
            (Some(b'i'), Some(width @ 1..=64)) => (true, width as u32),
            (Some(b'u'), Some(width @ 1..=63)) => (false, width as u32),
            _ => {
                return Err(Error::new(
                    "ERR Invalid bitfield type. Use something like i16 u8. \
                     Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let offset = match offset {
            [b'#', index @ ..] => bit_offset(call, index, width as usize)?,
            _ => bit_offset(call, offset, 1)?,
        };
        Ok(Self { signed, width, offset })
    }

    fn bytes(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width as usize).div_ceil(8)
    }

    /// The field's bytes, at the top of a number. Zeros follow the string.
    fn window(self, text: &[u8]) -> u128 {
        let mut window = [0; 16];
        let bytes = text.iter().take(self.bytes().end).skip(self.bytes().start);
        window.iter_mut().zip(bytes).for_each(|(place, &byte)| *place = byte);
        u128::from_be_bytes(window)
    }

    /// Where the field's lowest bit is in its window.
    fn shift(self) -> u32 {
        128 - self.width - self.offset as u32 % 8
    }

    /// The number that the field holds if it is given the low bits of `number`.
    fn wrap(self, number: i128) -> i128 {
        let unused = 128 - self.width;
        match self.signed {
            true => number << unused >> unused,
            false => (number.cast_unsigned() << unused >> unused).cast_signed(),
        }
    }

    fn fit(self, number: i128, overflow: Overflow) -> Option<i128> {
        let most = (1 << (self.width - u32::from(self.signed))) - 1;
        let nearest = number.clamp(if self.signed { -most - 1 } else { 0 }, most);
        match overflow {
            Overflow::Wrap => Some(self.wrap(number)),
            Overflow::Saturate => Some(nearest),
            Overflow::Fail => (nearest == number).then_some(number),
        }
    }
}

/// Goes through the operations, which are checked once and run on a second pass.
fn each(
    call: &mut Call,
    mut visit: impl FnMut(&mut Call, Field, Action, Overflow) -> Result,
) -> Result {
    let (mut options, mut overflow) = (Options(&call.args[2..]), Overflow::Wrap);
    while let Some(option) = options.next() {
        match &*option {
            b"overflow" => {
                use Overflow::{Fail, Saturate, Wrap};
                let modes = [("wrap", Wrap), ("sat", Saturate), ("fail", Fail)];
                overflow = choice(options.value()?, &modes)
                    .map_err(|_| Error::new("ERR Invalid OVERFLOW type specified"))?;
            }
            b"get" => {
                let [kind, offset] = options.values()?;
                let field = Field::parse(call, kind, offset)?;
                visit(call, field, Action::Get, overflow)?;
            }
            name @ (b"set" | b"incrby") => {
                let [kind, offset, number] = options.values()?;
                let (field, number) = (Field::parse(call, kind, offset)?, integer(number)?);
                let action = if name == b"set" { Action::Set(number) } else { Action::Add(number) };
                visit(call, field, action, overflow)?;
            }
            _ => return Err(SYNTAX),
        }
    }
    Ok(())
}

pub fn run(call: &mut Call, may_write: bool) -> Result {
    let (key, mut count, mut written_end) = (call.args[1], 0, 0);
    each(call, |_, field, action, _| {
        count += 1;
        written_end = written_end.max(if action == Action::Get { 0 } else { field.bytes().end });
        Ok(())
    })?;
    if written_end > 0 && !may_write {
        return Err(Error::new("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    call.data.is_reading = written_end == 0;
    let len = call.data.string(key)?.map_or(0, <[u8]>::len);
    call.data.is_reading = false;
    let has_grown = written_end > len;
    if has_grown {
        strings::write(&mut call.data, key, written_end - 1, &[0])?;
    }

    let mut has_changed = false;
    call.reply.array(count);
    let outcome = each(call, |call, field, action, overflow| {
        let window = field.window(call.data.string(key)?.unwrap_or_default());
        let old = field.wrap((window >> field.shift()).cast_signed());
        let new = match action {
            Action::Get => Some(old),
            Action::Set(number) if field.signed => field.fit(number.into(), overflow),
            Action::Set(number) => field.fit(number.cast_unsigned().into(), overflow),
            Action::Add(amount) => field.fit(old + i128::from(amount), overflow),
        };
        let Some(new) = new else {
            call.reply.null();
            return Ok(());
        };
        has_changed |= action != Action::Get && (has_grown || new != old);
        if new != old {
            let flipped = (old ^ new).cast_unsigned() & ((1 << field.width) - 1);
            let window = (window ^ flipped << field.shift()).to_be_bytes();
            let bytes = field.bytes();
            strings::write(&mut call.data, key, bytes.start, &window[..bytes.len()])?;
        }
        call.reply.integer(if matches!(action, Action::Set(_)) { old } else { new } as i64);
        Ok(())
    });
    if has_changed {
        call.data.announce(Events::STRING, "setbit", key);
    } else if has_grown {
        call.data.server.touch(call.data.db, key);
    }
    outcome
}
