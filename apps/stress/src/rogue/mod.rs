//! Programs that misbehave. Each start does one job, and ends without tidying up.

mod code;
mod commands;
mod hoards;
mod requests;
mod syscalls;

use alloc::collections::BTreeMap;
use core::cell::RefCell;
use core::ops::Deref;

use skerry::prelude::*;
use skerry::time::Duration;

use self::requests::{cep, files, kv, net, spawner, streams, supervisor};
use crate::board::{self, BoardClient, Count};
use crate::dice::Dice;

/// How the names of these programs begin.
pub const PREFIX: &str = "rogue-";
/// The one program that they ask init to act on.
pub const DECOY: &str = "decoy";
/// Only the conductor sees this call succeed.
pub const EXIT: &str = "Syscall::Exit";

/// They take turns.
const JOBS: [fn(&Rogue) -> Result<()>; 16] = [
    syscalls::run,
    syscalls::run,
    |rogue| requests::run(rogue, files::METHODS, |rogue| files::World::open(rogue, "fs")),
    hoards::run,
    |rogue| requests::run(rogue, cep::METHODS, cep::World::open),
    commands::run,
    |rogue| requests::run(rogue, net::METHODS, net::World::open),
    hoards::run,
    |rogue| requests::run(rogue, spawner::METHODS, spawner::World::open),
    code::run,
    |rogue| requests::run(rogue, streams::METHODS, streams::World::open),
    hoards::run,
    |rogue| requests::run(rogue, files::METHODS, |rogue| files::World::open(rogue, "data")),
    |rogue| requests::run(rogue, kv::METHODS, kv::World::open),
    |rogue| requests::run(rogue, supervisor::METHODS, supervisor::open),
    hoards::run,
];

/// An operation's name, and how to try it.
type Move<F> = (&'static str, F);

/// Everything that has to succeed in a run.
pub fn operations() -> impl Iterator<Item = &'static str> {
    fn names<F>(moves: &[Move<F>]) -> Vec<&'static str> {
        moves.iter().map(|&(name, _)| name).collect()
    }
    let families = [
        vec![EXIT, syscalls::LISTEN, commands::RESUME, code::PANIC],
        names(syscalls::CALLS),
        names(commands::COMMANDS),
        names(hoards::HOARDS),
        names(cep::METHODS),
        names(files::METHODS),
        names(kv::METHODS),
        names(net::METHODS),
        names(spawner::METHODS),
        names(streams::METHODS),
        names(supervisor::METHODS),
    ];
    families.into_iter().flatten()
}

pub struct Rogue {
    board: BoardClient,
    dice: Dice,
    beat: Duration,
    /// How many jobs all rogues began before this one.
    job: u64,
    unreported: RefCell<BTreeMap<&'static str, Count>>,
}

impl Deref for Rogue {
    type Target = Dice;

    fn deref(&self) -> &Dice {
        &self.dice
    }
}

impl Rogue {
    fn count(&self, operation: &'static str, succeeded: bool) {
        self.unreported.borrow_mut().entry(operation).or_default().add(Count::once(succeeded));
    }

    fn report(&self) -> Result<()> {
        let counts = self.unreported.take().into_iter().map(|(name, count)| (name.into(), count));
        self.board.count(&counts.collect::<Vec<_>>())
    }
}

pub fn run(name: &str) -> Result<()> {
    let board = BoardClient::connect(board::SERVICE)?;
    let orders = board.join(name)?;
    let (dice, unreported) = (Dice::new(orders.seed), RefCell::default());
    let rogue = Rogue { board, dice, beat: orders.beat, job: orders.number, unreported };
    let done = JOBS[rogue.job as usize % JOBS.len()](&rogue);
    rogue.report().and(done)
}
