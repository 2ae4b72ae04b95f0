//! The key-value store, without its clients' connections.

#![no_std]

extern crate alloc;

mod commands;
pub mod engine;
mod glob;
pub mod keyspace;
pub mod memory;
mod number;
mod resp;
pub mod store;
pub mod value;
