//! The key-value store, without its clients' connections.

#![no_std]

extern crate alloc;

pub mod value;
