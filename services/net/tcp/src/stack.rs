//! One end's listeners and connections, and what their owners can do with them.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};
use core::ops::RangeInclusive;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use smoltcp::iface::{Config, Interface};
use smoltcp::time::Instant;
use smoltcp::wire::HardwareAddress;

use crate::connection::{Ends, Role};
use crate::link::{Route, Wire};
use crate::pool::{NEVER, Pool};
use crate::{Account, Connection, ConnectionId, End};

/// The ports that connections start from, in turn.
const SOURCE_PORTS: RangeInclusive<u16> = 32768..=u16::MAX;

/// Nothing moves until [`receive`](Self::receive) and [`transmit`](Self::transmit) are called.
pub struct Stack {
    pub(crate) end: End,
    pub(crate) interface: Interface,
    pub(crate) pool: Pool,
    pub(crate) by_ends: HashMap<Ends, ConnectionId, FixedState>,
    pub(crate) listeners: BTreeMap<u16, Listener>,
    /// The connections that may have something to send.
    pub(crate) busy: VecDeque<ConnectionId>,
    /// Those of them that wait for room on the link.
    pub(crate) stalled: VecDeque<ConnectionId>,
    pub(crate) changes: VecDeque<Change>,
    pub(crate) loopback: VecDeque<Vec<u8>>,
    /// No connection's timer is earlier.
    pub(crate) earliest: Instant,
    last_source_port: u16,
}

/// It takes a connection from the pool for each one that arrives.
pub(crate) struct Listener {
    pub address: Ipv4Addr,
    pub account: Account,
    pub queue: VecDeque<ConnectionId>,
}

/// Something that an owner should look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Connection(ConnectionId),
    /// The listener on this port has a connection to accept.
    Listener(u16),
    /// The other end has started afresh, and knows of no connection from before.
    PeerRestarted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    PortInUse,
    ForeignAddress,
    TooManyConnections,
}

impl Stack {
    /// `seed` should differ between runs: sequence numbers start from it.
    pub fn new(end: End, seed: u64) -> Self {
        let (mut config, mut loopback) = (Config::new(HardwareAddress::Ip), VecDeque::new());
        config.random_seed = seed;
        let mut wire = Wire { arrived: None, route: Route::Loopback(&mut loopback) };
        let mut interface = Interface::new(config, &mut wire, Instant::ZERO);
        // Addresses are checked before smoltcp sees a packet.
        interface.set_any_ip(true);
        Self {
            end,
            interface,
            pool: Pool::default(),
            by_ends: HashMap::with_hasher(FixedState::with_seed(seed)),
            listeners: BTreeMap::new(),
            busy: VecDeque::new(),
            stalled: VecDeque::new(),
            changes: VecDeque::new(),
            loopback,
            earliest: NEVER,
            last_source_port: *SOURCE_PORTS.end(),
        }
    }

    pub fn listen(&mut self, address: SocketAddrV4, account: Account) -> Result<(), Refusal> {
        let (address, port) = (*address.ip(), address.port());
        if !address.is_unspecified() && !self.end.owns(address) {
            return Err(Refusal::ForeignAddress);
        }
        if self.is_listening(port) {
            return Err(Refusal::PortInUse);
        }
        self.listeners.insert(port, Listener { address, account, queue: VecDeque::new() });
        Ok(())
    }

    pub fn is_listening(&self, port: u16) -> bool {
        self.listeners.contains_key(&port)
    }

    /// Resets the connections that have not been accepted.
    pub fn stop_listening(&mut self, port: u16) {
        self.listeners.remove(&port);
        for id in self.pool.ids() {
            let Connection { role, ends, .. } = self.pool[id];
            if matches!(role, Role::Arriving | Role::Queued) && ends.local.port() == port {
                self.abort(id);
            }
        }
    }

    /// How many connections wait to be accepted.
    pub fn backlog(&self, port: u16) -> usize {
        self.listeners.get(&port).map_or(0, |listener| listener.queue.len())
    }

    pub fn accept(&mut self, port: u16) -> Option<ConnectionId> {
        let id = self.listeners.get_mut(&port)?.queue.pop_front()?;
        self.pool[id].role = Role::Owned;
        Some(id)
    }

    /// Begins a connection to this end or the other.
    pub fn connect(
        &mut self,
        peer: SocketAddrV4,
        account: Account,
    ) -> Result<ConnectionId, Refusal> {
        let source = match *peer.ip() {
            _ if peer.port() == 0 => return Err(Refusal::ForeignAddress),
            address if address.is_loopback() => Ipv4Addr::LOCALHOST,
            address if self.end.owns(address) || address == self.end.other().address() => {
                self.end.address()
            }
            _ => return Err(Refusal::ForeignAddress),
        };
        let ends = self.unused_ends(source, peer).ok_or(Refusal::TooManyConnections)?;
        let id = self.adopt(ends, account, Role::Owned).ok_or(Refusal::TooManyConnections)?;
        let begun = self.pool[id].socket_mut().connect(self.interface.context(), peer, ends.local);
        begun.expect("a spare socket is closed, and both ends have an address and a port");
        Ok(id)
    }

    fn unused_ends(&mut self, source: Ipv4Addr, peer: SocketAddrV4) -> Option<Ends> {
        SOURCE_PORTS.into_iter().find_map(|_| {
            let port = self.last_source_port.checked_add(1).unwrap_or(*SOURCE_PORTS.start());
            self.last_source_port = port;
            let ends = Ends { local: SocketAddrV4::new(source, port), peer };
            let is_free = !self.by_ends.contains_key(&ends) && !self.is_listening(port);
            (is_free && ends.local != peer).then_some(ends)
        })
    }

    pub(crate) fn adopt(
        &mut self,
        ends: Ends,
        account: Account,
        role: Role,
    ) -> Option<ConnectionId> {
        self.by_ends.try_reserve(1).ok()?;
        let id = self.pool.take(account)?;
        self.by_ends.insert(ends, id);
        let connection = self.connection_mut(id);
        (connection.ends, connection.role, connection.is_reachable) = (ends, role, true);
        Some(id)
    }

    #[inline]
    pub fn connection(&self, id: ConnectionId) -> &Connection {
        &self.pool[id]
    }

    /// The next [`transmit`](Self::transmit) sends what is done with it.
    #[inline]
    pub fn connection_mut(&mut self, id: ConnectionId) -> &mut Connection {
        let connection = &mut self.pool[id];
        if !core::mem::replace(&mut connection.is_busy, true) {
            self.busy.push_back(id);
        }
        connection
    }

    /// Lets go of a connection. What has been written is still sent, and then the stream ends.
    pub fn close(&mut self, id: ConnectionId) {
        let connection = self.connection_mut(id);
        connection.role = Role::Orphan;
        connection.shut_down();
        while connection.read_with(<[u8]>::len) > 0 {}
    }

    /// Lets go of a connection, and resets it.
    pub fn abort(&mut self, id: ConnectionId) {
        let connection = self.connection_mut(id);
        connection.role = Role::Orphan;
        connection.socket_mut().abort();
    }

    #[inline]
    pub fn next_change(&mut self) -> Option<Change> {
        loop {
            let change = self.changes.pop_front()?;
            let Change::Connection(id) = change else { return Some(change) };
            self.pool[id].is_changed = false;
            if self.pool[id].role == Role::Owned {
                return Some(change);
            }
        }
    }
}
