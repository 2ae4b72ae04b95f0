//! The pcap file format: a header, then a record for each packet.

use alloc::vec::Vec;
use core::fmt;

use chrono::{DateTime, Datelike, Timelike};
use skerry::io::Read;
use skerry::{Error, Result};

use crate::dissect::{Packet, Protocol};

const FILE_HEADER_BYTES: usize = 24;
const RECORD_HEADER_BYTES: usize = 16;
/// Far above the 256 KiB at which capturing programs cut a packet.
const MAX_PACKET_BYTES: usize = 16 << 20;
/// How much of the file is asked for at a time.
const READ_BYTES: usize = 32 << 10;

/// A pcap file that is being read.
pub struct Capture<R> {
    input: Input<R>,
    order: ByteOrder,
    precision: Precision,
    link: Protocol,
    /// How many records have been begun.
    records: u64,
}

/// One packet of a capture.
pub struct Record<'a> {
    pub time: Timestamp,
    pub packet: Packet<'a>,
}

/// When a packet was captured. It prints in UTC, with as many digits as the file has.
#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    unix_seconds: u32,
    fraction: u32,
    precision: Precision,
}

#[derive(Clone, Copy, Debug)]
enum Precision {
    Micro = 6,
    Nano = 9,
}

#[derive(Clone, Copy)]
enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// The 32-bit word at `position` of a header.
    fn word(self, header: &[u8], position: usize) -> u32 {
        let bytes = header.as_chunks().0[position];
        match self {
            Self::Little => u32::from_le_bytes(bytes),
            Self::Big => u32::from_be_bytes(bytes),
        }
    }
}

impl<R: Read> Capture<R> {
    /// Reads the file's header.
    pub fn open(reader: R) -> Result<Self> {
        let mut input = Input { reader, buffer: Vec::new(), taken: 0 };
        let header = input.take(FILE_HEADER_BYTES)?;
        let (order, precision) = match *header {
            [0xd4, 0xc3, 0xb2, 0xa1, ..] => (ByteOrder::Little, Precision::Micro),
            [0xa1, 0xb2, 0xc3, 0xd4, ..] => (ByteOrder::Big, Precision::Micro),
            [0x4d, 0x3c, 0xb2, 0xa1, ..] => (ByteOrder::Little, Precision::Nano),
            [0xa1, 0xb2, 0x3c, 0x4d, ..] => (ByteOrder::Big, Precision::Nano),
            [0x0a, 0x0d, 0x0d, 0x0a, ..] => {
                return Err(Error::other(
                    "this is pcapng, not pcap; `editcap -F pcap IN OUT` converts it",
                ));
            }
            [0x1f, 0x8b, ..] => {
                return Err(Error::other("the file is compressed; pipe it through `cgzip -dc`"));
            }
            [] => return Err(Error::other("the file is empty")),
            _ => return Err(Error::other("not a pcap file")),
        };
        if header.len() < FILE_HEADER_BYTES {
            return Err(Error::other("the file is cut short in its header"));
        }
        // The upper half says whether frames end in a check sequence, which no dissector reads.
        let link = match order.word(header, 5) & 0xffff {
            0 | 108 => Protocol::Loopback,
            1 => Protocol::Ethernet,
            12 | 14 | 101 | 228 | 229 => Protocol::Ip,
            113 => Protocol::Cooked,
            276 => Protocol::Cooked2,
            other => {
                return Err(Error::other(format_args!(
                    "link type {other} is none of Ethernet, raw IP, loopback and Linux cooked"
                )));
            }
        };
        Ok(Self { input, order, precision, link, records: 0 })
    }

