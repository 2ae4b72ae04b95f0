//! Runs Skerry's kernels on the host, and checks the capability protocol.
//!
//! A [`World`] is the shipped `kernel/core` on the shipped DTU, for 1 to 64 kernels. Nothing in it
//! happens by itself: each [`Step`] is chosen, and then checked against every [`Invariant`].
//!
//! | Who chooses | Start at |
//! |---|---|
//! | a script | [`Run::script`] |
//! | dice | [`random`] |
//! | nobody: every order is tried | [`explore`] |
//!
//! docs/simulator.md is the guide.

mod cost;
pub mod explore;
mod failure;
mod judge;
mod race;
pub mod random;
mod run;
mod script;
mod shape;
mod shared;
mod step;
mod system;
mod words;
mod world;

pub use cost::{Cost, Costs, Tree};
pub use failure::Failure;
pub use judge::model::Capability;
pub use judge::{Invariant, Ruling, Violation};
pub use race::{Race, Races};
pub use run::{Run, Tally, Trace};
pub use script::{Held, INIT, Service, Vpe};
pub use shape::Shape;
pub use step::Step;
pub use world::{Rule, World};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/simulator.md")]
struct Guide;
