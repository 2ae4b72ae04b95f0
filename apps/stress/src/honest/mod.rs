//! Clients that do ordinary work in numbered rounds, and check every answer.
//!
//! What a round stores follows from its number, and the conductor keeps the last one reported. So
//! after any kill, its own included, a client knows what it has to find: that round's, or the next's.

mod files;
mod processes;
mod stores;
mod streams;

use core::convert::Infallible;

use skerry::prelude::*;
use skerry::time::{self, Duration};

use crate::board::{self, BoardClient, Trouble};
use crate::dice::Dice;

type Checked<T = ()> = Result<T, Trouble>;

pub struct Client {
    pub name: &'static str,
    /// The programs whose end it may notice.
    pub needs: &'static [&'static str],
    /// Connects, and makes rounds until there is trouble.
    work: fn(&mut Shift) -> Checked<Infallible>,
}

pub const CLIENTS: [Client; 8] = [
    Client { name: "honest-dram", needs: &["m3fs"], work: files::in_dram },
    Client { name: "honest-data", needs: &["data"], work: files::in_nvm },
    Client { name: "honest-pipes", needs: &["pipes"], work: streams::pipes },
    Client { name: "honest-tcp", needs: &["net"], work: streams::tcp },
    Client { name: "honest-cep", needs: &["cep"], work: stores::cep },
    Client { name: "honest-kv", needs: &["kv", "cep", "net"], work: stores::kv },
    Client {
        name: "honest-processes",
        needs: &["spawner", "m3fs", "pipes"],
        work: processes::spawns,
    },
    Client { name: "honest-exchanges", needs: &["spawner", "m3fs"], work: processes::exchanges },
];

pub fn named(name: &str) -> Option<&'static Client> {
    CLIENTS.iter().find(|client| client.name == name)
}

impl Client {
    pub fn run(&self) -> Result<()> {
        let board = BoardClient::connect(board::SERVICE)?;
        let orders = board.join(self.name)?;
        let mut shift =
            Shift { board, dice: Dice::new(orders.seed), beat: orders.beat, done: orders.number };
        loop {
            let Err(trouble) = (self.work)(&mut shift);
            shift.board.complain(&trouble)?;
            time::sleep(shift.beat);
        }
    }
}

struct Shift {
    board: BoardClient,
    dice: Dice,
    beat: Duration,
    /// The last round that was reported. They count from 1.
    done: u64,
}

impl Shift {
    fn repeat(&mut self, mut round: impl FnMut(u64, &Dice) -> Checked) -> Checked<Infallible> {
        loop {
            round(self.done + 1, &self.dice)?;
            self.board.advance(self.done + 1)?;
            self.done += 1;
            time::sleep(self.dice.part_of(self.beat));
        }
    }
}

/// The bytes of a round: at least 8, and fewer than `most` more.
fn content(round: u64, most: u64) -> Vec<u8> {
    let dice = Dice::new(round);
    [&round.to_le_bytes()[..], &dice.bytes(dice.below(most) >> dice.below(8))].concat()
}

/// What a store holds as `round` begins is the round before, or this one from an earlier attempt.
fn check_kept(found: Option<&[u8]>, round: u64, content: impl Fn(u64) -> Vec<u8>) -> Checked {
    match found {
        None => ensure(round == 1, "what was stored has gone"),
        Some(found) => ensure(
            found == content(round - 1) || found == content(round),
            "the store does not hold what it last acknowledged",
        ),
    }
}

fn ensure(is_right: bool, problem: &str) -> Checked {
    if is_right { Ok(()) } else { Err(Trouble::Wrong(problem.into())) }
}
