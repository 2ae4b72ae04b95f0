//! Parsed commands. They can be serialised, so that a subshell in another VPE can run them.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use skerry::io::Channel;

/// A line of a script, counting from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line(pub u32);

impl Line {
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// Chains that start one after the other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct List(pub Vec<Chain>);

/// Pipelines joined by `&&` and `||`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub first: Pipeline,
    pub rest: Vec<(Connector, Pipeline)>,
    /// If `&` follows it, the chain as it was typed.
    pub background: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Connector {
    And,
    Or,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    pub negated: bool,
    pub timed: bool,
    /// Never empty.
    pub stages: Vec<Rc<Command>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub line: Line,
    pub body: Body,
    pub redirections: Vec<Redirection>,
}

impl Command {
    /// Whether it takes waiting for other commands, or running any, to get this one started.
    pub fn needs_tending(&self) -> bool {
        let Body::Simple { assignments, words } = &self.body else { return true };
        let targets =
            self.redirections.iter().filter_map(|redirection| match &redirection.target {
                Target::File(_, word) | Target::Text(word) => Some(word),
                Target::Duplicate(_) => None,
            });
        assignments
            .iter()
            .map(|(_, word)| word)
            .chain(words)
            .chain(targets)
            .any(Word::runs_commands)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    Simple {
        assignments: Vec<(String, Word)>,
        words: Vec<Word>,
    },
    Braces(List),
    Subshell(List),
    /// Conditions with their branches, and the `else` branch, which may be empty.
    If {
        branches: Vec<(List, List)>,
        otherwise: List,
    },
    /// `while`, or `until`.
    Loop {
        until: bool,
        condition: List,
        body: List,
    },
    /// Without `words`, it goes through the arguments.
    For {
        variable: String,
        words: Option<Vec<Word>>,
        body: List,
    },
    Case {
        subject: Word,
        arms: Vec<(Vec<Word>, List)>,
    },
    Function {
        name: String,
        body: Rc<Command>,
    },
    /// `on GROUP` before a compound command. Before a simple one, `on` is an ordinary word.
    On {
        group: Word,
        command: Rc<Command>,
    },
}

/// The standard stream that has `number`.
pub fn channel_numbered(number: &str) -> Option<Channel> {
    Channel::ALL.get(number.parse::<usize>().ok()?).copied()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redirection {
    pub channel: Channel,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    File(Access, Word),
    Duplicate(Channel),
    /// A here-document.
    Text(Word),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Truncate,
    Append,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Word(pub Vec<Part>);

impl Word {
    /// The word's text, if it has no quotes and no expansions.
    pub fn bare(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }

    fn runs_commands(&self) -> bool {
        self.0.iter().any(|part| match part {
            Part::Substitution(_) => true,
            Part::DoubleQuoted(inner) | Part::Arithmetic(inner) => inner.runs_commands(),
            Part::Parameter { modifier: Some(modified), .. } => modified.1.runs_commands(),
            _ => false,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Bare(String),
    /// Text in single quotes, or after a backslash.
    Quoted(String),
    DoubleQuoted(Word),
    /// `~`.
    Home,
    Parameter {
        name: String,
        modifier: Option<Box<(Modifier, Word)>>,
    },
    /// `${#name}`.
    Length(String),
    Substitution(List),
    Arithmetic(Word),
}

/// What `${name…word}` does with its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Modifier {
    /// `-`, `=`, `?` or `+`. After a colon, an empty value counts as unset.
    IfUnset { fallback: Fallback, or_empty: bool },
    /// `#`, `##`, `%` or `%%`.
    Trim { suffix: bool, longest: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fallback {
    Use,
    Assign,
    Fail,
    /// The reverse of `Use`: the word stands in for a value that is set.
    Replace,
}
