//! Turns a terminal's bytes into keys.

use alloc::vec::Vec;

const ESCAPE: u8 = 0x1b;
/// A longer escape sequence is dropped.
const MAX_SEQUENCE_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Insert(char),
    Move(Motion),
    /// Deletes the text between the cursor and where the motion leads.
    Delete(Motion),
    /// Inserts what was last deleted by word or line.
    Yank,
    Older,
    Newer,
    Complete,
    ClearScreen,
    Enter,
    Interrupt,
    /// Ends the input on an empty line, and else deletes a character.
    EndOrDelete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    /// Left to a blank, where `WordLeft` stops at any punctuation.
    ArgumentLeft,
    Start,
    End,
}

#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
    after_return: bool,
}

impl Decoder {
    /// The key that `byte` completes. Unknown sequences and bad UTF-8 are dropped.
    pub fn feed(&mut self, byte: u8) -> Option<Key> {
        if core::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n' {
            return None;
        }
        let continues = match self.pending.first() {
            Some(&ESCAPE) => {
                (b' '..=0x7f).contains(&byte) && self.pending.len() < MAX_SEQUENCE_BYTES
            }
            _ => byte & 0xc0 == 0x80,
        };
        if !continues {
            self.pending.clear();
        }
        self.pending.push(byte);
        let key = match self.pending.as_slice() {
            [ESCAPE] | [ESCAPE, b'[' | b'O'] | [ESCAPE, b'[', .., b' '..=b'?'] => return None,
            [ESCAPE, sequence @ ..] => escaped(sequence),
            &[control @ (..b' ' | 0x7f)] => control_key(control ^ 0x40),
            bytes => match str::from_utf8(bytes) {
                Ok(text) => text.chars().next().filter(|c| !c.is_control()).map(Key::Insert),
                Err(error) if error.error_len().is_none() => return None,
                Err(_) => None,
            },
        };
        self.pending.clear();
        key
    }
}

/// The key that Ctrl and `letter` make.
fn control_key(letter: u8) -> Option<Key> {
    Some(match letter {
        b'A' => Key::Move(Motion::Start),
        b'B' => Key::Move(Motion::Left),
        b'C' => Key::Interrupt,
        b'D' => Key::EndOrDelete,
        b'E' => Key::Move(Motion::End),
        b'F' => Key::Move(Motion::Right),
        b'H' | b'?' => Key::Delete(Motion::Left),
        b'I' => Key::Complete,
        b'J' | b'M' => Key::Enter,
        b'K' => Key::Delete(Motion::End),
        b'L' => Key::ClearScreen,
        b'N' => Key::Newer,
        b'P' => Key::Older,
        b'U' => Key::Delete(Motion::Start),
        b'W' => Key::Delete(Motion::ArgumentLeft),
        b'Y' => Key::Yank,
        _ => return None,
    })
}

/// The key that sends an escape and then `sequence`.
fn escaped(sequence: &[u8]) -> Option<Key> {
    Some(match sequence {
        b"[A" | b"OA" => Key::Older,
        b"[B" | b"OB" => Key::Newer,
        b"[C" | b"OC" => Key::Move(Motion::Right),
        b"[D" | b"OD" => Key::Move(Motion::Left),
        b"[H" | b"OH" | b"[1~" | b"[7~" => Key::Move(Motion::Start),
        b"[F" | b"OF" | b"[4~" | b"[8~" => Key::Move(Motion::End),
        b"f" | b"[1;5C" | b"[1;3C" => Key::Move(Motion::WordRight),
        b"b" | b"[1;5D" | b"[1;3D" => Key::Move(Motion::WordLeft),
        b"[3~" => Key::Delete(Motion::Right),
        b"d" | b"[3;5~" => Key::Delete(Motion::WordRight),
        b"\x7f" => Key::Delete(Motion::WordLeft),
        _ => return None,
    })
}
