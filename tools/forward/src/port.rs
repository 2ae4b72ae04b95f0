//! A port of the host that leads to one of the guest.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroU16;

use skerry_tcp::MAX_CONNECTIONS;

/// It listens from the start, so that clients can queue while the guest is built and boots.
#[derive(Debug)]
pub struct Port {
    pub(crate) listener: TcpListener,
    address: SocketAddr,
    guest: NonZeroU16,
}

impl Port {
    /// Listens on 127.0.0.1 only. A `host` of 0 picks a free port.
    pub fn bind(host: u16, guest: NonZeroU16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, host))?;
        rustix::net::listen(&listener, MAX_CONNECTIONS as i32)?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener, guest })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn guest(&self) -> NonZeroU16 {
        self.guest
    }
}
