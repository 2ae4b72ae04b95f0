//! A client's unsent replies.
//!
//! Writing never fails. A buffer that reaches its limit, or the heap's, drops what it is given and
//! remembers that it has overflowed.

use alloc::vec::Vec;

use crate::memory;
use crate::number::{Digits, format_double};

/// The longest line that holds a type and a number.
const HEADER_BYTES: usize = 24;
const LEAST_BYTES: usize = 512;
/// A larger buffer is given back once it is empty.
const KEPT_BYTES: usize = 16 << 10;
const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A reply that holds others. RESP2 has only arrays.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Aggregate {
    Array = b'*',
    Map = b'%',
    Set = b'~',
    Push = b'>',
}

/// A place among the replies, which holds until some are sent.
#[derive(Clone, Copy)]
pub struct Position(usize);

#[derive(Default)]
pub struct Reply {
    pub protocol: Protocol,
    bytes: Vec<u8>,
    sent: usize,
    overflowed: bool,
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn mark_sent(&mut self, bytes: usize) {
        self.sent = self.bytes.len().min(self.sent + bytes);
        if self.sent == self.bytes.len() {
            self.clear();
        } else if self.sent > KEPT_BYTES.max(self.unsent().len() * 4) {
            self.bytes.drain(..self.sent);
            self.sent = 0;
        }
    }

    pub fn clear(&mut self) {
        if self.capacity() > KEPT_BYTES {
            self.bytes = Vec::new();
        }
        self.sent = 0;
        self.rewind(Position(0));
    }

    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.overflowed
    }

    #[inline]
    pub fn position(&self) -> Position {
        Position(self.bytes.len())
    }

    /// Takes back everything after a position, and any overflow with it.
    pub fn rewind(&mut self, position: Position) {
        self.bytes.truncate(position.0);
        self.overflowed = false;
    }

    pub fn append(&mut self, other: Self) {
        self.overflowed |= other.overflowed;
        self.raw(other.unsent());
    }

    /// Whether so many more bytes fit. If not, the buffer has overflowed.
    #[inline]
    pub fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes.capacity() - self.bytes.len() >= bytes || self.grow(bytes)
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> bool {
        self.overflowed = self.overflowed
            || self.unsent().len().saturating_add(bytes) > MAX_BYTES
            || !memory::reserve(&mut self.bytes, bytes.max(LEAST_BYTES));
        !self.overflowed
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) {
        if self.has_room(bytes.len()) {
            self.bytes.extend_from_slice(bytes);
        }
    }

    #[inline]
    fn header(&mut self, kind: u8, number: i64) {
        match number {
            0..10 => self.raw(&[kind, b'0' + number as u8, b'\r', b'\n']),
            10..100 => {
                let (tens, ones) = (number as u8 / 10, number as u8 % 10);
                self.raw(&[kind, b'0' + tens, b'0' + ones, b'\r', b'\n']);
            }
            _ => self.line(kind, &Digits::of(number)),
        }
    }

    fn line(&mut self, kind: u8, text: &[u8]) {
        if self.has_room(text.len() + 3) {
            self.bytes.push(kind);
            self.bytes.extend_from_slice(text);
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// The text may quote a client, so line ends in it become spaces.
    pub fn error(&mut self, text: &[u8]) {
        let start = self.bytes.len() + 1;
        self.line(b'-', text);
        let written = self.bytes.get_mut(start..start + text.len()).unwrap_or_default();
        written.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|it| *it = b' ');
    }

    #[inline]
    pub fn integer(&mut self, number: impl Into<i64>) {
        self.header(b':', number.into());
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.integer(count as i64);
    }

    #[inline]
    pub fn bulk(&mut self, bytes: &[u8]) {
        if self.has_room(bytes.len() + HEADER_BYTES + 2) {
            self.header(b'$', bytes.len() as i64);
            self.bytes.extend_from_slice(bytes);
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    pub fn text(&mut self, text: &str) {
        self.bulk(text.as_bytes());
    }

    #[inline]
    pub fn optional(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// Text that a client should show as it is.
    pub fn verbatim(&mut self, text: &[u8]) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() as i64 + 4);
        [b"txt:", text, b"\r\n"].into_iter().for_each(|part| self.raw(part));
    }

    pub fn double(&mut self, number: f64) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(&format_double(number)),
            Protocol::Resp3 => self.line(b',', &format_double(number)),
        }
    }

    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    pub fn array(&mut self, len: usize) {
        self.header(b'*', len as i64);
    }

    /// A map's length counts its pairs.
    pub fn begin(&mut self, aggregate: Aggregate, len: usize) {
        match (self.protocol, aggregate) {
            (Protocol::Resp3, _) => self.header(aggregate as u8, len as i64),
            (Protocol::Resp2, Aggregate::Map) => self.array(len * 2),
            (Protocol::Resp2, _) => self.array(len),
        }
    }

    /// Makes an aggregate of the `len` replies that were written since `start`.
    pub fn enclose(&mut self, start: Position, aggregate: Aggregate, len: usize) {
        let end = self.bytes.len();
        self.begin(aggregate, len);
        let header_bytes = self.bytes.len() - end;
        self.bytes[start.0..].rotate_right(header_bytes);
    }

    /// An aggregate of strings.
    pub fn bulks<'a>(&mut self, aggregate: Aggregate, items: impl IntoIterator<Item = &'a [u8]>) {
        let (items, start) = (items.into_iter(), self.position());
        let (least, most) = items.size_hint();
        if most == Some(least) {
            self.begin(aggregate, least);
            items.for_each(|item| self.bulk(item));
        } else {
            let len = items.inspect(|item| self.bulk(item)).count();
            self.enclose(start, aggregate, len);
        }
    }

    /// A set of flags.
    pub fn statuses(&mut self, flags: &[impl AsRef<[u8]>]) {
        self.begin(Aggregate::Set, flags.len());
        flags.iter().for_each(|flag| self.status(flag));
    }

    /// Starts an array of pairs. RESP2 flattens them.
    pub fn pairs(&mut self, len: usize) {
        self.array(if self.is_resp3() { len } else { len.saturating_mul(2) });
    }

    /// Starts one of the [`pairs`](Self::pairs).
    pub fn pair(&mut self) {
        if self.is_resp3() {
            self.array(2);
        }
    }
}
