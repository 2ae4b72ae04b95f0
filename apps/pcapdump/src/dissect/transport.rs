//! TCP and UDP.

use alloc::string::String;

use super::{Cursor, Flaw, Protocol, Result};

const TCP_HEADER_BYTES: usize = 20;
const UDP_HEADER_BYTES: u16 = 8;
/// From the lowest bit up.
const TCP_FLAGS: [&str; 8] = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"];
const ACK: u8 = 1 << 4;
const DNS_PORT: u16 = 53;
/// DNS, multicast DNS and LLMNR have one format.
const DNS_UDP_PORTS: [u16; 3] = [DNS_PORT, 5353, 5355];

fn ports(cursor: &mut Cursor, text: &mut String) -> Result<[u16; 2]> {
    let (from, to) = (cursor.u16()?, cursor.u16()?);
    say!(text, " {from} > {to}");
    Ok([from, to])
}

pub fn udp(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let ports = ports(cursor, text)?;
    let (len, _checksum) = (cursor.u16()?, cursor.u16()?);
    cursor.limit(len.checked_sub(UDP_HEADER_BYTES).ok_or(Flaw::Bad("length"))?.into());
    say!(text, ", length {}", cursor.len);
    Ok(ports.iter().any(|port| DNS_UDP_PORTS.contains(port)).then_some(Protocol::Dns))
}

pub fn tcp(cursor: &mut Cursor, text: &mut String) -> Result<Option<Protocol>> {
    let ports = ports(cursor, text)?;
    let (sequence, acknowledged, [offset, flags]) = (cursor.u32()?, cursor.u32()?, cursor.array()?);
    let (window, _checksum_and_urgent) = (cursor.u16()?, cursor.u32()?);
    let set = TCP_FLAGS.iter().enumerate().filter(|(bit, _)| flags >> bit & 1 == 1);
    set.for_each(|(_, name)| say!(text, " {name}"));
    say!(text, ", seq {sequence}");
    if flags & ACK != 0 {
        say!(text, ", ack {acknowledged}");
    }
    say!(text, ", win {window}");
    let header = usize::from(offset >> 4) * 4;
    let options_bytes = header.checked_sub(TCP_HEADER_BYTES).ok_or(Flaw::Bad("header length"))?;
    options(cursor.part(options_bytes)?, text)?;
    say!(text, ", length {}", cursor.len);
    Ok((cursor.len > 0 && ports.contains(&DNS_PORT)).then_some(Protocol::DnsOverTcp))
}

fn options(mut cursor: Cursor, text: &mut String) -> Result<()> {
    const END: u8 = 0;
    const PADDING: u8 = 1;
    while let Some(kind) = cursor.u8().ok().filter(|&kind| kind != END) {
        if kind != PADDING {
            option(kind, &mut cursor, text).map_err(|_| Flaw::Bad("option"))?;
        }
    }
    Ok(())
}

fn option(kind: u8, cursor: &mut Cursor, text: &mut String) -> Result<()> {
    let len = cursor.u8()?.checked_sub(2).ok_or(Flaw::CutShort)?;
    let mut value = cursor.part(len.into())?;
    match kind {
        2 => say!(text, ", mss {}", value.u16()?),
        3 => say!(text, ", wscale {}", value.u8()?),
        4 => text.push_str(", sack permitted"),
        5 => {
            while !value.bytes.is_empty() {
                say!(text, ", sack {}..{}", value.u32()?, value.u32()?);
            }
        }
        8 => say!(text, ", time {} echo {}", value.u32()?, value.u32()?),
        _ => say!(text, ", option {kind}"),
    }
    Ok(())
}
