//! ICMP and ICMPv6.

use alloc::string::String;
use core::net::{Ipv4Addr, Ipv6Addr};

use super::{Cursor, Protocol, Result, say_name};

const UNREACHABLE: &[(u16, &str)] = &[
    (0, "network"),
    (1, "host"),
    (2, "protocol"),
    (3, "port"),
    (4, "fragmentation needed"),
    (13, "prohibited"),
];
const UNREACHABLE6: &[(u16, &str)] =
    &[(0, "no route"), (1, "prohibited"), (3, "address"), (4, "port")];

fn echo(cursor: &mut Cursor, text: &mut String, kind: &str) -> Result<()> {
    say!(text, " echo {kind}");
    let (id, sequence) = (cursor.u16()?, cursor.u16()?);
    say!(text, ", id {id}, seq {sequence}, length {}", cursor.len);
    Ok(())
}

pub fn version4(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let [kind, code, _, _] = cursor.array()?;
    match kind {
        0 => echo(cursor, text, "reply")?,
        8 => echo(cursor, text, "request")?,
        3 => {
            text.push_str(" unreachable: ");
            say_name(text, UNREACHABLE, "code ", code);
        }
        5 => say!(text, " redirect to {}", Ipv4Addr::from(cursor.u32()?)),
        11 => text.push_str(" time exceeded"),
        12 => text.push_str(" parameter problem"),
        _ => say!(text, " type {kind}, code {code}"),
    }
    if matches!(kind, 3 | 11 | 12) {
        // An error quotes the packet that caused it.
        cursor.take(4 + 16)?;
        say!(text, ", for {}", Ipv4Addr::from(cursor.u32()?));
    }
    Ok(None)
}

pub fn version6(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let [kind, code, _, _] = cursor.array()?;
    let address_after = |skipped| {
        let mut rest = *cursor;
        rest.take(skipped)?;
        rest.array::<16>().map(Ipv6Addr::from)
    };
    let (target, quoted) = (address_after(4), address_after(4 + 24));
    match kind {
        1 => {
            text.push_str(" unreachable: ");
            say_name(text, UNREACHABLE6, "code ", code);
        }
        2 => say!(text, " packet too big, mtu {}", cursor.u32()?),
        3 => text.push_str(" time exceeded"),
        4 => text.push_str(" parameter problem"),
        128 => echo(cursor, text, "request")?,
        129 => echo(cursor, text, "reply")?,
        130 => text.push_str(" multicast listener query"),
        131 | 143 => text.push_str(" multicast listener report"),
        133 => text.push_str(" router solicitation"),
        134 => text.push_str(" router advertisement"),
        135 => say!(text, " neighbour solicitation for {}", target?),
        136 => say!(text, " neighbour advertisement for {}", target?),
        137 => say!(text, " redirect to {}", target?),
        _ => say!(text, " type {kind}, code {code}"),
    }
    if matches!(kind, 1..=4) {
        say!(text, ", for {}", quoted?);
    }
    Ok(None)
}
