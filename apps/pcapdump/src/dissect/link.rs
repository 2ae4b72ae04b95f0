//! Link headers, VLAN tags and ARP.

use alloc::string::String;
use core::fmt;
use core::net::Ipv4Addr;

use super::{Cursor, Protocol, Result};

const IPV4: u16 = 0x0800;
/// In place of a type, a number up to this is the length of an IEEE 802.3 frame.
const MAX_FRAME_LENGTH: u16 = 1500;

struct Mac([u8; 6]);

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

fn payload(ether_type: u16, text: &mut String) -> Result<Option<Protocol>> {
    match ether_type {
        IPV4 | 0x86dd => return Ok(Some(Protocol::Ip)),
        0x0806 => return Ok(Some(Protocol::Arp)),
        0x8100 | 0x88a8 | 0x9100 => return Ok(Some(Protocol::Vlan)),
        ..=MAX_FRAME_LENGTH => text.push_str(", 802.3"),
        _ => say!(text, ", type {ether_type:#06x}"),
    }
    Ok(None)
}

pub fn ethernet(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let len = cursor.len;
    let (to, from) = (Mac(cursor.array()?), Mac(cursor.array()?));
    say!(text, " {from} > {to}, length {len}");
    payload(cursor.u16()?, text)
}

pub fn vlan(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let tag = cursor.u16()?;
    say!(text, " {}, priority {}", tag & 0xfff, tag >> 13);
    payload(cursor.u16()?, text)
}

pub fn loopback(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    // The address family is in the byte order of the capturing host, and each has its own for IPv6.
    let family = cursor.u32()?;
    match family.min(family.swap_bytes()) {
        2 | 24 | 28 | 30 => return Ok(Some(Protocol::Ip)),
        family => say!(text, " family {family}"),
    }
    Ok(None)
}

fn direction(kind: u8) -> &'static str {
    let known = ["in", "broadcast", "multicast", "for another host", "out"];
    known.get(usize::from(kind)).unwrap_or(&"other")
}

pub fn cooked(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let [_, kind, ..] = cursor.array::<14>()?;
    say!(text, " {}", direction(kind));
    payload(cursor.u16()?, text)
}

pub fn cooked2(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let (ether_type, _reserved, interface) = (cursor.u16()?, cursor.u16()?, cursor.u32()?);
    let [_, _, kind, ..] = cursor.array::<12>()?;
    say!(text, " {}, interface {interface}", direction(kind));
    payload(ether_type, text)
}

pub fn arp(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let (hardware, protocol, lengths) = (cursor.u16()?, cursor.u16()?, cursor.array()?);
    let operation = cursor.u16()?;
    if (protocol, lengths) != (IPV4, [6, 4]) {
        say!(text, " for hardware {hardware} and type {protocol:#06x}");
        return Ok(None);
    }
    let (mac, sender) = (Mac(cursor.array()?), Ipv4Addr::from(cursor.u32()?));
    let (_, target) = (cursor.take(6)?, Ipv4Addr::from(cursor.u32()?));
    match operation {
        1 => say!(text, " who has {target}, tell {sender}"),
        2 => say!(text, " {sender} is at {mac}"),
        _ => say!(text, " operation {operation}, {sender} > {target}"),
    }
    Ok(None)
}