    /// The next packet, or `None` at the end of the file.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        self.records += 1;
        let number = self.records;
        let header = match self.input.take(RECORD_HEADER_BYTES)? {
            [] => return Ok(None),
            header if header.len() == RECORD_HEADER_BYTES => header,
            _ => {
                return Err(Error::other(format_args!(
                    "the file is cut short in the header of packet {number}"
                )));
            }
        };
        let [unix_seconds, fraction, captured, sent] =
            [0, 1, 2, 3].map(|position| self.order.word(header, position));
        if captured as usize > MAX_PACKET_BYTES {
            return Err(Error::other(format_args!(
                "the file is corrupt: packet {number} claims {captured} bytes, and the limit is \
                 {MAX_PACKET_BYTES}"
            )));
        }
        let bytes = self.input.take(captured as usize)?;
        if bytes.len() < captured as usize {
            return Err(Error::other(format_args!(
                "the file is cut short in packet {number}, after {} of its {captured} bytes",
                bytes.len()
            )));
        }
        Ok(Some(Record {
            time: Timestamp { unix_seconds, fraction, precision: self.precision },
            packet: Packet { protocol: self.link, bytes, len: sent.max(captured) },
        }))
    }

    /// Whether the next packet can be had without waiting for the reader.
    pub fn has_next_at_hand(&self) -> bool {
        let unread = &self.input.buffer[self.input.taken..];
        let split = unread.split_at_checked(RECORD_HEADER_BYTES);
        split.is_some_and(|(header, rest)| rest.len() >= self.order.word(header, 2) as usize)
    }
}

struct Input<R> {
    reader: R,
    buffer: Vec<u8>,
    taken: usize,
}

impl<R: Read> Input<R> {
    /// The next `count` bytes, or fewer at the end.
    fn take(&mut self, count: usize) -> Result<&[u8]> {
        while self.buffer.len() - self.taken < count {
            self.buffer.drain(..core::mem::take(&mut self.taken));
            let filled = self.buffer.len();
            self.buffer.resize(filled + READ_BYTES, 0);
            let read = self.reader.read(&mut self.buffer[filled..]);
            self.buffer.truncate(filled + read.as_ref().map_or(0, |&count| count));
            if read? == 0 {
                break;
            }
        }
        let start = self.taken;
        self.taken = self.buffer.len().min(start + count);
        Ok(&self.buffer[start..self.taken])
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = self.precision as usize;
        let per_second = 10_u32.pow(digits as u32);
        let seconds = i64::from(self.unix_seconds) + i64::from(self.fraction / per_second);
        let time = DateTime::from_timestamp(seconds, 0).unwrap_or_default();
        write!(f, "{}-{:02}-{:02} ", time.year(), time.month(), time.day())?;
        write!(f, "{:02}:{:02}:{:02}", time.hour(), time.minute(), time.second())?;
        write!(f, ".{:0digits$}", self.fraction % per_second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file with two packets, of three bytes out of ten and of none.
    fn file(magic: u32, link: u32, word: fn(u32) -> [u8; 4]) -> Vec<u8> {
        let header = [magic, 0, 0, 0, 65535, link, 1_700_000_000, 42, 3, 10].map(word);
        [header.as_flattened(), b"abc", [0; 4].map(word).as_flattened()].concat()
    }

    fn read(file: &[u8]) -> Result<Vec<String>> {
        let (mut capture, mut lines) = (Capture::open(file)?, Vec::new());
        while let Some(Record { time, packet }) = capture.next_record()? {
            lines.push(format!("{time} {:?} {:?} {}", packet.protocol, packet.bytes, packet.len));
        }
        Ok(lines)
    }

    #[test]
    fn both_byte_orders_and_precisions_are_read() {
        for word in [u32::to_le_bytes, u32::to_be_bytes] {
            for (magic, fraction) in [(0xa1b2_c3d4, "000042"), (0xa1b2_3c4d, "000000042")] {
                let lines = read(&file(magic, 1, word)).unwrap();
                let first = format!("2023-11-14 22:13:20.{fraction} Ethernet [97, 98, 99] 10");
                assert_eq!((&lines[0], lines.len()), (&first, 2));
            }
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        let whole = file(0xa1b2_c3d4, 1, u32::to_le_bytes);
        let mut huge = whole.clone();
        huge[35] = 0x80;
        for (file, cause) in [
            (&b""[..], "is empty"),
            (b"hello, this is only some text", "not a pcap file"),
            (b"\n\r\r\n\x1c\0\0\0", "pcapng"),
            (b"\x1f\x8b\x08", "cgzip -dc"),
            (&whole[..10], "cut short in its header"),
            (&whole[..42], "cut short in packet 1, after 2 of its 3 bytes"),
            (&whole[..50], "cut short in the header of packet 2"),
            (&huge, "packet 1 claims 2147483651 bytes"),
            (&file(0xa1b2_c3d4, 105, u32::to_le_bytes), "link type 105"),
        ] {
            let error = read(file).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
