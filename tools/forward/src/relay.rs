//! The loop that serves the link, the ports and their clients.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem;
use std::net::SocketAddrV4;
use std::time::{Duration, Instant, SystemTime};

use mio::net::{TcpListener, UnixStream};
use mio::{Events, Interest, Poll, Token};
use rustix::io::Errno;
use skerry_tcp::{Account, Change, ConnectionId, End, MAX_CONNECTIONS, Stack};
use slab::Slab;

use crate::Port;
use crate::client::{Client, Ending, Phase};
use crate::link::{Incoming, Left, Outgoing};

/// How long a client waits for a port on which the guest has not listened yet.
const PATIENCE: Duration = Duration::from_secs(60);
/// How often the guest is asked meanwhile.
const RETRY: Duration = Duration::from_millis(20);
const COPY_BYTES: usize = 64 << 10;

/// A client's token is its key, and the ports' count down from the link's.
const LINK: Token = Token(usize::MAX - 1);
const BOTH_WAYS: Interest = Interest::READABLE.add(Interest::WRITABLE);

pub struct Relay {
    poll: Poll,
    link: UnixStream,
    incoming: Incoming,
    outgoing: Outgoing,
    stack: Stack,
    started: Instant,
    doors: Vec<Door>,
    clients: Slab<Client>,
    /// The key of each connection's client.
    keys: Vec<usize>,
    buffer: Vec<u8>,
    /// It is given up to accept and refuse a client when there are no descriptors left.
    spare_file: Option<File>,
}

/// A port, and the clients that wait at it.
struct Door {
    listener: TcpListener,
    guest: SocketAddrV4,
    /// Whether the guest has accepted a connection. From then on, its refusals are passed on.
    is_open: bool,
    held: VecDeque<usize>,
    /// When the first of those tries again, unless it is trying.
    retry: Option<Instant>,
}

impl Relay {
    pub fn new(link: std::os::unix::net::UnixStream, ports: Vec<Port>) -> io::Result<Self> {
        link.set_nonblocking(true)?;
        let (poll, mut link, mut doors) = (Poll::new()?, UnixStream::from_std(link), Vec::new());
        poll.registry().register(&mut link, LINK, BOTH_WAYS)?;
        for port in ports {
            let guest = SocketAddrV4::new(End::Guest.address(), port.guest().get());
            let (mut listener, token) =
                (TcpListener::from_std(port.listener), LINK.0 - 1 - doors.len());
            poll.registry().register(&mut listener, Token(token), Interest::READABLE)?;
            doors.push(Door {
                listener,
                guest,
                is_open: false,
                held: VecDeque::new(),
                retry: None,
            });
        }
        let seed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Ok(Self {
            poll,
            link,
            incoming: Incoming::new(),
            outgoing: Outgoing::default(),
            stack: Stack::new(End::Host, seed),
            started: Instant::now(),
            doors,
            clients: Slab::new(),
            keys: vec![0; MAX_CONNECTIONS],
            buffer: vec![0; COPY_BYTES],
            spare_file: File::open("/dev/null").ok(),
        })
    }

