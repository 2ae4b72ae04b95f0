//! The command table. It drives dispatch, the checks before a command, `COMMAND` and `HELP`.

use alloc::vec;
use alloc::vec::Vec;

use super::key_spec::KeySpec;
use super::{Call, FAMILIES, Result};
use crate::resp::Args;

/// Declares a family. A row has a command's name, code, arity, flags, keys, syntax and summary.
macro_rules! family {
    ($group:ident: $(
        $name:literal => $run:expr, $arity:literal, [$($flag:ident)*], [$($key:expr),*],
        $syntax:literal, $summary:literal;
    )*) => {{
        #[allow(unused_imports, reason = "not every family has keys")]
        use super::key_spec::*;
        use super::table::{Family, Flags, Group, Spec};
        Family { group: Group::$group, commands: &[$(Spec {
            name: $name,
            run: $run,
            arity: $arity,
            flags: Flags::empty()$(.union(Flags::$flag))*,
            keys: &[$($key),*],
            syntax: $syntax,
            summary: $summary,
        }),*] }
    }};
}

/// Several times as many as there are commands, and a power of two.
const SLOTS: usize = 1024;
const MAX_NAME_BYTES: usize = 32;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Flags: u32 {
        // Redis's own, in the order in which `COMMAND` lists them.
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_SLOWLOG = 1 << 9;
        const FAST = 1 << 10;
        const NO_AUTH = 1 << 11;
        const NO_ASYNC_LOADING = 1 << 12;
        const NO_MULTI = 1 << 13;
        const ALLOW_BUSY = 1 << 14;
        // Categories that do not follow from the group or the flags above.
        const KEYSPACE = 1 << 15;
        const DANGEROUS = 1 << 16;
        const CONNECTION = 1 << 17;
        const SORTS = 1 << 18;
        const UNGROUPED = 1 << 19;
        /// The next word names a subcommand.
        const PARENT = 1 << 20;
        /// It runs at once, even after `MULTI`.
        const UNQUEUED = 1 << 21;
        /// A RESP2 client may send it while it has subscriptions.
        const WHILE_SUBSCRIBED = 1 << 22;
        /// So may it, and it answers with messages, which `CLIENT REPLY` does not silence.
        const SUBSCRIPTION = 1 << 23;
        /// `CLIENT PAUSE WRITE` stops it too.
        const PUBLISHES = 1 << 24;
        /// Three of Redis's that go together.
        const ANYTIME = Self::NOSCRIPT.bits() | Self::LOADING.bits() | Self::STALE.bits();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    String,
    Bitmap,
    Generic,
    Hash,
    List,
    Set,
    SortedSet,
    Transactions,
    PubSub,
    Connection,
    Server,
    Scripting,
}

pub struct Family {
    pub group: Group,
    pub commands: &'static [Spec],
}

pub struct Spec {
    pub name: &'static str,
    pub run: fn(&mut Call) -> Result,
    /// The number of words, with the name. A negative one is the least number.
    pub arity: i8,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    pub syntax: &'static str,
    pub summary: &'static str,
}

impl Spec {
    #[inline]
    pub fn accepts(&self, words: usize) -> bool {
        let least = usize::from(self.arity.unsigned_abs());
        words == least || self.arity < 0 && words > least
    }

    pub fn parent(&self) -> Option<&'static str> {
        self.name.split_once('|').map(|(parent, _)| parent)
    }
}

/// A row of the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CommandId(u16);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    pub refused: u64,
    pub failed: u64,
}

struct Row {
    spec: &'static Spec,
    group: Group,
    /// The last word of the name, and the command that the first word names.
    word: &'static [u8],
    parent: Option<CommandId>,
    counts: Counts,
}

pub struct Commands {
    rows: Vec<Row>,
    /// By the hash of the last word, with linear probing.
    slots: Vec<Option<CommandId>>,
}

impl Commands {
    pub fn new() -> Self {
        let mut commands = Self { rows: Vec::new(), slots: vec![None; SLOTS] };
        for &Family { group, commands: specs } in FAMILIES {
            for spec in specs {
                let word = spec.name.rsplit('|').next().unwrap_or_default().as_bytes();
                let parent = spec.parent().and_then(|name| commands.lookup(None, name.as_bytes()));
                let mut slot = first_slot(word);
                while commands.slots[slot].is_some() {
                    slot = (slot + 1) % SLOTS;
                }
                commands.slots[slot] = Some(CommandId(commands.rows.len() as u16));
                commands.rows.push(Row { spec, group, word, parent, counts: Counts::default() });
            }
        }
        commands
    }

    /// The command or subcommand that a request starts with.
    #[inline]
    pub fn find(&self, args: Args) -> Option<CommandId> {
        let command = self.lookup(None, args.first()?)?;
        match args.get(1) {
            Some(word) if self.flags(command).contains(Flags::PARENT) => {
                self.lookup(Some(command), word)
            }
            _ => Some(command),
        }
    }

    /// By a name like `get` or `config|get`.
    pub fn named(&self, name: &[u8]) -> Option<CommandId> {
        let mut words = name.split(|&byte| byte == b'|');
        words.try_fold(None, |parent, word| self.lookup(parent, word).map(Some))?
    }

    pub fn all(&self) -> impl Iterator<Item = CommandId> + Clone + use<> {
        (0..self.rows.len() as u16).map(CommandId)
    }

    /// The subcommands of a command, or those that have no parent.
    pub fn under(&self, parent: Option<CommandId>) -> impl Iterator<Item = CommandId> + Clone {
        self.all().filter(move |&command| self.parent(command) == parent)
    }

    pub fn parent(&self, command: CommandId) -> Option<CommandId> {
        self.row(command).parent
    }

    #[inline]
    pub fn spec(&self, command: CommandId) -> &'static Spec {
        self.row(command).spec
    }

    #[inline]
    pub fn flags(&self, command: CommandId) -> Flags {
        self.spec(command).flags
    }

    pub fn group(&self, command: CommandId) -> Group {
        self.row(command).group
    }

    pub fn counts(&self, command: CommandId) -> Counts {
        self.row(command).counts
    }

    #[inline]
    pub fn counts_mut(&mut self, command: CommandId) -> &mut Counts {
        &mut self.rows[usize::from(command.0)].counts
    }

    #[inline]
    fn row(&self, command: CommandId) -> &Row {
        &self.rows[usize::from(command.0)]
    }

    #[inline]
    fn lookup(&self, parent: Option<CommandId>, word: &[u8]) -> Option<CommandId> {
        let mut slot = first_slot(word);
        loop {
            let command = self.slots[slot]?;
            let row = self.row(command);
            let same = |(given, &known): (&u8, &u8)| given.to_ascii_lowercase() == known;
            if row.parent == parent
                && row.word.len() == word.len()
                && word.iter().zip(row.word).all(same)
            {
                return Some(command);
            }
            slot = (slot + 1) % SLOTS;
        }
    }
}

#[inline]
fn first_slot(word: &[u8]) -> usize {
    let mix = |hash: usize, &byte: &u8| hash.wrapping_mul(33) ^ usize::from(byte | 0x20);
    word.iter().take(MAX_NAME_BYTES).fold(0, mix) % SLOTS
}
