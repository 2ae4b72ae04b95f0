//! The fabric: the hardware that Skerry's kernels and programs believe they run on, emulated in
//! ring 0 of an x86-64 machine. It knows PEs, endpoints and pages, and nothing of capabilities.
//!
//! It runs with interrupts off, on one stack per vCPU that it abandons whenever it leaves. Every
//! entry saves the PE's registers in its `context`, does a bounded amount of work, and ends in
//! `schedule`. It allocates nothing after `boot`.

#![cfg_attr(guest, no_std, no_main)]
#![allow(unsafe_code)]

#[cfg(guest)]
mod apic;
#[cfg(guest)]
mod boot;
#[cfg(guest)]
mod clock;
#[cfg(guest)]
mod command;
#[cfg(guest)]
mod context;
#[cfg(guest)]
mod control;
#[cfg(guest)]
mod cpu;
#[cfg(guest)]
mod debug;
#[cfg(guest)]
mod guard;
#[cfg(guest)]
mod kernels;
#[cfg(guest)]
mod noc;
#[cfg(guest)]
mod nvm;
#[cfg(guest)]
mod paging;
#[cfg(guest)]
mod physical;
#[cfg(guest)]
mod report;
#[cfg(guest)]
mod round_trip;
#[cfg(guest)]
mod schedule;
#[cfg(guest)]
mod trace;
#[cfg(guest)]
mod transfer;
#[cfg(guest)]
mod trap;
#[cfg(guest)]
mod upcall;
#[cfg(guest)]
mod virtual_time;

#[cfg(not(guest))]
fn main() {
    eprintln!("The fabric runs in QEMU. Boot it with `cargo xtask run`.");
    std::process::exit(2);
}
