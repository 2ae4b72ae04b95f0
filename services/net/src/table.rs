//! One program's table of sockets, and its calls on them.

use core::net::{Ipv4Addr, SocketAddrV4};

use skerry::abi::Badge;
use skerry::cap::MemCap;
use skerry::io::MAX_STREAM_BYTES;
use skerry::net::protocol::{
    BUFFER_BYTES, BatchesClient, Interest, Network, Opened, Reading, Received, ShareId,
    SharedSocketClient, Shutdown, SocketId, TableId,
};
use skerry::prelude::*;
use skerry::server::{self, Reply};
use skerry_tcp::{Account, Change, Connection, ConnectionId, End, Inflow, MAX_CONNECTIONS};

use crate::batches::BatchesSession;
use crate::service::{Service, Shared, act, room_in};
use crate::shares::ShareSession;
use crate::sockets::{Holder, Parting, Socket, Sockets, explain};

/// The most sockets in one table.
const MAX_SOCKETS: usize = MAX_CONNECTIONS;

#[derive(Default)]
pub struct Table {
    entries: Vec<Option<Socket>>,
    vacant: Vec<SocketId>,
    waiter: Option<(SocketId, Interest, Reply<()>)>,
}

impl Table {
    fn get(&self, id: SocketId) -> Result<Socket> {
        self.entries.get(id.0 as usize).copied().flatten().ok_or(Error::InvalidInput)
    }

    /// Ends the program's wait, if it was for what has happened to `id`.
    pub fn notice(&mut self, id: SocketId, sockets: &mut Sockets) {
        let socket = self.get(id);
        let is_over = |&mut (awaited, interest, _): &mut _| {
            awaited == id && !socket.is_ok_and(|socket| !sockets.is_ready(socket, interest))
        };
        if let Some((.., reply)) = self.waiter.take_if(is_over) {
            let _ = reply.send(Ok(()));
        }
    }
}

pub struct TableSession {
    service: Shared,
    id: TableId,
    badge: Badge,
    buffer: Option<MemCap>,
}

impl TableSession {
    pub fn open(service: &Shared, badge: Badge) -> Self {
        let id = TableId(service.borrow_mut().fresh_id());
        service.borrow_mut().tables.insert(id, Table::default());
        Self { service: service.clone(), id, badge, buffer: None }
    }

    fn table<'a>(&self, service: &'a mut Service) -> &'a mut Table {
        service.tables.get_mut(&self.id).expect("a table lasts as long as its session")
    }

    fn socket(&self, id: SocketId) -> Result<Socket> {
        self.table(&mut self.service.borrow_mut()).get(id)
    }

    fn stream(&self, id: SocketId) -> Result<ConnectionId> {
        let Socket::Stream(stream) = self.socket(id)? else { return Err(Error::InvalidInput) };
        Ok(stream)
    }

    fn listener(&self, id: SocketId) -> Result<SocketAddrV4> {
        let Socket::Listener(address) = self.socket(id)? else { return Err(Error::InvalidInput) };
        Ok(address)
    }

    /// Enters the socket that `make` gives, if the table has room.
    fn insert(&self, make: impl FnOnce(&mut Service) -> Result<Socket>) -> Result<Opened> {
        act(&self.service, |service| {
            let table = self.table(service);
            if table.entries.len() - table.vacant.len() == MAX_SOCKETS {
                return Err(Error::TooManySockets);
            }
            let socket = make(service)?;
            let table = self.table(service);
            let id = table.vacant.pop().unwrap_or_else(|| {
                table.entries.push(None);
                SocketId(table.entries.len() as u32 - 1)
            });
            table.entries[id.0 as usize] = Some(socket);
            service.sockets.hold(socket, Holder::Table(self.id, id));
            Ok(service.sockets.describe(socket, id))
        })
    }
}

impl Network for TableSession {
    fn lend(&mut self, buffer: MemCap) -> Result<()> {
        self.buffer = Some(buffer);
        Ok(())
    }

    fn listen(&mut self, mut address: SocketAddrV4) -> Result<Opened> {
        self.insert(|Service { grants, sockets, .. }| {
            let is_free = |port| !sockets.stack.is_listening(port);
            address.set_port(grants.choose(self.badge, address.port(), is_free)?);
            sockets.listen(address, Account(self.badge.0))
        })
    }

    fn accept(&mut self, listener: SocketId) -> Result<Opened> {
        let port = self.listener(listener)?.port();
        self.insert(|it| it.sockets.stack.accept(port).map(Socket::Stream).ok_or(Error::WouldBlock))
    }

    fn open(&mut self, mut peer: SocketAddrV4) -> Result<Opened> {
        if peer.ip().is_unspecified() {
            peer.set_ip(Ipv4Addr::LOCALHOST);
        }
        if !End::Guest.owns(*peer.ip()) {
            return Err(Error::NetworkUnreachable);
        }
        self.insert(|service| {
            if !service.sockets.stack.is_listening(peer.port()) {
                return Err(Error::ConnectionRefused);
            }
            let id = service.sockets.stack.connect(peer, Account(self.badge.0)).map_err(explain)?;
            // A handshake through loopback is over after one step.
            let pumped = service.pump();
            if pumped.is_err() || !service.sockets.stack.connection(id).was_accepted() {
                service.sockets.stack.abort(id);
                return pumped.and(Err(Error::ConnectionRefused));
            }
            Ok(Socket::Stream(id))
        })
    }

