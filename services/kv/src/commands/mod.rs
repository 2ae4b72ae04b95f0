//! Redis's commands, a family to a file. Each file starts with its rows of the command table.
//!
//! A command checks its arguments, then its keys, and only then changes anything, so an error
//! leaves all as it was. The order of the checks is Redis's, because it decides which error is
//! given. A command that is marked `DENYOOM` has been admitted for the bytes of its own words; one
//! that can store more than that asks for the rest.

#[macro_use]
mod table;

mod arguments;
mod bitfield;
mod bitmaps;
mod blocking;
mod client;
mod command;
mod config;
mod connection;
mod deadlines;
mod encoding;
pub mod error;
mod hashes;
mod info;
mod key_spec;
mod keys;
mod lcs;
mod list_pops;
mod lists;
mod monitor;
mod pubsub;
mod random;
mod scan;
mod server;
mod sets;
mod settings;
mod sort;
mod sorted_algebra;
mod sorted_pops;
mod sorted_ranges;
mod sorted_sets;
mod strings;
mod syntax;
mod transactions;

use alloc::vec::Vec;

use self::error::{Error, OUT_OF_MEMORY};
use self::table::Family;
pub use self::table::{CommandId, Commands, Flags};
use crate::engine::client::Session;
use crate::engine::data::Data;
use crate::memory;
use crate::resp::{Args, Reply};
use crate::value::Bytes;

pub type Result<T = ()> = core::result::Result<T, Error>;

const FAMILIES: &[Family] = &[
    strings::FAMILY,
    bitmaps::FAMILY,
    keys::FAMILY,
    deadlines::FAMILY,
    hashes::FAMILY,
    lists::FAMILY,
    list_pops::FAMILY,
    sets::FAMILY,
    sorted_sets::FAMILY,
    sorted_ranges::FAMILY,
    sorted_pops::FAMILY,
    sorted_algebra::FAMILY,
    transactions::FAMILY,
    pubsub::FAMILY,
    connection::FAMILY,
    client::FAMILY,
    server::FAMILY,
    server::FUNCTIONS,
    config::FAMILY,
    command::FAMILY,
];

/// Why a command is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context<'a> {
    Direct,
    /// As part of `EXEC`, where nothing blocks.
    Transaction,
    /// It was blocked, and this one of its keys now has what it waits for.
    Woken(&'a [u8]),
}

/// A command, and all that it may touch.
pub struct Call<'a> {
    pub data: Data<'a>,
    pub session: &'a mut Session,
    pub reply: &'a mut Reply,
    pub command: CommandId,
    /// As many as the command's arity allows.
    pub args: Args<'a>,
    pub context: Context<'a>,
}

impl Call<'_> {
    #[inline]
    pub fn run(&mut self) {
        let spec = self.data.server.commands.spec(self.command);
        self.data.is_reading = spec.flags.contains(Flags::READONLY);
        let start = self.reply.position();
        if let Err(error) = (spec.run)(self) {
            self.data.server.commands.counts_mut(self.command).failed += 1;
            if !self.reply.has_overflowed() {
                self.reply.rewind(start);
            }
            self.data.server.report(self.reply, &error);
        }
        if !matches!(self.context, Context::Woken(_)) {
            self.data.server.commands.counts_mut(self.command).calls += 1;
            if !self.data.server.monitors.is_empty() {
                monitor::feed(self);
            }
        }
    }

    /// Whether a pop should leave its elements, as they did not fit in the reply. A transaction
    /// has all its effects whatever becomes of its reply.
    fn is_undeliverable(&self) -> bool {
        self.reply.has_overflowed() && self.context != Context::Transaction
    }

    /// In lower case, with any subcommand after a bar.
    fn name(&self) -> &'static str {
        self.data.server.commands.spec(self.command).name
    }
}

/// A command that is kept for later.
pub struct Saved {
    pub command: CommandId,
    pub words: Vec<Bytes>,
}

impl Saved {
    pub fn new(command: CommandId, args: Args) -> Result<Self> {
        borrow(size_of_args(args), args.len())?;
        Ok(Self { command, words: args.iter().map(|&word| word.into()).collect() })
    }

    pub fn args(&self) -> Result<Vec<&[u8]>> {
        collect(self.words.iter().map(|word| &**word))
    }
}

#[inline]
pub fn size_of_args(args: Args) -> usize {
    args.iter().map(|word| word.len()).sum()
}

/// Makes sure of memory that is not for the keyspace: `bytes`, and so many small items.
fn borrow(bytes: usize, items: usize) -> Result {
    const ITEM_BYTES: usize = 128;
    let bytes = bytes.saturating_add(items.saturating_mul(ITEM_BYTES));
    memory::can_borrow(bytes).then_some(()).ok_or(OUT_OF_MEMORY)
}

fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    memory::collect(items).ok_or(OUT_OF_MEMORY)
}

fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    collect(bytes.iter().copied())
}

/// A command whose work is always done already.
fn nothing_to_do(call: &mut Call) -> Result {
    call.reply.ok();
    Ok(())
}
