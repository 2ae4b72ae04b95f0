//! Strings as rows of bits. Bit zero is the highest of the first byte.

use alloc::vec::Vec;
use core::ops::Range;

use super::arguments::{Span, choice, integer};
use super::error::{Error, OUT_OF_MEMORY, SYNTAX};
use super::{Call, Family, Result, bitfield, encoding, strings};
use crate::engine::events::Events;
use crate::keyspace::Value;
use crate::memory;
use crate::number::parse_integer;

pub const FAMILY: Family = family! { Bitmap:
    "getbit" => get_bit, 3, [READONLY FAST], [READS.at(1)],
        "key offset", "Gives one bit.";
    "setbit" => set_bit, 4, [WRITE DENYOOM], [EXCHANGES.at(1)],
        "key offset bit", "Changes one bit and gives the old one.";
    "bitcount" => count_ones, -2, [READONLY], [READS.at(1)],
        "key [first last [BYTE|BIT]]", "Counts the bits that are set.";
    "bitpos" => find_bit, -3, [READONLY], [READS.at(1)],
        "key bit [first [last [BYTE|BIT]]]", "Finds the first one or zero.";
    "bitop" => combine, -4, [WRITE DENYOOM], [REPLACES.at(2), READS.from(3)],
        "(AND|OR|XOR|NOT) key key...", "Combines strings bit by bit into the first key.";
    "bitfield" => |call| bitfield::run(call, true), -2, [WRITE DENYOOM], [VARIES.at(1)],
        "key [GET type offset|SET type offset value|INCRBY type offset amount|OVERFLOW mode]...",
        "Reads and changes integers of any width in a string.";
    "bitfield_ro" => |call| bitfield::run(call, false), -2, [READONLY FAST], [READS.at(1)],
        "key [GET type offset]...", "Reads integers of any width in a string.";
};

/// `number` times `unit` bits from the start, if a string can be that long.
pub fn bit_offset(call: &Call, number: &[u8], unit: usize) -> Result<usize> {
    let offset = parse_integer(number).and_then(|it| usize::try_from(it).ok()?.checked_mul(unit));
    let offset = offset.filter(|offset| offset / 8 < call.data.server.config.max_bulk_bytes);
    offset.ok_or(Error::new("ERR bit offset is not an integer or out of range"))
}

fn bit_at(text: &[u8], offset: usize) -> bool {
    text.get(offset / 8).is_some_and(|byte| byte << (offset % 8) & 0x80 != 0)
}

fn get_bit(call: &mut Call) -> Result {
    let offset = bit_offset(call, call.args[2], 1)?;
    call.reply.integer(bit_at(call.data.string(call.args[1])?.unwrap_or_default(), offset));
    Ok(())
}

fn set_bit(call: &mut Call) -> Result {
    let (key, offset) = (call.args[1], bit_offset(call, call.args[2], 1)?);
    let bit = choice(call.args[3], &[("0", 0), ("1", 0xff)]);
    let bit = bit.map_err(|_| Error::new("ERR bit is not an integer or out of range"))?;
    let old = call.data.string(key)?.and_then(|text| text.get(offset / 8).copied());
    let mask = 0x80 >> (offset % 8);
    let new = old.unwrap_or(0) & !mask | bit & mask;
    if old != Some(new) {
        strings::write(&mut call.data, key, offset / 8, &[new])?;
        call.data.announce(Events::STRING, "setbit", key);
    }
    call.reply.integer(old.unwrap_or(0) & mask != 0);
    Ok(())
}

/// How many bits a position stands for.
fn unit(word: Option<&&[u8]>) -> Result<usize> {
    word.map_or(Ok(8), |word| choice(word, &[("byte", 8), ("bit", 1)]))
}

fn bits(span: Span, unit: usize, text: &[u8]) -> Range<usize> {
    let units = span.of_string(text.len() * 8 / unit);
    units.start * unit..units.end * unit
}