    fn receive(&mut self, stream: SocketId, most: u32, reading: Reading) -> Result<Received> {
        let id = self.stream(stream)?;
        let limit = if self.buffer.is_some() { BUFFER_BYTES } else { MAX_STREAM_BYTES };
        act(&self.service, |Service { sockets, scratch, .. }| {
            let may_block = most > 0 && !sockets.stream(id).is_shut_for_reading;
            let connection = sockets.stack.connection_mut(id);
            match connection.inflow() {
                Inflow::Nothing if may_block => return Err(Error::WouldBlock),
                Inflow::Reset => return Err(Error::ConnectionReset),
                _ => {}
            }
            let bytes = room_in(scratch, connection.unread().min(most as usize).min(limit));
            match reading {
                Reading::Take => connection.read(bytes),
                Reading::Peek => connection.peek(bytes),
            };
            match &self.buffer {
                Some(buffer) if bytes.len() > MAX_STREAM_BYTES => {
                    buffer.write(0, bytes).map(|()| Received::Buffered(bytes.len() as u32))
                }
                _ => Ok(Received::Inline(bytes.to_vec().into())),
            }
        })
    }

    fn send(&mut self, stream: SocketId, bytes: &[u8]) -> Result<u32> {
        let id = self.stream(stream)?;
        act(&self.service, |service| {
            let connection = service.sockets.stack.connection_mut(id);
            let len = fitting(connection, bytes.len())?;
            Ok(connection.write(&bytes[..len]) as u32)
        })
    }

    fn send_buffered(&mut self, stream: SocketId, len: u32) -> Result<u32> {
        let (id, buffer) = (self.stream(stream)?, self.buffer.as_ref().ok_or(Error::InvalidInput)?);
        act(&self.service, |Service { sockets, scratch, .. }| {
            let connection = sockets.stack.connection_mut(id);
            let bytes = room_in(scratch, fitting(connection, len as usize)?);
            buffer.read(0, bytes)?;
            Ok(connection.write(bytes) as u32)
        })
    }

    fn shutdown(&mut self, stream: SocketId, how: Shutdown) -> Result<()> {
        let id = self.stream(stream)?;
        act(&self.service, |service| {
            service.sockets.stream(id).is_shut_for_reading |= how != Shutdown::Write;
            if how != Shutdown::Read {
                service.sockets.stack.connection_mut(id).shut_down();
            }
            service.tell(Change::Connection(id));
            Ok(())
        })
    }

    fn close(&mut self, id: SocketId) -> Result<()> {
        let socket = self.socket(id)?;
        act(&self.service, |service| {
            let table = self.table(service);
            table.entries[id.0 as usize] = None;
            table.vacant.push(id);
            drop(table.waiter.take_if(|(awaited, ..)| *awaited == id));
            service.sockets.release(socket, Holder::Table(self.id, id), Some(Parting::Close));
            Ok(())
        })
    }

    fn wait(&mut self, id: SocketId, interest: Interest) -> Result<()> {
        let (socket, service) = (self.socket(id)?, &mut *self.service.borrow_mut());
        drop(self.table(service).waiter.take());
        if service.sockets.is_ready(socket, interest) {
            return Ok(());
        }
        server::defer(|reply| self.table(service).waiter = Some((id, interest, reply)))
    }

    fn share(&mut self, id: SocketId) -> Result<SharedSocketClient> {
        SharedSocketClient::serve(ShareSession::open(&self.service, self.socket(id)?))
    }

    fn id(&mut self) -> Result<TableId> {
        Ok(self.id)
    }

    fn claim(&mut self, share: ShareId) -> Result<Opened> {
        self.insert(|it| it.shares.get_mut(&share).ok_or(Error::PermissionDenied)?.claim(self.id))
    }

    fn multiplex(&mut self, listener: SocketId, memory: MemCap) -> Result<BatchesClient> {
        BatchesClient::serve(BatchesSession::open(&self.service, self.listener(listener)?, memory)?)
    }
}

impl Drop for TableSession {
    fn drop(&mut self) {
        let _ = act(&self.service, |service| {
            let entries = service.tables.remove(&self.id).map_or(Vec::new(), |table| table.entries);
            for (id, socket) in (0..).map(SocketId).zip(entries) {
                let holder = Holder::Table(self.id, id);
                socket.inspect(|&it| service.sockets.release(it, holder, Some(Parting::Reset)));
            }
            Ok(())
        });
    }
}

/// How many of `len` bytes the connection takes now.
fn fitting(connection: &Connection, len: usize) -> Result<usize> {
    match connection.room() {
        None => Err(Error::BrokenPipe),
        Some(0) if len > 0 => Err(Error::WouldBlock),
        Some(room) => Ok(room.min(len)),
    }
}
