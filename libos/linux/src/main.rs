//! `linux`, which runs a Linux program, and `strace`, which shows its system calls too.

#![cfg_attr(guest, no_std, no_main)]

#[skerry::main]
fn main() -> skerry::Result<skerry::process::ExitCode> {
    #[cfg(target_arch = "x86_64")]
    return skerry_linux::start();
    #[cfg(not(target_arch = "x86_64"))]
    Err(skerry::Error::Unsupported)
}