/// Loose bits, whole words of 64, and loose bits again.
fn split(text: &[u8], bits: Range<usize>) -> (Range<usize>, &[[u8; 8]], Range<usize>) {
    let start = bits.start.next_multiple_of(8).min(bits.end);
    let (words, _) = text[start / 8..bits.end / 8].as_chunks();
    (bits.start..start, words, start + words.len() * 64..bits.end)
}

fn count_ones(call: &mut Call) -> Result {
    let Some(text) = call.data.string(call.args[1])? else {
        call.reply.count(0);
        return Ok(());
    };
    let bits = match call.args[2..] {
        [] => 0..text.len() * 8,
        [first, last] | [first, last, _] => match Span::parse(first, last)? {
            span if span.is_backwards_from_end() => 0..0,
            span => bits(span, unit(call.args.get(4))?, text),
        },
        _ => return Err(SYNTAX),
    };
    let (head, words, tail) = split(text, bits);
    let loose = head.chain(tail).filter(|&offset| bit_at(text, offset)).count();
    let packed = words.iter().map(|&word| u64::from_ne_bytes(word).count_ones() as usize);
    call.reply.count(loose + packed.sum::<usize>());
    Ok(())
}

fn find_bit(call: &mut Call) -> Result {
    let wanted = match integer(call.args[2])? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    let Some(text) = call.data.string(call.args[1])? else {
        call.reply.integer(-i64::from(wanted));
        return Ok(());
    };
    if call.args.len() > 6 {
        return Err(SYNTAX);
    }
    let position = |index| call.args.get(index).map(|word: &&[u8]| integer(word)).transpose();
    let (first, unit, last) = (position(3)?, unit(call.args.get(5))?, position(4)?);
    let bits = bits(Span { first: first.unwrap_or(0), last: last.unwrap_or(-1) }, unit, text);

    let (head, words, _) = split(text, bits.clone());
    let barren = [if wanted { 0 } else { 0xff }; 8];
    let rest = head.end + words.iter().take_while(|&&word| word == barren).count() * 64..bits.end;
    let found = head.chain(rest).find(|&offset| bit_at(text, offset) == wanted);
    // Unless an end is given, zeros follow the string.
    let beyond = (!wanted && last.is_none() && !bits.is_empty()).then_some(bits.end);
    call.reply.integer(found.or(beyond).map_or(-1, |offset| offset as i64));
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    And,
    Or,
    Xor,
    Not,
}

fn combine(call: &mut Call) -> Result {
    use Operator::{And, Not, Or, Xor};
    let operator = choice(call.args[1], &[("and", And), ("or", Or), ("xor", Xor), ("not", Not)])?;
    let (target, sources) = (call.args[2], &call.args[3..]);
    if operator == Not && sources.len() > 1 {
        return Err(Error::new("ERR BITOP NOT must be called with a single source key."));
    }
    let mut len = 0;
    call.data.is_reading = true;
    for key in sources {
        len = len.max(call.data.string(key)?.map_or(0, <[u8]>::len));
    }
    call.data.is_reading = false;

    let mut result = Vec::new();
    memory::reserve(&mut result, len).then_some(()).ok_or(OUT_OF_MEMORY)?;
    result.resize(len, if matches!(operator, And | Not) { 0xff } else { 0 });
    for key in sources {
        let text = call.data.string(key)?.unwrap_or_default();
        let (start, rest) = result.split_at_mut(text.len());
        let pairs = start.iter_mut().zip(text);
        match operator {
            And => pairs.for_each(|(result, byte)| *result &= byte),
            Or => pairs.for_each(|(result, byte)| *result |= byte),
            Xor | Not => pairs.for_each(|(result, byte)| *result ^= byte),
        }
        if operator == And {
            rest.fill(0);
        }
    }
    call.data.admit(target.len() + len, 0)?;
    call.data.store(target, Value::String(result.into()), Events::STRING, "set");
    encoding::note_edit(&call.data, target);
    call.reply.count(len);
    Ok(())
}
