//! `pcapdump`: reads a pcap file, and has compartments describe its packets.

#![cfg_attr(guest, no_std)]

extern crate alloc;

mod capture;
pub mod dissect;
mod flow;

pub use capture::{Capture, Record, Timestamp};
