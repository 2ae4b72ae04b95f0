//! Parsed commands. They can be serialised, so that a subshell in another VPE can run them.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// A line of a script, counting from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line(pub u32);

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

/// One of a command's three standard streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Descriptor {
    Input,
    Output,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redirection {
    pub descriptor: Descriptor,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    File(Access, Word),
    Duplicate(Descriptor),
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
