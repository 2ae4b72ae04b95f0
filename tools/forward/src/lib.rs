//! Relays TCP connections from the host's loopback address to a guest.
//!
//! The guest's network card is wired to a socket, and the only station at the other end is this
//! crate. It opens connections and accepts none, so the guest has no route to anything.

mod client;
mod link;
mod port;
mod relay;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use skerry_tcp::MTU;
use skerry_tcp::{End, MAX_CONNECTIONS};

pub use self::port::Port;
use self::relay::Relay;

/// The address that the guest has to have.
pub const GUEST_ADDRESS: std::net::Ipv4Addr = End::Guest.address();
/// The PCI vendor and device of the guest's card.
pub const CARD_ID: (u16, u16) = (0x1af4, 0x1041);

/// Room for a burst of frames in each direction.
const LINK_BUFFER_BYTES: usize = 1 << 20;
/// A descriptor for each connection, as many again that wait, and the launcher's own.
const WANTED_FILES: u64 = 2 * MAX_CONNECTIONS as u64 + 256;

/// A guest's network card. The next program that is started inherits its end of the link.
pub struct Card(OwnedFd);

impl Card {
    /// Relays connections to `ports` on a thread, which ends when the card's end of the link has
    /// closed everywhere.
    pub fn connect(ports: Vec<Port>) -> io::Result<(Self, JoinHandle<io::Result<()>>)> {
        raise_file_limit();
        let (host, guest) = UnixStream::pair()?;
        for end in [&host, &guest] {
            sockopt::set_socket_send_buffer_size(end, LINK_BUFFER_BYTES)?;
        }
        fcntl_setfd(&guest, FdFlags::empty())?;
        let relay = Relay::new(host, ports)?;
        Ok((Self(guest.into()), thread::Builder::new().spawn(move || relay.run())?))
    }

    /// What puts it in QEMU's machine. Without a ROM, the firmware spends no time on it.
    pub fn qemu_arguments(&self) -> [String; 4] {
        let mac = End::Guest.mac().map(|byte| format!("{byte:02x}")).join(":");
        [
            "-netdev".into(),
            format!("socket,id=link,fd={}", self.0.as_raw_fd()),
            "-device".into(),
            format!("virtio-net-pci,netdev=link,mac={mac},romfile=,disable-legacy=on"),
        ]
    }
}

/// Where the host allows fewer, connections beyond its limit are refused.
fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED_FILES, |maximum| maximum.min(WANTED_FILES));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
