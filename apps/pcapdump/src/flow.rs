//! Sorting packets into groups of flows.
//!
//! This is the only code outside a compartment that looks into a packet, so it reads nothing but
//! types and addresses at fixed places.

use crate::dissect::{Packet, Protocol};

/// A hash of an IP packet's two addresses, which is the same in both directions.
pub fn hash(packet: Packet) -> Option<u32> {
    let ip = ip_header(packet)?;
    let addresses = match ip.first()? >> 4 {
        4 => ip.get(12..20)?,
        6 => ip.get(8..40)?,
        _ => return None,
    };
    let (from, to) = addresses.split_at(addresses.len() / 2);
    let bytes = from.min(to).iter().chain(from.max(to));
    // FNV-1a, whose low bits depend on too few of the input's.
    let hash = bytes
        .fold(0x811c_9dc5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    Some(hash ^ hash >> 16)
}

fn ip_header(Packet { protocol, bytes, .. }: Packet<'_>) -> Option<&[u8]> {
    let (mut type_at, mut end) = match protocol {
        Protocol::Ethernet => (12, 14),
        Protocol::Cooked => (14, 16),
        Protocol::Cooked2 => (0, 20),
        Protocol::Loopback => return bytes.get(4..),
        _ => return Some(bytes),
    };
    loop {
        match u16::from_be_bytes(*bytes.get(type_at..)?.first_chunk()?) {
            0x0800 | 0x86dd => return bytes.get(end..),
            0x8100 | 0x88a8 | 0x9100 => (type_at, end) = (end + 2, end + 4),
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Capture;

    #[test]
    fn both_directions_share_a_group_and_other_hosts_do_not() {
        let mut capture = Capture::open(&include_bytes!("../fixtures/sample.pcap")[..]).unwrap();
        let hashes: Vec<_> =
            std::iter::from_fn(|| Some(hash(capture.next_record().unwrap()?.packet))).collect();
        let [arp, query, response, tagged, version6] = [0, 2, 3, 7, 11].map(|at| hashes[at]);
        assert_eq!((arp, query), (None, response));
        assert!([query, tagged, version6].iter().all(Option::is_some));
        assert!(query != tagged && tagged != version6 && version6 != query);
    }
}
