//! The key-value store, without its clients' connections.

#![no_std]

extern crate alloc;

pub mod keyspace;
pub mod memory;
pub mod store;
pub mod value;
