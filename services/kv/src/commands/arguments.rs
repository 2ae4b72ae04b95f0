//! The kinds of argument that many commands take.

use alloc::format;
use core::ops::{Deref, Range, RangeInclusive};

use super::Result;
use super::error::{Error, NOT_INTEGER, NOT_POSITIVE, SYNTAX};
use crate::number::parse_integer;
use crate::resp::Args;

const MAX_KEYWORD_BYTES: usize = 15;

/// A word in lower case, to match options against. One that is too long for an option is empty.
pub struct Keyword {
    bytes: [u8; MAX_KEYWORD_BYTES],
    len: u8,
}

pub fn keyword(word: &[u8]) -> Keyword {
    let mut bytes = [0; MAX_KEYWORD_BYTES];
    let Some(start) = bytes.get_mut(..word.len()) else { return Keyword { bytes, len: 0 } };
    start.iter_mut().zip(word).for_each(|(place, byte)| *place = byte.to_ascii_lowercase());
    Keyword { bytes, len: word.len() as u8 }
}

impl Deref for Keyword {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// The words that are left of a command. As an iterator it gives the next as a keyword.
pub struct Options<'a>(pub Args<'a>);

impl<'a> Options<'a> {
    /// The argument of the last option.
    pub fn value(&mut self) -> Result<&'a [u8]> {
        self.values().map(|[value]| value)
    }

    pub fn values<const N: usize>(&mut self) -> Result<[&'a [u8]; N]> {
        let (values, rest) = self.0.split_first_chunk().ok_or(SYNTAX)?;
        self.0 = rest;
        Ok(*values)
    }
}

impl Iterator for Options<'_> {
    type Item = Keyword;

    #[inline]
    fn next(&mut self) -> Option<Keyword> {
        self.0.split_off_first().map(|word| keyword(word))
    }
}

/// What a word stands for, among these.
pub fn choice<T: Copy>(word: &[u8], choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
    chosen.map(|&(_, meaning)| meaning).ok_or(SYNTAX)
}

pub fn integer(word: &[u8]) -> Result<i64> {
    parse_integer(word).ok_or(NOT_INTEGER)
}

pub fn integer_in(word: &[u8], range: RangeInclusive<i64>) -> Result<i64> {
    let (number, (least, most)) = (integer(word)?, range.clone().into_inner());
    let error = || format!("ERR value is out of range, value must between {least} and {most}");
    range.contains(&number).then_some(number).ok_or_else(|| error().into())
}

pub fn at_least(least: usize, word: &[u8], error: Error) -> Result<usize> {
    let number = parse_integer(word).and_then(|number| usize::try_from(number).ok());
    number.filter(|&number| number >= least).ok_or(error)
}

pub fn count(word: &[u8]) -> Result<usize> {
    at_least(0, word, NOT_POSITIVE)
}

pub fn key_count(word: &[u8]) -> Result<usize> {
    at_least(1, word, Error::new("ERR numkeys should be greater than 0"))
}

/// The `LIMIT` of the commands that count an intersection.
pub fn cardinality_limit(word: &[u8]) -> Result<usize> {
    let limit = at_least(0, word, Error::new("ERR LIMIT can't be negative"))?;
    Ok(if limit == 0 { usize::MAX } else { limit })
}

/// A first and a last position. Negative ones count from the end.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: i64,
    pub last: i64,
}

impl Span {
    pub fn parse(first: &[u8], last: &[u8]) -> Result<Self> {
        Ok(Self { first: integer(first)?, last: integer(last)? })
    }

    /// In a list or a sorted set.
    pub fn of_elements(self, len: usize) -> Range<usize> {
        let len = len as i64;
        let resolve = |index: i64| if index < 0 { index + len } else { index };
        let (start, end) = (resolve(self.first).max(0), resolve(self.last).min(len - 1) + 1);
        if start < end { start as usize..end as usize } else { 0..0 }
    }

    /// In a string, where a last position before the start counts as the start.
    pub fn of_string(self, len: usize) -> Range<usize> {
        Self { last: self.last.max(-(len as i64)), ..self }.of_elements(len)
    }

    pub fn is_backwards_from_end(self) -> bool {
        self.first < 0 && self.first > self.last
    }
}

/// An end of a list or a sorted set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// The positions of up to `count` elements at this end.
    pub fn positions(self, count: usize, len: usize) -> Range<usize> {
        match self {
            Self::Front => 0..count.min(len),
            Self::Back => len.saturating_sub(count)..len,
        }
    }

    /// Goes through items from this end.
    pub fn walk<I: DoubleEndedIterator>(self, mut items: I) -> impl Iterator<Item = I::Item> {
        core::iter::from_fn(move || match self {
            Self::Front => items.next(),
            Self::Back => items.next_back(),
        })
    }
}
