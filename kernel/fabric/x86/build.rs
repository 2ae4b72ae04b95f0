//! Passes the linker script, when the fabric is built for the guest.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=fabric.ld");
    if env::var_os("CARGO_CFG_GUEST").is_some() {
        println!("cargo::rustc-link-arg-bins=-T{}/fabric.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
