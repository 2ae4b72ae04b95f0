//! Which of a command's words are keys, and what it does to them.

use core::iter::StepBy;
use core::ops::Range;

use crate::number::parse_integer;
use crate::resp::Args;

/// Redis's flags for a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Use(pub &'static [&'static str]);

pub const LOOKS: Use = Use(&["RO"]);
pub const READS: Use = Use(&["RO", "access"]);
pub const ADDS: Use = Use(&["RW", "insert"]);
pub const UPDATES: Use = Use(&["RW", "update"]);
pub const TRIMS: Use = Use(&["RW", "delete"]);
pub const EXCHANGES: Use = Use(&["RW", "access", "update"]);
pub const TAKES: Use = Use(&["RW", "access", "delete"]);
/// Its options decide.
pub const VARIES: Use = Use(&["RW", "access", "update", "variable_flags"]);
pub const CREATES: Use = Use(&["OW", "insert"]);
pub const REPLACES: Use = Use(&["OW", "update"]);
pub const REMOVES: Use = Use(&["RM", "delete"]);
pub const CHANNEL: Use = Use(&["not_key"]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// `last` counts from `first`, or from the end if it is negative.
    Range { first: u8, last: i8, step: u8 },
    /// The word at this index says how many keys follow it.
    Counted(u8),
    /// Among the options.
    Unknown,
}

pub struct KeySpec {
    pub usage: Use,
    pub place: Place,
}

impl Use {
    pub const fn at(self, first: u8) -> KeySpec {
        self.range(first, 0, 1)
    }

    pub const fn from(self, first: u8) -> KeySpec {
        self.range(first, -1, 1)
    }

    pub const fn range(self, first: u8, last: i8, step: u8) -> KeySpec {
        KeySpec { usage: self, place: Place::Range { first, last, step } }
    }

    pub const fn counted(self, index: u8) -> KeySpec {
        KeySpec { usage: self, place: Place::Counted(index) }
    }

    pub const fn somewhere(self) -> KeySpec {
        KeySpec { usage: self, place: Place::Unknown }
    }
}

impl KeySpec {
    /// `None` if the words do not add up.
    pub fn positions(&self, args: Args) -> Option<StepBy<Range<usize>>> {
        let (first, end, step) = match self.place {
            Place::Range { first, last, step } => {
                let base = if last < 0 { args.len() } else { first.into() };
                (first.into(), (base + 1).checked_add_signed(last.into())?, step.into())
            }
            Place::Counted(index) => {
                let first = usize::from(index) + 1;
                let count = usize::try_from(parse_integer(args.get(first - 1)?)?).ok()?;
                (first, first.checked_add(count)?, 1)
            }
            Place::Unknown => return Some((0..0).step_by(1)),
        };
        (first < end && end <= args.len()).then(|| (first..end).step_by(step))
    }
}
