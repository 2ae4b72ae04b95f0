//! The small program that `spawn` starts, as small as Linux has them: xtask makes `main` its entry
//! point, so neither Rust's runtime nor the C library starts up.

#![no_main]
#![allow(unsafe_code)]

use std::ffi::c_int;

// SAFETY: this is its signature in POSIX, and it needs no state of the C library.
unsafe extern "C" {
    safe fn _exit(status: c_int) -> !;
}

// SAFETY: with `no_main`, nothing else has this name.
#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    _exit(0)
}
