//! The simulated machine on which programs run under `cargo test`.
//!
//! It is the shipped kernel program on the shipped DTU, and takes the place of the x86 fabric.
//! Every PE is a thread, but only one runs at a time, from one DTU command to the next. A seed
//! decides whose turn it is, so a run repeats exactly.

mod commands;
mod machine;
mod memory;
mod seeds;
mod thread;

pub use machine::{Failure, TOPOLOGY, run};
pub use seeds::for_seeds;
