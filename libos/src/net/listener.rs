//! Sockets that accept connections.

use core::net::SocketAddrV4;

use super::protocol::Interest;
use super::socket::Socket;
use super::{TcpStream, ToSocketAddr};
use crate::cap::Session;
use crate::{Error, Result};

/// A port on which connections queue until they are accepted. Dropping it resets those.
#[derive(Debug)]
pub struct TcpListener(pub(super) Socket);

impl TcpListener {
    /// Listens on one of the program's `ports`. Port 0 picks a free one. Connections from the host
    /// reach the address `0.0.0.0`, and not `127.0.0.1`.
    pub fn bind(address: impl ToSocketAddr) -> Result<Self> {
        let address = address.to_socket_addr()?;
        Socket::open(|client| client.listen(address)).map(Self)
    }

    /// Waits for a connection, and returns it with its peer's address.
    pub fn accept(&self) -> Result<(TcpStream, SocketAddrV4)> {
        let opened = self.0.persist(Interest::Read, None, |it| it.accept(self.0.opened.id))?;
        let stream = TcpStream::new(Socket::new(self.0.table.clone(), opened))?;
        let peer = stream.peer_addr();
        Ok((stream, peer))
    }

    /// The connections, for ever.
    pub fn incoming(&self) -> impl Iterator<Item = Result<TcpStream>> {
        core::iter::repeat_with(|| Ok(self.accept()?.0))
    }

    #[doc(hidden)]
    pub fn socket(&self) -> &Socket {
        &self.0
    }

    pub fn local_addr(&self) -> SocketAddrV4 {
        self.0.opened.local
    }

    /// Makes [`accept`](Self::accept) fail with [`Error::WouldBlock`] rather than wait.
    pub fn set_nonblocking(&self, nonblocking: bool) {
        self.0.nonblocking.set(nonblocking);
    }

    /// A capability with which another program can [`adopt`](Self::adopt) the listener. It holds
    /// the port too.
    pub fn share(&self) -> Result<Session> {
        self.0.share()
    }

    /// The listener that `shared` stands for. It outlives the program that shared it, and each
    /// connection goes to whoever accepts first.
    pub fn adopt(shared: &Session) -> Result<Self> {
        let socket = Socket::adopt(shared)?;
        if socket.opened.peer.is_none() { Ok(Self(socket)) } else { Err(Error::InvalidInput) }
    }
}
