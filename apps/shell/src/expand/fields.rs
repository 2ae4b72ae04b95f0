//! Collects the pieces of an expanded word into fields, remembering what was quoted.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem;
use core::ops::Range;

/// Where a piece of text came from, which decides what may still happen to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Typed without quotes: it may be a pattern.
    Typed,
    /// The result of an expansion without quotes: it is also split into fields.
    Expanded,
    Quoted,
}

#[derive(Default)]
pub struct Field {
    pub text: String,
    /// The bytes that were quoted, in order. Even an empty range makes the field count.
    quoted: Vec<Range<usize>>,
    has_wildcard: bool,
}

impl Field {
    /// The text, with a backslash before each character that was quoted.
    pub fn escaped(&self) -> String {
        let mut escaped = String::new();
        let mut done = 0;
        for range in &self.quoted {
            escaped += &self.text[done..range.start];
            for c in self.text[range.clone()].chars() {
                escaped.extend((c != '/').then_some('\\').into_iter().chain([c]));
            }
            done = range.end;
        }
        escaped + &self.text[done..]
    }

    /// The pattern for file names, if the field could be one.
    pub fn pattern(&self) -> Option<String> {
        self.has_wildcard.then(|| self.escaped())
    }

    fn push_unquoted(&mut self, text: &str) {
        self.has_wildcard |=
            text.contains(['*', '?']) || text.contains(']') && self.text.contains('[');
        self.has_wildcard |= text.split_once('[').is_some_and(|(_, rest)| rest.contains(']'));
        self.text += text;
    }
}

pub struct Fields {
    /// `None` if the word stays whole.
    separators: Option<String>,
    done: Vec<Field>,
    current: Field,
    /// Whether white space ended the last field. One other separator may belong with it.
    after_space: bool,
}

impl Fields {
    pub fn whole() -> Self {
        Self { separators: None, done: Vec::new(), current: Field::default(), after_space: false }
    }

    pub fn split_at(separators: &str) -> Self {
        Self { separators: Some(separators.into()), ..Self::whole() }
    }

    pub fn splits(&self) -> bool {
        self.separators.is_some()
    }

    pub fn push(&mut self, mut text: &str, origin: Origin) {
        if origin == Origin::Quoted {
            let start = self.current.text.len();
            self.current.text += text;
            self.current.quoted.push(start..start + text.len());
            return;
        }
        while origin == Origin::Expanded
            && let Some(separators) = &self.separators
            && let Some((at, separator)) =
                text.char_indices().find(|&(_, c)| separators.contains(c))
        {
            self.current.push_unquoted(&text[..at]);
            text = &text[at + separator.len_utf8()..];
            let ended = self.end_field();
            if separator.is_ascii_whitespace() {
                self.after_space |= ended;
            } else if !mem::take(&mut self.after_space) && !ended {
                self.done.push(Field::default());
            }
        }
        self.current.push_unquoted(text);
    }

    /// Ends the current field, and says whether there was one.
    pub fn end_field(&mut self) -> bool {
        let started = !self.current.text.is_empty() || !self.current.quoted.is_empty();
        if started {
            self.done.push(mem::take(&mut self.current));
        }
        started
    }

    pub fn finish(mut self) -> Vec<Field> {
        self.end_field();
        self.done
    }

    pub fn into_whole(self) -> Field {
        self.current
    }
}

/// Splits a line into `count` values for `read`. The last takes what is left, separators and all.
/// With `escapes`, a backslash makes the next character ordinary.
pub fn split_line(line: &str, separators: &str, count: usize, escapes: bool) -> Vec<String> {
    let is_space = |c: char| c.is_ascii_whitespace() && separators.contains(c);
    let mut rest = line.trim_start_matches(is_space).chars();
    let mut next_value = |last: bool| {
        let (mut value, mut kept) = (String::new(), 0);
        while let Some(c) = rest.next() {
            if !last && separators.contains(c) {
                let mut after = rest.as_str().trim_start_matches(is_space);
                if is_space(c) {
                    after = after.strip_prefix(|c| separators.contains(c)).unwrap_or(after);
                }
                rest = after.trim_start_matches(is_space).chars();
                break;
            }
            value.extend(if escapes && c == '\\' { rest.next() } else { Some(c) });
            kept = if is_space(c) { kept } else { value.len() };
        }
        value.truncate(kept);
        value
    };
    (1..=count).map(|position| next_value(position == count)).collect()
}
