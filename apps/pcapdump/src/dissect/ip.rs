//! IPv4, and IPv6 with its extension headers.

use alloc::string::String;
use core::net::{Ipv4Addr, Ipv6Addr};

use super::{Cursor, Flaw, Protocol, Result};

const IPV4_HEADER_BYTES: u32 = 20;
const DONT_FRAGMENT: u16 = 1 << 14;
const MORE_FRAGMENTS: u16 = 1 << 13;

pub fn dissect(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    match cursor.bytes.first().ok_or(Flaw::CutShort)? >> 4 {
        4 => version4(cursor, text),
        6 => version6(cursor, text),
        _ => Err(Flaw::Bad("version")),
    }
}

fn payload(number: u8, text: &mut String) -> Option<Protocol> {
    match number {
        1 => Some(Protocol::Icmp),
        4 | 41 => Some(Protocol::Ip),
        6 => Some(Protocol::Tcp),
        17 => Some(Protocol::Udp),
        58 => Some(Protocol::Icmp6),
        _ => {
            say!(text, ", protocol {number}");
            None
        }
    }
}

/// Returns whether this is the first fragment, which alone has the next header.
fn fragment(text: &mut String, id: u32, offset: u16, more: bool) -> bool {
    if offset > 0 || more {
        say!(text, ", fragment of {id} at {offset}{}", if more { "+" } else { "" });
    }
    offset == 0
}

fn version4(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    text.push_str("v4");
    let sent = cursor.len;
    let ([first, _], total, id, flags) =
        (cursor.array()?, cursor.u16()?, cursor.u16()?, cursor.u16()?);
    let [ttl, next, _, _] = cursor.array()?;
    let (from, to) = (Ipv4Addr::from(cursor.u32()?), Ipv4Addr::from(cursor.u32()?));
    say!(text, " {from} > {to}, ttl {ttl}");
    let header = u32::from(first & 0xf) * 4;
    cursor
        .take(header.checked_sub(IPV4_HEADER_BYTES).ok_or(Flaw::Bad("header length"))? as usize)?;
    // A host that leaves segmenting to its network card may not fill the length in.
    let total = if total == 0 { sent } else { total.into() };
    cursor.limit(total.checked_sub(header).ok_or(Flaw::Bad("length"))?);
    if flags & DONT_FRAGMENT != 0 {
        text.push_str(", DF");
    }
    let is_first = fragment(text, id.into(), flags << 3, flags & MORE_FRAGMENTS != 0);
    Ok(is_first.then(|| payload(next, text)).flatten())
}

fn version6(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    text.push_str("v6");
    let (_, len, [mut next, hops]) = (cursor.u32()?, cursor.u16()?, cursor.array()?);
    let (from, to) = (Ipv6Addr::from(cursor.array::<16>()?), Ipv6Addr::from(cursor.array::<16>()?));
    say!(text, " {from} > {to}, hop limit {hops}");
    // A jumbogram has its length in an option.
    if len > 0 {
        cursor.limit(len.into());
    }
    loop {
        // An extension header gives its length in units, beyond its first eight bytes.
        let (name, unit_bytes) = match next {
            0 => ("hop-by-hop options", 8),
            43 => ("routing", 8),
            51 => ("authentication", 4),
            60 => ("destination options", 8),
            44 => {
                let ([after, _], place, id) = (cursor.array()?, cursor.u16()?, cursor.u32()?);
                if !fragment(text, id, place & !7, place & 1 != 0) {
                    return Ok(None);
                }
                next = after;
                continue;
            }
            _ => return Ok(payload(next, text)),
        };
        say!(text, ", {name}");
        let [after, units, ..] = cursor.array::<8>()?;
        cursor.take(usize::from(units) * unit_bytes)?;
        next = after;
    }
}
