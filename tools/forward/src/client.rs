//! One connection of the host, and the copying between it and its connection to the guest.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::TcpStream;
use rustix::net::sockopt;
use skerry_tcp::{Connection, ConnectionId, Inflow};

pub struct Client {
    stream: TcpStream,
    /// The position of the port that it came to.
    pub port: usize,
    pub arrived: Instant,
    pub phase: Phase,
    input: Flow,
    output: Flow,
    /// Whether the host has said that the input's end is among what is left to read.
    is_hung_up: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It waits for the guest to listen.
    Held,
    Opening(ConnectionId),
    Open(ConnectionId),
}

/// One direction of the host's socket.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Ready,
    Blocked,
    Ended,
}

/// How a relayed connection is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Closed,
    Reset,
}

impl Client {
    pub fn new(stream: TcpStream, port: usize) -> Self {
        // It fails only for a client that has already gone.
        let _ = stream.set_nodelay(true);
        let (input, output) = (Flow::Blocked, Flow::Ready);
        Self {
            stream,
            port,
            arrived: Instant::now(),
            phase: Phase::Held,
            input,
            output,
            is_hung_up: false,
        }
    }

    pub fn stream(&mut self) -> &mut TcpStream {
        &mut self.stream
    }

    /// Takes in what the host says of the socket, and returns whether that is still alive.
    pub fn hear(&mut self, event: &Event) -> bool {
        self.is_hung_up |= event.is_read_closed() || event.is_error();
        if self.input == Flow::Blocked && (event.is_readable() || self.is_hung_up) {
            self.input = Flow::Ready;
        }
        if self.output == Flow::Blocked && (event.is_writable() || event.is_error()) {
            self.output = Flow::Ready;
        }
        // While there is input, reading finds the error after what came before it.
        !(event.is_error() && self.input == Flow::Ended)
    }

    /// Copies what can be copied in both directions.
    pub fn relay(&mut self, guest: &mut Connection, buffer: &mut [u8]) -> Option<Ending> {
        if self.forward(guest, buffer).is_err() || self.answer(guest).is_err() {
            return Some(Ending::Reset);
        }
        match (self.input, self.output) {
            (Flow::Ended, Flow::Ended) => Some(Ending::Closed),
            // The guest has closed its socket, and was sent more.
            (_, Flow::Ended) if guest.is_over() => {
                // A socket that is closed with unread bytes drops its unsent ones.
                while self.stream.read(buffer).is_ok_and(|count| count == buffer.len()) {}
                Some(Ending::Closed)
            }
            _ => None,
        }
    }

    fn forward(&mut self, guest: &mut Connection, buffer: &mut [u8]) -> Result<(), ErrorKind> {
        while self.input == Flow::Ready
            && let Some(room @ 1..) = guest.room()
        {
            let wanted = room.min(buffer.len());
            match self.stream.read(&mut buffer[..wanted]).map_err(|error| error.kind()) {
                Ok(0) => {
                    guest.shut_down();
                    self.input = Flow::Ended;
                }
                Ok(count) => {
                    guest.write(&buffer[..count]);
                    if count < wanted && !self.is_hung_up {
                        self.input = Flow::Blocked;
                    }
                }
                Err(ErrorKind::WouldBlock) => self.input = Flow::Blocked,
                Err(ErrorKind::Interrupted) => {}
                Err(kind) => return Err(kind),
            }
        }
        Ok(())
    }

    fn answer(&mut self, guest: &mut Connection) -> Result<(), ErrorKind> {
        while self.output == Flow::Ready {
            let mut written = Ok(0);
            match guest.inflow() {
                Inflow::Bytes => drop(guest.read_with(|bytes| {
                    written = self.stream.write(bytes).map_err(|error| error.kind());
                    written.unwrap_or(0)
                })),
                Inflow::Nothing => break,
                Inflow::Ended => {
                    self.output = Flow::Ended;
                    let _ = self.stream.shutdown(Shutdown::Write);
                }
                Inflow::Reset => return Err(ErrorKind::ConnectionReset),
            }
            match written {
                Ok(_) | Err(ErrorKind::Interrupted) => {}
                Err(ErrorKind::WouldBlock) => self.output = Flow::Blocked,
                Err(kind) => return Err(kind),
            }
        }
        Ok(())
    }

    pub fn end(self, ending: Ending) {
        if ending == Ending::Reset {
            let _ = sockopt::set_socket_linger(&self.stream, Some(Duration::ZERO));
        }
    }
}
