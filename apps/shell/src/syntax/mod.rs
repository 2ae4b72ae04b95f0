//! The command language: lines of text in, a tree out.
//!
//! The parser asks its [`Source`] for a line only when it cannot go on without one. So a prompt
//! appears at the right moment, and a script on standard input leaves the rest to its commands.

mod compound;
mod cursor;
mod parser;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod word;

use alloc::string::String;
use core::fmt;

pub use parser::Parser;
pub use source::{Prompt, Source, Text};
pub use tree::*;

/// How deep commands, quotes and expansions may nest in one another. It bounds the stack that
/// everything which walks a tree needs.
pub const MAX_NESTING: usize = 32;

/// Why no command could be read, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub line: Line,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Unexpected {
        found: String,
        expected: String,
    },
    /// The input ended inside something. The error's line is where that began.
    Unclosed {
        opener: String,
        closer: String,
    },
    /// Syntax of other shells, with what to write instead.
    Unsupported {
        syntax: &'static str,
        advice: &'static str,
    },
    TooDeep,
    /// The commands in progress leave too little stack to read this one.
    NoStack,
    NotText,
    Unreadable(String),
    /// The user pressed Ctrl-C at a prompt.
    Cancelled,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unexpected { found, expected } => {
                write!(f, "syntax error: expected {expected}, found {found}")
            }
            Self::Unclosed { opener, closer } => {
                write!(f, "syntax error: `{opener}` is not closed by `{closer}`")
            }
            Self::Unsupported { syntax, advice } => {
                write!(f, "{syntax} is not supported; {advice}")
            }
            Self::TooDeep => write!(f, "nested more than {MAX_NESTING} deep"),
            Self::NoStack => f.write_str(crate::stack::EXHAUSTED),
            Self::NotText => f.write_str("not UTF-8 text; a script must be saved as UTF-8"),
            Self::Unreadable(cause) => write!(f, "cannot read commands: {cause}"),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

type Parsed<T> = Result<T, SyntaxError>;

/// Whether `text` can name a variable.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && leading_name(text) == text
}

/// The variable name that `text` starts with, which may be empty.
pub fn leading_name(text: &str) -> &str {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return "";
    }
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// Whether `c` ends an unquoted word.
pub fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')')
}

/// Whether `c` means itself wherever it stands in an unquoted word.
pub fn is_plain(c: char) -> bool {
    !c.is_ascii() || c.is_ascii_alphanumeric() || "_-+./:,@%=".contains(c)
}

/// Shows text as one word that the parser reads back unchanged.
pub struct Quote<'a>(pub &'a str);

impl fmt::Display for Quote<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.0.is_empty() && self.0.chars().all(is_plain) {
            f.write_str(self.0)
        } else {
            write!(f, "'{}'", self.0.replace('\'', r"'\''"))
        }
    }
}
