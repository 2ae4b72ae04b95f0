//! One TCP connection, as its owner sees it.

use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};

use smoltcp::iface::{SocketHandle, SocketSet, SocketStorage};
use smoltcp::socket::tcp::{RecvError, Socket, SocketBuffer, State};
use smoltcp::time::Instant;

use crate::Account;

pub struct Connection {
    /// It holds one socket.
    pub(crate) set: SocketSet<'static>,
    handle: SocketHandle,
    pub(crate) ends: Ends,
    pub(crate) account: Account,
    pub(crate) role: Role,
    /// When it is reset, if it still waits for its peer to begin or to end.
    pub(crate) expiry: Option<Instant>,
    /// Whether it is among those that may have something to send.
    pub(crate) is_busy: bool,
    /// Whether it is among the changes that its owner has yet to hear of.
    pub(crate) is_changed: bool,
    /// Whether packets find it.
    pub(crate) is_reachable: bool,
    pub(crate) was_accepted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ends {
    pub local: SocketAddrV4,
    pub peer: SocketAddrV4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Spare,
    /// A listener is answering it.
    Arriving,
    /// It waits to be accepted.
    Queued,
    Owned,
    /// Its owner has let go, and it ends by itself.
    Orphan,
}

/// What a read would find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inflow {
    Bytes,
    Nothing,
    /// The peer has ended its stream, and all of it has been read.
    Ended,
    /// The connection was refused or reset, and all that came before has been read.
    Reset,
}

impl Connection {
    pub(crate) fn new(receive_bytes: usize, send_bytes: usize) -> Option<Self> {
        let buffer = |len| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(len).ok()?;
            bytes.resize(len, 0);
            Some(SocketBuffer::new(bytes))
        };
        let mut socket = Socket::new(buffer(receive_bytes)?, buffer(send_bytes)?);
        socket.set_nagle_enabled(false);
        let mut storage = Vec::new();
        storage.try_reserve_exact(1).ok()?;
        storage.push(SocketStorage::EMPTY);
        let mut set = SocketSet::new(storage);
        let nowhere = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);
        Some(Self {
            handle: set.add(socket),
            set,
            ends: Ends { local: nowhere, peer: nowhere },
            account: Account(0),
            role: Role::Spare,
            expiry: None,
            is_busy: false,
            is_changed: false,
            is_reachable: false,
            was_accepted: false,
        })
    }

    #[inline]
    pub(crate) fn socket(&self) -> &Socket<'static> {
        self.set.get(self.handle)
    }

    #[inline]
    pub(crate) fn socket_mut(&mut self) -> &mut Socket<'static> {
        self.set.get_mut(self.handle)
    }

    pub fn local(&self) -> SocketAddrV4 {
        self.ends.local
    }

    pub fn peer(&self) -> SocketAddrV4 {
        self.ends.peer
    }

    /// Whether its handshake is still going on.
    #[inline]
    pub fn is_opening(&self) -> bool {
        matches!(self.socket().state(), State::SynSent | State::SynReceived)
    }

    /// Whether its handshake has succeeded, whatever has happened since.
    pub fn was_accepted(&self) -> bool {
        self.was_accepted
    }

    /// Whether it was reset, or has ended in both directions. Bytes may be left to read.
    #[inline]
    pub fn is_over(&self) -> bool {
        !self.socket().is_active()
    }

    /// Whether the peer sends no more. Bytes may be left to read.
    pub fn has_peer_ended(&self) -> bool {
        self.is_over()
            || matches!(self.socket().state(), State::CloseWait | State::LastAck | State::Closing)
    }

    #[inline]
    pub fn inflow(&mut self) -> Inflow {
        let is_opening = self.is_opening();
        match self.socket_mut().peek(1) {
            Ok([]) => Inflow::Nothing,
            Ok(_) => Inflow::Bytes,
            Err(_) if is_opening => Inflow::Nothing,
            Err(RecvError::Finished) => Inflow::Ended,
            Err(RecvError::InvalidState) => Inflow::Reset,
        }
    }

    /// How many bytes wait to be read.
    #[inline]
    pub fn unread(&self) -> usize {
        self.socket().recv_queue()
    }

    /// Shows `take` the next bytes, which may not be all, and drops as many as it returns.
    #[inline]
    pub fn read_with(&mut self, take: impl FnOnce(&[u8]) -> usize) -> usize {
        let taken = self.socket_mut().recv(|bytes| {
            let count = take(bytes);
            (count, count)
        });
        taken.unwrap_or(0)
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        self.socket_mut().recv_slice(buffer).unwrap_or(0)
    }

    pub fn peek(&mut self, buffer: &mut [u8]) -> usize {
        self.socket_mut().peek_slice(buffer).unwrap_or(0)
    }

    /// How many bytes a write would take, unless no more can be written.
    #[inline]
    pub fn room(&self) -> Option<usize> {
        let socket = self.socket();
        socket.may_send().then(|| socket.send_capacity() - socket.send_queue())
    }

    /// The room that is worth waking a writer for.
    #[inline]
    pub fn ample_room(&self) -> usize {
        self.socket().send_capacity() / 4
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        self.socket_mut().send_slice(bytes).unwrap_or(0)
    }

    /// Ends the stream after what has been written.
    pub fn shut_down(&mut self) {
        self.socket_mut().close();
    }
}
