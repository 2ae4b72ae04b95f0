//! The socket to QEMU. Each frame has its length before it, as a big-endian `u32`.

use std::io::{self, ErrorKind, Read, Write};

use mio::net::UnixStream;
use skerry_tcp::Link;

const LENGTH_BYTES: usize = size_of::<u32>();
/// More than the longest frame that QEMU sends.
const INCOMING_BYTES: usize = 256 << 10;
/// Connections wait while so much is unsent.
const OUTGOING_BYTES: usize = 256 << 10;
/// Answers to the guest's frames are sent anyway, until so much is unsent.
const MAX_OUTGOING_BYTES: usize = 64 << 20;

/// The frames that have been read, and the start of the next.
pub struct Incoming {
    bytes: Vec<u8>,
    len: usize,
}

#[derive(Default)]
pub struct Outgoing(Vec<u8>);

/// What a read has left in the socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Left {
    Nothing,
    More,
    /// QEMU has ended.
    Closed,
}

impl Incoming {
    pub fn new() -> Self {
        Self { bytes: vec![0; INCOMING_BYTES], len: 0 }
    }

    /// Reads once, and shows `consume` each whole frame.
    pub fn read(
        &mut self,
        mut socket: &UnixStream,
        mut consume: impl FnMut(&[u8]),
    ) -> io::Result<Left> {
        self.len += match socket.read(&mut self.bytes[self.len..]) {
            Ok(0) => return Ok(Left::Closed),
            Ok(count) => count,
            Err(error) => {
                return match error.kind() {
                    ErrorKind::WouldBlock => Ok(Left::Nothing),
                    ErrorKind::Interrupted => Ok(Left::More),
                    ErrorKind::ConnectionReset => Ok(Left::Closed),
                    _ => Err(error),
                };
            }
        };
        let mut rest = &self.bytes[..self.len];
        while let Some((&len, after)) = rest.split_first_chunk::<LENGTH_BYTES>()
            && let Some((frame, after)) = after.split_at_checked(u32::from_be_bytes(len) as usize)
        {
            consume(frame);
            rest = after;
        }
        let (end, left) = (self.len, rest.len());
        self.bytes.copy_within(end - left..end, 0);
        self.len = left;
        Ok(Left::More)
    }
}

impl Outgoing {
    /// Writes as much as the socket takes, and returns whether that made room where none was.
    pub fn write(&mut self, mut socket: &UnixStream) -> bool {
        let was_full = !self.has_room();
        while !self.0.is_empty() {
            match socket.write(&self.0) {
                Ok(count) => drop(self.0.drain(..count)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // If QEMU has ended, reading will tell.
                Err(_) => break,
            }
        }
        was_full && self.has_room()
    }
}

impl Link for Outgoing {
    fn has_room(&mut self) -> bool {
        self.0.len() < OUTGOING_BYTES
    }

    fn send(&mut self, len: usize, fill: &mut dyn FnMut(&mut [u8])) {
        if self.0.len() < MAX_OUTGOING_BYTES {
            self.0.extend_from_slice(&(len as u32).to_be_bytes());
            let start = self.0.len();
            self.0.resize(start + len, 0);
            fill(&mut self.0[start..]);
        }
    }
}
