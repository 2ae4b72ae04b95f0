//! The dissectors. Each describes one header, and says what follows it.
//!
//! They keep no state, and trust nothing in a packet.

/// Appends to a `String`, which cannot fail.
macro_rules! say {
    ($text:expr, $($format:tt)*) => {
        _ = core::fmt::Write::write_fmt($text, format_args!($($format)*))
    };
}

mod dns;
mod icmp;
mod ip;
mod link;
#[cfg(test)]
mod tests;
mod transport;

use alloc::string::String;

use serde::{Deserialize, Serialize};

/// What a packet starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    Ethernet,
    Vlan,
    /// The header that BSD and macOS put on loopback packets.
    Loopback,
    /// The headers that Linux puts on packets from any interface.
    Cooked,
    Cooked2,
    Arp,
    /// Of either version.
    Ip,
    Icmp,
    Icmp6,
    Tcp,
    Udp,
    Dns,
    /// DNS behind the length that it has in a TCP stream.
    DnsOverTcp,
}

/// A packet, from one of its headers on.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    pub protocol: Protocol,
    /// As much as was captured.
    pub bytes: &'a [u8],
    /// How long it was when it was sent.
    pub len: u32,
}

/// Appends a description of the packet's first header to `text`, and returns the rest of the
/// packet if there is a dissector for that.
pub fn header<'a>(packet: Packet<'a>, text: &mut String) -> Option<Packet<'a>> {
    let (name, dissector): (_, Dissector) = match packet.protocol {
        Protocol::Ethernet => ("Ethernet", link::ethernet),
        Protocol::Vlan => ("VLAN", link::vlan),
        Protocol::Loopback => ("Loopback", link::loopback),
        Protocol::Cooked => ("Linux", link::cooked),
        Protocol::Cooked2 => ("Linux", link::cooked2),
        Protocol::Arp => ("ARP", link::arp),
        Protocol::Ip => ("IP", ip::dissect),
        Protocol::Icmp => ("ICMP", icmp::version4),
        Protocol::Icmp6 => ("ICMPv6", icmp::version6),
        Protocol::Tcp => ("TCP", transport::tcp),
        Protocol::Udp => ("UDP", transport::udp),
        Protocol::Dns => ("DNS", dns::message),
        Protocol::DnsOverTcp => ("DNS", dns::segment),
    };
    text.push_str(name);
    let mut cursor = Cursor { bytes: packet.bytes, len: packet.len };
    match dissector(&mut cursor, text) {
        Ok(next) => return next.map(|protocol| cursor.as_packet(protocol)),
        Err(Flaw::CutShort) => text.push_str(" [cut short]"),
        Err(Flaw::Bad(what)) => say!(text, " [bad {what}]"),
    }
    None
}

/// It leaves the cursor on the payload.
type Dissector = fn(&mut Cursor, &mut String) -> Result<Option<Protocol>>;

type Result<T> = core::result::Result<T, Flaw>;

/// Why a header cannot be read to its end.
enum Flaw {
    CutShort,
    Bad(&'static str),
}

/// What is left of a packet. Numbers are big-endian.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    bytes: &'a [u8],
    /// With the bytes that were not captured.
    len: u32,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let taken = self.bytes.split_off(..count).ok_or(Flaw::CutShort)?;
        self.len = self.len.saturating_sub(count as u32);
        Ok(taken)
    }

    /// Takes `count` bytes, to be read on their own.
    fn part(&mut self, count: usize) -> Result<Self> {
        Ok(Self { bytes: self.take(count)?, len: count as u32 })
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Flaw::CutShort)
    }

    fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Ends the packet where a header says that it ends, so that padding is not read.
    fn limit(&mut self, len: u32) {
        self.bytes = self.bytes.get(..len as usize).unwrap_or(self.bytes);
        self.len = len;
    }

    fn as_packet(self, protocol: Protocol) -> Packet<'a> {
        Packet { protocol, bytes: self.bytes, len: self.len }
    }
}

/// Appends the name that `names` has for `number`, or else `prefix` and the number.
fn say_name(text: &mut String, names: &[(u16, &str)], prefix: &str, number: impl Into<u16>) {
    let number = number.into();
    match names.iter().find(|&&(other, _)| other == number) {
        Some((_, name)) => text.push_str(name),
        None => say!(text, "{prefix}{number}"),
    }
}
