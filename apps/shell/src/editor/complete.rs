//! Completes the command or path before the cursor.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::expand::Files;
use crate::syntax::{ends_word, is_plain, leading_name};

/// Words after which a command begins.
const INTRODUCERS: [&str; 13] = [
    "!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "help", "type", "caps",
];

/// What there is to complete.
pub trait Vocabulary {
    /// Built-ins, functions and programs, in any order.
    fn commands(&self) -> Vec<String>;
    fn home(&self) -> &str;
    fn files(&self) -> &dyn Files;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Completion {
    /// Text to insert at the cursor, already quoted.
    Insert(String),
    /// The names that could be meant, which have no more in common than what was typed.
    Choices(Vec<String>),
}

/// The word that a line ends in.
#[derive(Default)]
struct Partial {
    /// Its text without quotes.
    text: String,
    open_quote: Option<char>,
    /// The words of its command before it.
    earlier: Vec<String>,
    redirected: bool,
}

impl Partial {
    fn of(line: &str) -> Self {
        let mut word = Self::default();
        let mut characters = line.chars();
        while let Some(c) = characters.next() {
            match (word.open_quote, c) {
                (Some(quote), _) if c == quote => word.open_quote = None,
                (None | Some('"'), '\\') => word.text.extend(characters.next()),
                (None, '\'' | '"') => word.open_quote = Some(c),
                (None, _) if ends_word(c) => word.end(c),
                _ => word.text.push(c),
            }
        }
        word
    }

    fn end(&mut self, separator: char) {
        let text = core::mem::take(&mut self.text);
        if !text.is_empty() && !core::mem::take(&mut self.redirected) {
            self.earlier.push(text);
        }
        match separator {
            '<' | '>' => self.redirected = true,
            ' ' | '\t' => {}
            _ => self.earlier.clear(),
        }
    }

    fn is_command(&self) -> bool {
        let mut earlier = self.earlier.iter();
        while let Some(word) = earlier.next() {
            let introduces = INTRODUCERS.contains(&word.as_str())
                || word[leading_name(word).len()..].starts_with('=')
                || word == "on" && earlier.next().is_some();
            if !introduces {
                return false;
            }
        }
        !self.redirected && !self.text.contains('/')
    }

    /// `text` as it must be typed at the end of this word.
    fn quote(&self, text: &str) -> String {
        let mut quoted = String::new();
        for c in text.chars() {
            match (self.open_quote, c) {
                (Some('\''), '\'') => quoted += r"'\''",
                (None, '\n') => quoted += "'\n'",
                (Some('"'), '"' | '$' | '`' | '\\') => quoted.extend(['\\', c]),
                (None, _) if !is_plain(c) => quoted.extend(['\\', c]),
                _ => quoted.push(c),
            }
        }
        quoted
    }
}

/// Completes the last word of `line`.
pub fn complete(line: &str, vocabulary: &dyn Vocabulary) -> Completion {
    let word = Partial::of(line);
    let (directory, typed) = word.text.split_at(word.text.rfind('/').map_or(0, |slash| slash + 1));
    let directory = match directory.strip_prefix("~/") {
        Some(rest) => format!("{}/{rest}", vocabulary.home()),
        None if directory.is_empty() => "./".into(),
        None => directory.into(),
    };
    let files = vocabulary.files();
    let is_directory =
        |name: &str| !word.is_command() && files.is_directory(&format!("{directory}{name}"));

    let mut names = if word.is_command() { vocabulary.commands() } else { files.names(&directory) };
    names.retain(|name| name.starts_with(typed) && !(typed.is_empty() && name.starts_with('.')));
    if word.earlier.last().is_some_and(|command| command == "cd") {
        names.retain(|name| is_directory(name));
    }
    names.sort_unstable();
    names.dedup();

    let (Some(first), Some(last)) = (names.first(), names.last()) else {
        return Completion::Choices(names);
    };
    let shared = first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count();
    let mut insertion = word.quote(&first[typed.len()..first.floor_char_boundary(shared)]);
    match names.as_slice() {
        [only] if is_directory(only) => insertion.push('/'),
        [_] => insertion.extend(word.open_quote.into_iter().chain([' '])),
        _ if insertion.is_empty() => return Completion::Choices(names),
        _ => {}
    }
    Completion::Insert(insertion)
}
