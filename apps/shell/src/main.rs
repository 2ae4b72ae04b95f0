//! `sh`.

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

use alloc::string::String;
use alloc::vec::Vec;

use skerry::process::ExitCode;

#[skerry::main]
fn main() -> ExitCode {
    let words: Vec<String> = skerry::env::args().skip(1).collect();
    ExitCode(skerry_shell::start::run(&words.iter().map(String::as_str).collect::<Vec<_>>()).0)
}
