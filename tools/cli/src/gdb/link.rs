//! Packets of gdb's remote protocol, on a Unix socket.
//!
//! A socket loses and changes nothing, so checksums are written but never checked.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

/// What asks a running machine to stop. It is sent bare, and received as a packet of its own.
pub const INTERRUPT: &[u8] = b"\x03";
const LINGER: Duration = Duration::from_secs(2);
/// No packet is nearly this long.
const MAX_PENDING_BYTES: usize = 1 << 20;

pub struct Link {
    stream: UnixStream,
    /// Read, and not yet taken.
    pending: Vec<u8>,
    acknowledges: bool,
}

impl Link {
    /// gdb waits until each packet has been acknowledged.
    pub fn to_gdb(stream: UnixStream) -> Self {
        Self { acknowledges: true, ..Self::to_stub(stream) }
    }

    /// A stub does not wait, and QEMU's would take a late acknowledgement for an interrupt.
    pub fn to_stub(stream: UnixStream) -> Self {
        Self { stream, pending: Vec::new(), acknowledges: false }
    }

    pub fn into_stream(self) -> UnixStream {
        self.stream
    }

    /// Gives gdb a moment to acknowledge the last packet, which it discards if it cannot.
    pub fn linger(mut self) {
        let _ = self.stream.set_read_timeout(Some(LINGER)).and_then(|()| self.fill());
    }

    pub fn send(&mut self, packet: impl AsRef<[u8]>) -> io::Result<()> {
        let packet = packet.as_ref();
        if packet == INTERRUPT {
            return self.stream.write_all(packet);
        }
        let sum = packet.iter().fold(0_u8, |sum, &byte| sum.wrapping_add(byte));
        self.stream.write_all(&[b"$", packet, b"#", hex([sum]).as_bytes()].concat())
    }

    /// Waits for the next packet.
    pub fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            if let Some(packet) = self.take()? {
                return Ok(packet);
            }
            self.fill()?;
        }
    }

    /// The next packet, if all of it has been read.
    pub fn take(&mut self) -> io::Result<Option<Vec<u8>>> {
        let start = self.pending.iter().position(|byte| b"$\x03".contains(byte));
        self.pending.drain(..start.unwrap_or(self.pending.len()));
        if self.pending.starts_with(INTERRUPT) {
            return Ok(Some(self.pending.drain(..1).collect()));
        }
        let end = self.pending.iter().position(|&byte| byte == b'#');
        let Some(end) = end.filter(|end| end + 3 <= self.pending.len()) else { return Ok(None) };
        let packet = self.pending[1..end].to_vec();
        self.pending.drain(..end + 3);
        if self.acknowledges {
            self.stream.write_all(b"+")?;
        }
        Ok(Some(packet))
    }

    /// Waits for more bytes. It fails once the other end has gone.
    pub fn fill(&mut self) -> io::Result<()> {
        let mut chunk = [0; 4096];
        match self.stream.read(&mut chunk)? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ if self.pending.len() > MAX_PENDING_BYTES => Err(ErrorKind::InvalidData.into()),
            count => {
                self.pending.extend(&chunk[..count]);
                Ok(())
            }
        }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// Waits until one of `sockets` can be read or has ended, and returns the first such position.
pub fn first_ready(sockets: &[BorrowedFd]) -> io::Result<usize> {
    let mut polled: Vec<_> = sockets.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    loop {
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        if let Some(position) = polled.iter().position(|fd| !fd.revents().is_empty()) {
            return Ok(position);
        }
    }
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    bytes.as_ref().iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
    text
}

pub fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}

pub fn number(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_are_found_among_acknowledgements_and_across_reads() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let mut link = Link::to_gdb(ours);
        theirs.write_all(b"+$g#67+\x03$m10,2#").unwrap();
        assert_eq!(link.receive().unwrap(), b"g");
        assert_eq!(link.receive().unwrap(), INTERRUPT);
        assert_eq!(link.take().unwrap(), None);
        theirs.write_all(b"2c").unwrap();
        assert_eq!(link.receive().unwrap(), b"m10,2");

        link.send("OK").unwrap();
        drop(link);
        assert_eq!(io::read_to_string(theirs).unwrap(), "++$OK#9a");
    }
}
