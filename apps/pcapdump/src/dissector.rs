//! The class of dissectors, and what runs inside their compartments.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use skerry::cep::Permissions;
use skerry::{Error, Result};

use crate::dissect::{Packet, Protocol};

/// A dissector is shown this much of a packet, which is far more than any headers take.
const SHOWN_BYTES: usize = 3800;
/// The longest description of a packet.
const MAX_TEXT_BYTES: usize = 3800;
const SEPARATOR: &str = " | ";

/// The permission to change where a dissector sends payloads. No other dissector has it.
const CONFIGURE: Permissions = Permissions::software(0);

/// Describes one header, as [`dissect::header`](crate::dissect::header) does.
pub type Dissect = for<'a> fn(Packet<'a>, &mut String) -> Option<Packet<'a>>;

/// Protocols that share a compartment, because each can be nested in the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    Link,
    Arp,
    Ip,
    Icmp,
    Tcp,
    Udp,
    Dns,
}

impl Family {
    /// In the order of their numbers.
    pub const ALL: [Self; 7] =
        [Self::Link, Self::Arp, Self::Ip, Self::Icmp, Self::Tcp, Self::Udp, Self::Dns];

    pub fn of(protocol: Protocol) -> Self {
        use Protocol::*;
        match protocol {
            Ethernet | Vlan | Loopback | Cooked | Cooked2 => Self::Link,
            Arp => Self::Arp,
            Ip => Self::Ip,
            Icmp | Icmp6 => Self::Icmp,
            Tcp => Self::Tcp,
            Udp => Self::Udp,
            Dns | DnsOverTcp => Self::Dns,
        }
    }

    /// Those that its payloads can be of.
    pub fn carried(self) -> &'static [Self] {
        match self {
            Self::Link => &[Self::Arp, Self::Ip],
            Self::Ip => &[Self::Icmp, Self::Tcp, Self::Udp],
            Self::Tcp | Self::Udp => &[Self::Dns],
            Self::Arp | Self::Icmp | Self::Dns => &[],
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub text: String,
    /// Whether a dissector failed on the way.
    pub failed: bool,
}

#[skerry::class]
pub trait Dissector {
    /// From now on, has `next` describe the payloads of `family`.
    #[requires(CONFIGURE)]
    fn delegate(&mut self, family: Family, next: DissectorObject) -> Result<()>;
    fn describe(&mut self, protocol: Protocol, bytes: &[u8], len: u32) -> Result<Description>;
}

impl DissectorObject {
    /// What it says of `packet`, or why it failed. The text is one line that is safe to print.
    pub fn ask(&self, Packet { protocol, bytes, len }: Packet) -> Description {
        let answer = self.describe(protocol, &bytes[..bytes.len().min(SHOWN_BYTES)], len);
        let Description { mut text, failed } = answer.unwrap_or_else(|error: Error| Description {
            text: ["[not dissected: ", &error.to_string(), "]"].concat(),
            failed: true,
        });
        let is_plain = |letter: char| matches!(letter, ' '..='~');
        if !text.chars().all(is_plain) {
            text = text.replace(|letter| !is_plain(letter), "?");
        }
        Description { text, failed }
    }
}

struct Instance {
    dissect: Dissect,
    delegates: Vec<(Family, DissectorObject)>,
}

impl Dissector for Instance {
    fn delegate(&mut self, family: Family, next: DissectorObject) -> Result<()> {
        self.delegates.push((family, next));
        Ok(())
    }

    fn describe(&mut self, protocol: Protocol, bytes: &[u8], len: u32) -> Result<Description> {
        let (mut packet, mut text, mut failed) =
            (Packet { protocol, bytes, len }, String::new(), false);
        while let Some(payload) = (self.dissect)(packet, &mut text) {
            text.push_str(SEPARATOR);
            let family = Family::of(payload.protocol);
            if let Some((_, next)) = self.delegates.iter().find(|(other, _)| *other == family) {
                let inner = next.ask(payload);
                text.push_str(&inner.text);
                failed = inner.failed;
                break;
            }
            packet = payload;
        }
        if text.len() > MAX_TEXT_BYTES {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES - 4));
            text.push_str(" ...");
        }
        Ok(Description { text, failed })
    }
}

/// In a compartment, describes packets with `dissect`. It returns only to fail.
pub fn serve<T>(dissect: Dissect) -> Result<T> {
    DissectorObject::serve(Instance { dissect, delegates: Vec::new() })
}
