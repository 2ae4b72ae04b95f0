//! The logic of virtual time, in which every PE is a core with a clock of its own.
//!
//! The [`Agenda`] says which PE is furthest behind, and the [`Tariff`] how far a command moves a
//! clock. The fabric counts instructions and runs the PEs.

#![cfg_attr(not(test), no_std)]

mod agenda;
mod tariff;

pub use agenda::Agenda;
pub use tariff::{Medium, Tariff, is_private};

/// A stretch of virtual time, in which a PE could run this many instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);
