//! The Ethernet link. It has two stations, whose addresses are fixed.

use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;
use core::net::Ipv4Addr;

use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::time::Instant;

/// Large, because a packet costs far more than its bytes. A frame still fits two pages.
pub const MTU: usize = 8160;
pub const MAX_FRAME_BYTES: usize = HEADER_BYTES + MTU;

const HEADER_BYTES: usize = 14;
const IPV4: [u8; 2] = [0x08, 0x00];
const ARP: [u8; 2] = [0x08, 0x06];
/// How an ARP packet for IPv4 over Ethernet begins, up to the last byte of its operation.
const ARP_START: [u8; 7] = [0, 1, 0x08, 0x00, 6, 4, 0];
const ARP_BYTES: usize = 28;
const ARP_REQUEST: u8 = 1;
const ARP_REPLY: u8 = 2;

/// Where frames leave.
pub trait Link {
    /// Whether it would take another frame.
    fn has_room(&mut self) -> bool;
    /// Sends a frame of `len` bytes, which `fill` writes. Without room, the frame is lost.
    fn send(&mut self, len: usize, fill: &mut dyn FnMut(&mut [u8]));
}

/// One of the link's two stations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Host,
    Guest,
}

/// What a frame holds.
pub(crate) enum Content<'a> {
    Packet(&'a [u8]),
    /// The other end asks for this one's Ethernet address.
    Query,
    /// The other end has started afresh.
    Announcement,
}

impl End {
    pub const fn address(self) -> Ipv4Addr {
        match self {
            Self::Host => Ipv4Addr::new(10, 0, 2, 2),
            Self::Guest => Ipv4Addr::new(10, 0, 2, 15),
        }
    }

    /// Its Ethernet address, a locally administered one.
    pub const fn mac(self) -> [u8; 6] {
        let [a, b, c, d] = self.address().octets();
        [0x52, 0x54, a, b, c, d]
    }

    /// Whether packets for `address` stay at this end.
    pub fn owns(self, address: Ipv4Addr) -> bool {
        address == self.address() || address.is_loopback()
    }

    pub(crate) const fn other(self) -> Self {
        match self {
            Self::Host => Self::Guest,
            Self::Guest => Self::Host,
        }
    }

    #[inline]
    pub(crate) fn open(self, frame: &[u8]) -> Option<Content<'_>> {
        let (&[.., high, low], payload) = frame.split_first_chunk::<HEADER_BYTES>()?;
        match [high, low] {
            IPV4 => Some(Content::Packet(payload)),
            ARP => {
                let (&[.., operation], addresses) = payload.split_first_chunk::<8>()?;
                let target = Ipv4Addr::from(*addresses.get(16..)?.first_chunk::<4>()?);
                let content =
                    if target == self.address() { Content::Query } else { Content::Announcement };
                let is_known = target == self.address() || target == self.other().address();
                (payload.starts_with(&ARP_START) && operation == ARP_REQUEST && is_known)
                    .then_some(content)
            }
            _ => None,
        }
    }

    pub(crate) fn answer(self, link: &mut dyn Link) {
        self.send_arp(link, ARP_REPLY, self.other());
    }

    pub(crate) fn announce(self, link: &mut dyn Link) {
        self.send_arp(link, ARP_REQUEST, self);
    }

    fn send_arp(self, link: &mut dyn Link, operation: u8, target: Self) {
        let [sender, target] =
            [self, target].map(|it| [&it.mac()[..], &it.address().octets()].concat());
        let packet = [&ARP_START[..], &[operation], &sender, &target].concat();
        link.send(HEADER_BYTES + ARP_BYTES, &mut |frame| {
            self.head(frame, ARP).copy_from_slice(&packet);
        });
    }

    /// Writes the header, and returns the rest of the frame.
    #[inline]
    fn head(self, frame: &mut [u8], kind: [u8; 2]) -> &mut [u8] {
        let (header, payload) = frame.split_at_mut(HEADER_BYTES);
        header[..6].copy_from_slice(&self.other().mac());
        header[6..12].copy_from_slice(&self.mac());
        header[12..].copy_from_slice(&kind);
        payload
    }
}

/// Where one connection's packets go.
pub(crate) enum Route<'a> {
    Link(End, &'a mut dyn Link),
    Loopback(&'a mut VecDeque<Vec<u8>>),
}

/// The device that smoltcp sees: at most one packet to read, and a route for its own.
pub(crate) struct Wire<'a> {
    pub arrived: Option<&'a [u8]>,
    pub route: Route<'a>,
}

pub(crate) struct Arrived<'a>(&'a [u8]);

impl<'w> phy::Device for Wire<'w> {
    type RxToken<'a>
        = Arrived<'w>
    where
        Self: 'a;
    type TxToken<'a>
        = &'a mut Route<'w>
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Self::RxToken<'_>, Self::TxToken<'_>)> {
        Some((Arrived(self.arrived.take()?), &mut self.route))
    }

    fn transmit(&mut self, _: Instant) -> Option<Self::TxToken<'_>> {
        Some(&mut self.route)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        (capabilities.medium, capabilities.max_transmission_unit) = (Medium::Ip, MTU);
        capabilities
    }
}

impl phy::RxToken for Arrived<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for &mut Route<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let (mut write, mut result) = (Some(write), None);
        let mut fill = |packet: &mut [u8]| result = write.take().map(|write| write(packet));
        match self {
            Route::Link(end, link) => {
                link.send(HEADER_BYTES + len, &mut |frame| fill(end.head(frame, IPV4)));
            }
            Route::Loopback(packets) => {
                let mut packet = vec![0; len];
                fill(&mut packet);
                packets.push_back(packet);
            }
        }
        // smoltcp has to write even a packet that is lost.
        result.or_else(|| write.map(|write| write(&mut vec![0; len]))).expect("it is written once")
    }
}
