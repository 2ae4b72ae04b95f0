//! The line editor: keys in, terminal output and finished lines out. It does no I/O itself.

mod complete;
mod history;
mod keys;
mod screen;
#[cfg(test)]
mod tests;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

pub use complete::Vocabulary;
use complete::{Completion, complete};
pub use history::History;
use keys::Motion;
pub use keys::{Decoder, Key};
use screen::{Screen, is_combining};

use crate::columns;

/// The most completions that are listed.
const MAX_CHOICES: usize = 200;

/// How the editing of a line ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Line(String),
    Interrupted,
    EndOfInput,
}

/// Edits one line.
pub struct Editor<'a> {
    prompt: &'a str,
    history: &'a History,
    vocabulary: &'a dyn Vocabulary,
    screen: Screen,
    line: String,
    /// A byte of `line`, at the start of a character.
    cursor: usize,
    /// The newer lines that the user left to look at older ones, as they were left.
    newer: Vec<String>,
    deleted: String,
}

impl<'a> Editor<'a> {
    pub fn new(
        prompt: &'a str,
        columns: usize,
        history: &'a History,
        vocabulary: &'a dyn Vocabulary,
    ) -> Self {
        let mut editor = Self {
            prompt,
            history,
            vocabulary,
            screen: Screen::new(columns),
            line: String::new(),
            cursor: 0,
            newer: Vec::new(),
            deleted: String::new(),
        };
        editor.show();
        editor
    }

    /// What to send to the terminal, to bring it up to date.
    pub fn take_output(&mut self) -> String {
        mem::take(&mut self.screen.output)
    }

    pub fn press(&mut self, key: Key) -> Option<Outcome> {
        match key {
            Key::Enter => return self.finish("", Outcome::Line(self.line.clone())),
            Key::Interrupt => return self.finish("^C", Outcome::Interrupted),
            Key::EndOrDelete if self.line.is_empty() => {
                return self.finish("", Outcome::EndOfInput);
            }
            Key::EndOrDelete => self.delete(Motion::Right),
            Key::Delete(motion) => self.delete(motion),
            Key::Insert(c) => self.insert(c.encode_utf8(&mut [0; 4])),
            Key::Move(motion) => self.cursor = self.destination(motion),
            Key::Yank => self.insert(&self.deleted.clone()),
            Key::Older => {
                if let Some(older) = self.history.recent(self.newer.len()) {
                    self.newer.push(mem::replace(&mut self.line, older.into()));
                    self.cursor = self.line.len();
                }
            }
            Key::Newer => {
                if let Some(newer) = self.newer.pop() {
                    self.line = newer;
                    self.cursor = self.line.len();
                }
            }
            Key::Complete => match complete(&self.line[..self.cursor], self.vocabulary) {
                Completion::Insert(text) => self.insert(&text),
                Completion::Choices(names) => self.list(&names),
            },
            Key::ClearScreen => self.screen.clear(),
        }
        self.show();
        None
    }

    fn show(&mut self) {
        self.screen.show([self.prompt, &self.line].concat(), self.prompt.len() + self.cursor);
    }

    fn finish(&mut self, mark: &str, outcome: Outcome) -> Option<Outcome> {
        self.cursor = self.line.len();
        self.insert(mark);
        self.show();
        self.screen.leave();
        Some(outcome)
    }

    fn insert(&mut self, text: &str) {
        self.line.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    fn delete(&mut self, motion: Motion) {
        let other_end = self.destination(motion);
        let range = self.cursor.min(other_end)..self.cursor.max(other_end);
        self.cursor = range.start;
        let deleted: String = self.line.drain(range).collect();
        if !deleted.is_empty() && !matches!(motion, Motion::Left | Motion::Right) {
            self.deleted = deleted;
        }
    }

    fn destination(&self, motion: Motion) -> usize {
        let (before, after) = self.line.split_at(self.cursor);
        let in_word = |c: char| c.is_alphanumeric() || is_combining(c);
        let start_of = |rest: &str| self.line.len() - rest.len();
        match motion {
            Motion::Left => before.rfind(|c| !is_combining(c)).unwrap_or(0),
            Motion::Right => {
                start_of(after[after.ceil_char_boundary(1)..].trim_start_matches(is_combining))
            }
            Motion::WordLeft => {
                before.trim_end_matches(|c| !in_word(c)).trim_end_matches(in_word).len()
            }
            Motion::WordRight => {
                start_of(after.trim_start_matches(|c| !in_word(c)).trim_start_matches(in_word))
            }
            Motion::ArgumentLeft => {
                before.trim_end_matches(' ').trim_end_matches(|c| c != ' ').len()
            }
            Motion::Start => 0,
            Motion::End => self.line.len(),
        }
    }

    fn list(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        self.screen.leave();
        let (listed, others) = names.split_at(names.len().min(MAX_CHOICES));
        self.screen.output +=
            &columns::arrange(listed, self.screen.columns()).replace('\n', "\r\n");
        if !others.is_empty() {
            self.screen.output += &format!("and {} more\r\n", others.len());
        }
    }
}
