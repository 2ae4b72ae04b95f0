//! TCP/IP for both ends of the link between the launcher and the guest.
//!
//! smoltcp speaks TCP. It searches and polls all the sockets that it is shown, so each connection
//! has a set of its own, and [`Stack`] shows it only the one that a packet, a timer or a program
//! has touched. A packet so costs the same with ten connections as with thousands.

#![no_std]

extern crate alloc;

mod connection;
mod link;
mod pool;
mod stack;
mod traffic;

pub use connection::{Connection, Inflow};
pub use link::{End, Link, MAX_FRAME_BYTES, MTU};
pub use pool::{Account, ConnectionId, MAX_ACCOUNT_CONNECTIONS, MAX_CONNECTIONS};
pub use stack::{Change, Refusal, Stack};
