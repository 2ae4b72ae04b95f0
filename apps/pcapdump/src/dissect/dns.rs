//! DNS: the questions and the answers of a message.

use alloc::string::String;
use core::net::{Ipv4Addr, Ipv6Addr};

use super::{Cursor, Flaw, Protocol, Result, say_name};

const RESPONSE: u16 = 1 << 15;
const TRUNCATED: u16 = 1 << 9;
const MAX_NAME_BYTES: usize = 255;
/// The top bits of a label's length, when the rest of the name is elsewhere in the message.
const POINTER: u8 = 0xc0;

const TYPES: &[(u16, &str)] = &[
    (1, "A"),
    (2, "NS"),
    (5, "CNAME"),
    (6, "SOA"),
    (12, "PTR"),
    (15, "MX"),
    (16, "TXT"),
    (28, "AAAA"),
    (33, "SRV"),
    (43, "DS"),
    (46, "RRSIG"),
    (48, "DNSKEY"),
    (65, "HTTPS"),
    (252, "AXFR"),
    (255, "ANY"),
];
const OPERATIONS: &[(u16, &str)] = &[(0, "query"), (2, "status"), (4, "notify"), (5, "update")];
const FAILURES: &[(u16, &str)] =
    &[(1, "FORMERR"), (2, "SERVFAIL"), (3, "NXDOMAIN"), (4, "NOTIMP"), (5, "REFUSED")];

/// The first message of a TCP segment. Streams are not put together again.
pub fn segment(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let len = cursor.u16()?;
    cursor.limit(len.into());
    message(cursor, text)
}

pub fn message(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let whole = *cursor;
    let (id, flags) = (cursor.u16()?, cursor.u16()?);
    let (questions, answers, _other_records) = (cursor.u16()?, cursor.u16()?, cursor.u32()?);
    text.push(' ');
    match flags & RESPONSE {
        0 => say_name(text, OPERATIONS, "operation ", flags >> 11),
        _ => text.push_str("response"),
    }
    say!(text, " {id}");
    if flags & 0xf != 0 {
        text.push(' ');
        say_name(text, FAILURES, "error ", flags & 0xf);
    }
    if flags & TRUNCATED != 0 {
        text.push_str(" truncated");
    }
    for _ in 0..questions {
        text.push_str(", ");
        name(whole, cursor, text)?;
        let (kind, _class) = (cursor.u16()?, cursor.u16()?);
        text.push(' ');
        say_name(text, TYPES, "TYPE", kind);
        text.push('?');
    }
    for _ in 0..answers {
        answer(whole, cursor, text)?;
    }
    Ok(None)
}

fn answer<'a>(whole: Cursor<'a>, cursor: &mut Cursor<'a>, text: &mut String) -> Result<()> {
    name(whole, cursor, &mut String::new())?;
    let (kind, _class, _ttl, len) = (cursor.u16()?, cursor.u16()?, cursor.u32()?, cursor.u16()?);
    let data = &mut cursor.part(len.into())?;
    text.push_str(", ");
    say_name(text, TYPES, "TYPE", kind);
    text.push(' ');
    match kind {
        1 => say!(text, "{}", Ipv4Addr::from(data.u32()?)),
        28 => say!(text, "{}", Ipv6Addr::from(data.array::<16>()?)),
        2 | 5 | 6 | 12 => name(whole, data, text)?,
        15 => {
            say!(text, "{} ", data.u16()?);
            name(whole, data, text)?;
        }
        16 => {
            text.push('"');
            while let Ok(len) = data.u8() {
                say!(text, "{}", data.take(len.into())?.escape_ascii());
            }
            text.push('"');
        }
        33 => {
            let (_priority_and_weight, port) = (data.u32()?, data.u16()?);
            name(whole, data, text)?;
            say!(text, ":{port}");
        }
        _ => say!(text, "({len} bytes)"),
    }
    Ok(())
}

/// Reads a name, parts of which may be earlier in the `whole` message.
fn name<'a>(whole: Cursor<'a>, cursor: &mut Cursor<'a>, text: &mut String) -> Result<()> {
    let (mut labels, mut bytes) = (*cursor, 0);
    // Each pointer has to lead to before the last one's target, so that none forms a loop.
    let mut last_target = None;
    loop {
        let len = labels.u8()?;
        let label = match len {
            0..0x40 => Ok(labels.take(len.into())?),
            POINTER.. => Err(usize::from(u16::from_be_bytes([len & !POINTER, labels.u8()?]))),
            _ => return Err(Flaw::Bad("name")),
        };
        if last_target.is_none() {
            *cursor = labels;
        }
        match label {
            Ok([]) if bytes == 0 => {
                text.push('.');
                return Ok(());
            }
            Ok([]) => return Ok(()),
            Ok(label) if bytes + label.len() + 1 < MAX_NAME_BYTES => {
                bytes += label.len() + 1;
                say!(text, "{}.", label.escape_ascii());
            }
            Err(target) if last_target.is_none_or(|last| target < last) => {
                (labels, last_target) = (whole, Some(target));
                labels.take(target)?;
            }
            _ => return Err(Flaw::Bad("name")),
        }
    }
}
