//! What the fabric tells the launcher under `--trace`: every DTU command, and who runs when.
//!
//! [`Record`]s go into a ring in a file that both map, each after its length as a little-endian
//! `u16`. The fabric waits while the ring is full, so none is lost, and what it has written
//! outlasts QEMU.

use serde::{Deserialize, Serialize};

use crate::dtu::{Arrival, Header};
use crate::{PAGE_SIZE, PeId, Span, Time};

/// The section of a program's file that names the methods of its protocols. Each has a line with
/// its opcode in decimal, a space, and `Protocol::method`.
pub const METHODS_SECTION: &str = ".skerry.methods";

/// The size of the file.
pub const FILE_BYTES: u64 = 16 << 20;
/// Where the fabric keeps how many bytes it has written since boot, as a `u64`.
pub const WRITTEN: u64 = 0;
/// Where the launcher keeps how many whole blocks it has read. It is one byte, which wraps around,
/// so that the fabric never sees half of a change.
pub const BLOCKS_READ: u64 = PAGE_SIZE;
pub const BLOCK_BYTES: u64 = 128 << 10;
/// The ring's place in the file.
pub const RING: Span = Span::new(BLOCK_BYTES, FILE_BYTES - BLOCK_BYTES);

const _: () = assert!(RING.len / BLOCK_BYTES < u8::MAX as u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<'a> {
    pub time: Time,
    pub cpu: u8,
    #[serde(borrow)]
    pub event: Event<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event<'a> {
    /// A PE gave its DTU a [`Command`](crate::dtu::Command).
    ///
    /// A system call, a line for the log and whatever a kernel sends come with their bytes. Any
    /// other message comes with its first four, which are a protocol's opcode.
    Issued {
        pe: PeId,
        registers: [u64; 5],
        #[serde(with = "serde_bytes")]
        payload: &'a [u8],
    },
    /// A PE runs again. If it was in a command, that has ended with `result`.
    Resumed { pe: PeId, result: u64, arrived: Option<Arrived> },
    /// The vCPU has nothing to run.
    Idle,
}

/// What a command has put in the inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrived {
    /// The oldest message that is on its way from this endpoint.
    Message {
        sender: PeId,
        endpoint: u32,
    },
    /// The call that the sender has in this slot. A reply to `ticket` ends it.
    Call {
        sender: PeId,
        slot: u8,
        ticket: u64,
    },
    Reply {
        slot: u8,
    },
    Failed {
        slot: u8,
    },
    Interrupt,
    Credit,
    Fault {
        sender: PeId,
    },
}

impl From<Header> for Arrived {
    fn from(Header { ticket, sender, source, arrival, .. }: Header) -> Self {
        let slot = source.as_call().map_or(0, |slot| slot.index() as u8);
        match arrival {
            Arrival::Message => Self::Message { sender, endpoint: ticket.endpoint().0 },
            Arrival::Call => {
                Self::Call { sender, slot: ticket.slot().index() as u8, ticket: ticket.0 }
            }
            Arrival::Reply => Self::Reply { slot },
            Arrival::Failed => Self::Failed { slot },
            Arrival::Signal if source.as_endpoint().is_some() => Self::Interrupt,
            Arrival::Signal => Self::Credit,
            Arrival::Fault => Self::Fault { sender },
        }
    }
}
