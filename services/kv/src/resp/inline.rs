//! Commands as a person types them: words between spaces, with quotes and escapes.

use alloc::vec::Vec;
use core::ops::Range;

use crate::number::is_space;

/// Gives the unquoted text, and where each word is in it. `None` for unbalanced quotes.
pub fn split(mut line: &[u8], words: &mut Vec<Range<usize>>) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(line.len());
    while let Some(blanks) = line.iter().position(|&byte| !is_space(byte)) {
        let start = text.len();
        line = word(&line[blanks..], &mut text)?;
        words.push(start..text.len());
    }
    Some(text)
}

/// Returns the rest of the line.
fn word<'a>(mut line: &'a [u8], text: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        match line.split_off_first() {
            None | Some(b' ' | b'\t' | b'\r' | b'\n') => return Some(line),
            Some(&quote @ (b'"' | b'\'')) => {
                let rest = quoted(line, quote, text)?;
                return rest.first().is_none_or(|&next| is_space(next)).then_some(rest);
            }
            Some(&byte) => text.push(byte),
        }
    }
}

fn quoted<'a>(mut line: &'a [u8], quote: u8, text: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: u8| char::from(digit).to_digit(16).map(|digit| digit as u8);
    loop {
        let (byte, len) = match (quote, line) {
            (_, []) => return None,
            (b'"', &[b'\\', b'x', high, low, ..]) if hex(high).and(hex(low)).is_some() => {
                (hex(high)? << 4 | hex(low)?, 4)
            }
            (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
            (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
            (b'"', [b'\\', b't', ..]) => (b'\t', 2),
            (b'"', [b'\\', b'b', ..]) => (8, 2),
            (b'"', [b'\\', b'a', ..]) => (7, 2),
            (b'"', &[b'\\', byte, ..]) | (_, &[b'\\', byte @ b'\'', ..]) => (byte, 2),
            (_, [byte, rest @ ..]) if *byte == quote => return Some(rest),
            (_, &[byte, ..]) => (byte, 1),
        };
        text.push(byte);
        line = &line[len..];
    }
}
