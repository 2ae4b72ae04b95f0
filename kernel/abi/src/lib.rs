//! What crosses a boundary in Skerry.
//!
//! | Boundary | Module |
//! |---|---|
//! | program and DTU | [`dtu`], [`upcall`], [`layout`] |
//! | kernel and DTU | [`control`] |
//! | program and kernel | [`syscall`], [`object`], [`inspect`] |
//! | launcher and guest | [`boot`], [`cost`], `system`, [`log`], [`console`], [`trace`], [`debug`] |
//!
//! What goes to and from a kernel is [`packed`]. Other values travel in the encoding of [`wire`].

#![cfg_attr(not(test), no_std)]

#[cfg(feature = "system")]
extern crate alloc;
// The name that derived code uses.
extern crate self as skerry_abi;

pub mod boot;
pub mod console;
pub mod control;
pub mod cost;
pub mod debug;
pub mod dtu;
mod error;
mod id;
mod inline;
pub mod inspect;
pub mod layout;
pub mod log;
mod memory;
pub mod object;
pub mod packed;
mod rights;
pub mod syscall;
#[cfg(feature = "system")]
pub mod system;
pub mod trace;
pub mod upcall;
pub mod wire;

pub use error::{Error, Result};
pub use id::*;
pub use inline::{Note, ProgramName};
pub use memory::{PAGE_SIZE, PhysAddr, Region, Space, Span, VirtAddr};
pub use rights::Rights;
