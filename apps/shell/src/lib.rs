//! Skerry's shell.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod columns;
pub mod condition;
pub mod editor;
pub mod expand;
#[cfg(test)]
mod fake_files;
pub mod manual;
pub mod print;
pub mod state;
pub mod syntax;
