//! The records that a [`Multiplexer`](super::Multiplexer) and the service trade in batches.
//!
//! A record is a kind, a slot and a number, in eight bytes. Some kinds have that many bytes after
//! them. A slot stands for one connection from its `Opened` until the client's `Close` or `Abort`.

use alloc::vec::Vec;

use crate::{Error, Result};

/// The most that one batch holds.
pub const BATCH_BYTES: usize = 64 << 10;
pub const HEADER_BYTES: usize = 8;

/// The parts of the memory that the client lends, each with room for one batch.
#[derive(Clone, Copy, Debug)]
pub enum Area {
    News,
    Exchanged,
    Submitted,
}

impl Area {
    pub const ALL_BYTES: u64 = 3 * BATCH_BYTES as u64;

    pub const fn offset(self) -> u64 {
        self as u64 * BATCH_BYTES as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub u16);

impl Slot {
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bytes of the stream, in either direction.
    Data,
    /// News of a connection. Its bytes are the peer's address and then its port, big-endian.
    Opened,
    /// The client may send so many more bytes.
    Room,
    /// The peer sends no more.
    Ended,
    /// From the service, that the connection is lost. From the client, an order to drop it.
    Abort,
    Close,
    Pause,
    Resume,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Data,
        Self::Opened,
        Self::Room,
        Self::Ended,
        Self::Abort,
        Self::Close,
        Self::Pause,
        Self::Resume,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub kind: Kind,
    pub slot: Slot,
    pub number: u32,
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// Takes the first record off `batch`.
    #[inline]
    pub fn take(batch: &mut &'a [u8]) -> Result<Self> {
        let Some((&[kind, _, low, high, a, b, c, d], rest)) = batch.split_first_chunk() else {
            return Err(Error::InvalidData);
        };
        let Some(&kind) = Kind::ALL.get(usize::from(kind)) else { return Err(Error::InvalidData) };
        let (slot, number) =
            (Slot(u16::from_le_bytes([low, high])), u32::from_le_bytes([a, b, c, d]));
        let len = if matches!(kind, Kind::Data | Kind::Opened) { number as usize } else { 0 };
        let Some((bytes, rest)) = rest.split_at_checked(len) else {
            return Err(Error::InvalidData);
        };
        *batch = rest;
        Ok(Self { kind, slot, number, bytes })
    }
}

/// A batch that is being written. The writer keeps within its [`room`](Self::room).
#[derive(Debug)]
pub struct Batch {
    bytes: Vec<u8>,
    /// The last record's slot and position, if it is data.
    last: Option<(Slot, usize)>,
}

impl Default for Batch {
    fn default() -> Self {
        Self { bytes: Vec::with_capacity(BATCH_BYTES), last: None }
    }
}

impl Batch {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.last = None;
    }

    /// How many bytes another record could carry.
    #[inline]
    pub fn room(&self) -> usize {
        BATCH_BYTES.saturating_sub(self.bytes.len() + HEADER_BYTES)
    }

    #[inline]
    pub fn push(&mut self, kind: Kind, slot: Slot, number: u32) {
        let header = kind as u64 | u64::from(slot.0) << 16 | u64::from(number) << 32;
        self.bytes.extend_from_slice(&header.to_le_bytes());
        self.last = None;
    }

    pub fn push_opened(&mut self, slot: Slot, peer: core::net::SocketAddrV4) {
        let ([a, b, c, d], [high, low]) = (peer.ip().octets(), peer.port().to_be_bytes());
        let address = [a, b, c, d, high, low];
        self.push(Kind::Opened, slot, address.len() as u32);
        self.bytes.extend_from_slice(&address);
    }

    /// Data that follows data of the same slot joins its record.
    #[inline]
    pub fn push_data(&mut self, slot: Slot, bytes: &[u8]) {
        let start = match self.last {
            Some((last, start)) if last == slot => start,
            _ => {
                self.push(Kind::Data, slot, 0);
                self.bytes.len()
            }
        };
        self.last = Some((slot, start));
        self.bytes.extend_from_slice(bytes);
        let len = (self.bytes.len() - start) as u32;
        self.bytes[start - size_of::<u32>()..start].copy_from_slice(&len.to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_joined_and_a_cut_one_is_refused() {
        let mut batch = Batch::default();
        batch.push_data(Slot(300), b"ab");
        batch.push_data(Slot(300), b"c");
        Kind::ALL[2..].iter().for_each(|&kind| batch.push(kind, Slot(1), 70_000));
        let mut rest = batch.bytes();
        let data = Record { kind: Kind::Data, slot: Slot(300), number: 3, bytes: b"abc" };
        assert_eq!(Record::take(&mut rest), Ok(data));
        for &kind in &Kind::ALL[2..] {
            let record = Record { kind, slot: Slot(1), number: 70_000, bytes: &[] };
            assert_eq!(Record::take(&mut rest), Ok(record));
        }
        assert!(rest.is_empty());
        for len in 0..HEADER_BYTES + 3 {
            assert_eq!(Record::take(&mut &batch.bytes()[..len]), Err(Error::InvalidData));
        }
    }
}