    /// Returns when QEMU has ended, and the clients have been given what it sent.
    pub fn run(mut self) -> io::Result<()> {
        let (mut events, mut left) = (Events::with_capacity(1024), Left::Nothing);
        while left != Left::Closed {
            let timeout = if left == Left::More { Some(Duration::ZERO) } else { self.timeout() };
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match (event.token(), self.clients.get_mut(event.token().0)) {
                    (Token(key), Some(client)) => match (client.hear(event), client.phase) {
                        (false, Phase::Open(_)) => self.end(key, Ending::Reset),
                        _ => self.serve(key),
                    },
                    (LINK, _) if event.is_readable() || event.is_read_closed() => left = Left::More,
                    (Token(token), _) => {
                        let port =
                            (LINK.0 - 1).checked_sub(token).filter(|&it| it < self.doors.len());
                        port.into_iter().for_each(|port| self.accept(port));
                    }
                }
            }
            let now = self.started.elapsed();
            // The guest gets to work while its answers are handed out.
            self.transmit(now);
            if left == Left::More {
                let Self { incoming, link, stack, outgoing, .. } = &mut self;
                left = incoming.read(link, |frame| stack.receive(frame, now, outgoing))?;
            }
            while let Some(change) = self.stack.next_change() {
                match change {
                    Change::Connection(id) => self.serve(self.keys[id.index()]),
                    Change::PeerRestarted => self.start_afresh(),
                    Change::Listener(_) => {}
                }
            }
            (0..self.doors.len()).for_each(|port| self.knock(port));
            self.transmit(now);
        }
        Ok(())
    }

    fn transmit(&mut self, now: Duration) {
        loop {
            self.stack.transmit(now, &mut self.outgoing);
            if !self.outgoing.write(&self.link) {
                return;
            }
        }
    }

    fn timeout(&self) -> Option<Duration> {
        let doors = self.doors.iter().filter_map(|door| {
            let first = &self.clients[*door.held.front()?];
            Some(door.retry.unwrap_or(first.arrived + PATIENCE))
        });
        let next = doors.chain(self.stack.next_timer().map(|timer| self.started + timer)).min()?;
        Some(next.saturating_duration_since(Instant::now()))
    }

    fn accept(&mut self, port: usize) {
        loop {
            let listener = &self.doors[port].listener;
            let stream = match listener.accept().map_err(|error| Errno::from_io_error(&error)) {
                Ok((stream, _)) => stream,
                Err(Some(Errno::MFILE | Errno::NFILE)) if self.spare_file.take().is_some() => {
                    let refused =
                        listener.accept().map(|it| Client::new(it.0, port).end(Ending::Reset));
                    self.spare_file = File::open("/dev/null").ok();
                    if refused.is_err() {
                        return;
                    }
                    continue;
                }
                Err(Some(Errno::INTR | Errno::CONNABORTED)) => continue,
                Err(_) => return,
            };
            let key = self.clients.insert(Client::new(stream, port));
            if self
                .poll
                .registry()
                .register(self.clients[key].stream(), Token(key), BOTH_WAYS)
                .is_err()
            {
                self.end(key, Ending::Reset);
            } else if self.doors[port].is_open {
                self.connect(key);
            } else {
                self.doors[port].held.push_back(key);
            }
        }
    }

    fn connect(&mut self, key: usize) {
        let client = &mut self.clients[key];
        match self.stack.connect(self.doors[client.port].guest, Account(client.port as u32)) {
            Ok(id) => (client.phase, self.keys[id.index()]) = (Phase::Opening(id), key),
            Err(_) => self.end(key, Ending::Reset),
        }
    }

    /// Lets the first client that waits at a port ask the guest, or give up.
    fn knock(&mut self, port: usize) {
        while let Some(&key) = self.doors[port].held.front() {
            let (door, client) = (&mut self.doors[port], &self.clients[key]);
            if client.arrived.elapsed() >= PATIENCE {
                self.end(key, Ending::Reset);
            } else if client.phase == Phase::Held
                && door.retry.is_none_or(|it| it <= Instant::now())
            {
                door.retry = None;
                self.connect(key);
            } else {
                return;
            }
        }
    }

    fn serve(&mut self, key: usize) {
        if let Phase::Opening(id) = self.clients[key].phase {
            self.conclude_handshake(key, id);
        }
        if let Some(client) = self.clients.get_mut(key)
            && let Phase::Open(id) = client.phase
            && let Some(ending) = client.relay(self.stack.connection_mut(id), &mut self.buffer)
        {
            self.end(key, ending);
        }
    }

    fn conclude_handshake(&mut self, key: usize, id: ConnectionId) {
        let (client, connection) = (&mut self.clients[key], self.stack.connection(id));
        let door = &mut self.doors[client.port];
        if connection.is_opening() {
            return;
        }
        if !door.is_open && !connection.was_accepted() {
            self.stack.abort(id);
            (client.phase, door.retry) = (Phase::Held, Some(Instant::now() + RETRY));
            return;
        }
        (client.phase, door.is_open, door.retry) = (Phase::Open(id), true, None);
        for other in mem::take(&mut door.held).into_iter().filter(|&other| other != key) {
            self.connect(other);
        }
    }

    /// The guest's network service has started. What was open is lost, and the rest waits again.
    fn start_afresh(&mut self) {
        for door in &mut self.doors {
            door.is_open = false;
        }
        for (key, phase) in Vec::from_iter(self.clients.iter().map(|(key, it)| (key, it.phase))) {
            match phase {
                Phase::Held => {}
                Phase::Open(_) => self.end(key, Ending::Reset),
                Phase::Opening(id) => {
                    self.stack.abort(id);
                    self.clients[key].phase = Phase::Held;
                    let held = &mut self.doors[self.clients[key].port].held;
                    if held.front() != Some(&key) {
                        held.push_back(key);
                    }
                }
            }
        }
    }

    fn end(&mut self, key: usize, ending: Ending) {
        let client = self.clients.remove(key);
        self.doors[client.port].held.pop_front_if(|first| *first == key);
        match (client.phase, ending) {
            (Phase::Held, _) => {}
            (Phase::Open(id), Ending::Closed) => self.stack.close(id),
            (Phase::Open(id) | Phase::Opening(id), _) => self.stack.abort(id),
        }
        client.end(ending);
    }
}
