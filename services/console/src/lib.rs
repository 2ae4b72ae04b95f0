//! The console's logic, which knows neither the device nor its clients.
//!
//! [`link`] frames the traffic with the launcher, and [`input`] holds what has arrived until a
//! program reads it. Typed input goes through a line discipline on the way.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod discipline;
pub mod input;
pub mod link;
