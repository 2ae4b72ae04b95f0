//! Finds the commands in a stream of bytes.
//!
//! The parser copies nothing. It is shown the stream from the start of the current command, again
//! and again as more arrives, and goes on from where it stopped.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Args, inline};
use crate::{memory, number};

const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_ARGUMENTS: i64 = i32::MAX as i64;
const MAX_STRANGER_ARGUMENTS: i64 = 10;
const MAX_STRANGER_BULK_BYTES: usize = 16 << 10;
/// A command of up to this many words is run without allocating.
const FEW_ARGUMENTS: usize = 8;
/// More room than this is given back after the command that needed it.
const KEPT_ARGUMENTS: usize = 256;

#[derive(Clone, Copy)]
pub struct Limits {
    pub bulk_bytes: usize,
    pub authenticated: bool,
}

/// What was found. The numbers are bytes of the stream that have been used up.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Incomplete,
    /// Its words are there for [`Parser::with_args`].
    Command(usize),
    /// An empty request, or part of an abandoned one.
    Skipped(usize),
    /// The end of a command that there was no memory for.
    Abandoned(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub enum ProtocolError {
    Malformed(&'static str),
    NotBulk(u8),
}

impl ProtocolError {
    pub fn text(&self) -> Vec<u8> {
        let start = b"ERR Protocol error: ".as_slice();
        match *self {
            Self::Malformed(why) => [start, why.as_bytes()].concat(),
            Self::NotBulk(byte) => [start, b"expected '$', got '", &[byte, b'\'']].concat(),
        }
    }
}

use ProtocolError::Malformed;

#[derive(Default)]
pub struct Parser {
    words: Vec<Range<usize>>,
    /// The unquoted words of an inline command.
    inline: Option<Vec<u8>>,
    position: usize,
    words_left: usize,
    /// The bytes left of a word whose length has been read, with its line end.
    bulk_left: usize,
    abandoned: bool,
}

impl Parser {
    /// How much of the stream it takes to go on.
    pub fn needed_bytes(&self) -> usize {
        self.position + self.bulk_left
    }

    /// Skips the rest of a command that has begun. Returns false if none has.
    pub fn abandon(&mut self) -> bool {
        self.words = Vec::new();
        self.abandoned = self.words_left > 0;
        self.abandoned
    }

    #[inline]
    pub fn parse(&mut self, stream: &[u8], limits: Limits) -> Result<Step, ProtocolError> {
        if self.words_left == 0 {
            self.words.clear();
            self.inline = None;
            match stream.first() {
                None => return Ok(Step::Incomplete),
                Some(b'*') => {}
                Some(_) => return self.parse_inline(stream),
            }
            let Some((count, len)) = header(stream, "too big mbulk count string")? else {
                return Ok(Step::Incomplete);
            };
            let count = count.filter(|&count| count <= MAX_ARGUMENTS);
            match count.ok_or(Malformed("invalid multibulk length"))? {
                ..=0 => return Ok(Step::Skipped(len)),
                count if count > MAX_STRANGER_ARGUMENTS && !limits.authenticated => {
                    return Err(Malformed("unauthenticated multibulk length"));
                }
                count => (self.words_left, self.position) = (count as usize, len),
            }
        }
        while self.words_left > 0 {
            if self.bulk_left == 0 && !self.parse_length(&stream[self.position..], limits)? {
                return Ok(self.pause());
            }
            let end = self.position + self.bulk_left;
            if end > stream.len() {
                if self.abandoned {
                    (self.position, self.bulk_left) = (stream.len(), end - stream.len());
                }
                return Ok(self.pause());
            }
            if !self.abandoned && (memory::reserve(&mut self.words, 1) || !self.abandon()) {
                self.words.push(self.position..end - 2);
            }
            (self.position, self.bulk_left) = (end, 0);
            self.words_left -= 1;
        }
        let len = core::mem::take(&mut self.position);
        let abandoned = core::mem::take(&mut self.abandoned);
        Ok(if abandoned { Step::Abandoned(len) } else { Step::Command(len) })
    }

    /// Runs the command that was just found in `stream`. Gives `None` if memory is short.
    #[inline]
    pub fn with_args(&mut self, stream: &[u8], run: impl FnOnce(Args)) -> Option<()> {
        let stream = self.inline.as_deref().unwrap_or(stream);
        let words = self.words.iter().map(|word| &stream[word.clone()]);
        let (mut few, many);
        let args = if words.len() <= FEW_ARGUMENTS {
            few = [&[][..]; FEW_ARGUMENTS];
            few.iter_mut().zip(words).for_each(|(place, word)| *place = word);
            &few[..self.words.len()]
        } else {
            many = memory::collect(words)?;
            &many[..]
        };
        run(args);
        if self.words.capacity() > KEPT_ARGUMENTS {
            self.words = Vec::new();
        }
        Some(())
    }

    fn pause(&mut self) -> Step {
        match self.abandoned && self.position > 0 {
            true => Step::Skipped(core::mem::take(&mut self.position)),
            false => Step::Incomplete,
        }
    }

    /// Returns false if the line has not arrived yet.
    #[inline]
    fn parse_length(&mut self, rest: &[u8], limits: Limits) -> Result<bool, ProtocolError> {
        let Some((bytes, len)) = header(rest, "too big bulk count string")? else {
            return Ok(false);
        };
        if rest[0] != b'$' {
            return Err(ProtocolError::NotBulk(rest[0]));
        }
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
        let bytes = bytes.filter(|&bytes| bytes <= limits.bulk_bytes);
        let bytes = bytes.ok_or(Malformed("invalid bulk length"))?;
        if bytes > MAX_STRANGER_BULK_BYTES && !limits.authenticated {
            return Err(Malformed("unauthenticated bulk length"));
        }
        self.position += len;
        self.bulk_left = bytes + 2;
        Ok(true)
    }

    #[inline(never)]
    fn parse_inline(&mut self, stream: &[u8]) -> Result<Step, ProtocolError> {
        let Some(end) = find_line_end(stream, b'\n', "too big inline request")? else {
            return Ok(Step::Incomplete);
        };
        if !memory::can_borrow(end * size_of::<Range<usize>>() * 2) {
            return Ok(Step::Abandoned(end + 1));
        }
        let text = inline::split(&stream[..end], &mut self.words);
        self.inline = Some(text.ok_or(Malformed("unbalanced quotes in request"))?);
        Ok(if self.words.is_empty() { Step::Skipped(end + 1) } else { Step::Command(end + 1) })
    }
}

/// A line of one type byte and a number: the number if it is one, and the length of the line.
#[inline(always)]
fn header(
    bytes: &[u8],
    too_long: &'static str,
) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    Ok(match *bytes {
        [b'$' | b'*', ones @ b'0'..=b'9', b'\r', _, ..] => Some((Some(digit(ones)), 4)),
        [b'$', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Some((Some(digit(tens) * 10 + digit(ones)), 5))
        }
        _ => find_line_end(bytes, b'\r', too_long)?
            .filter(|end| end + 2 <= bytes.len())
            .map(|end| (bytes.get(1..end).and_then(number::parse_integer), end + 2)),
    })
}

fn find_line_end(
    bytes: &[u8],
    end: u8,
    too_long: &'static str,
) -> Result<Option<usize>, ProtocolError> {
    match bytes.iter().take(MAX_LINE_BYTES + 1).position(|&byte| byte == end) {
        None if bytes.len() > MAX_LINE_BYTES => Err(Malformed(too_long)),
        position => Ok(position),
    }
}
