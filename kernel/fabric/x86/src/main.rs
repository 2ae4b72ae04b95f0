//! The fabric: the hardware that Skerry's kernels and programs believe they run on, emulated in
//! ring 0 of an x86-64 machine. It knows PEs, endpoints and pages, and nothing of capabilities.
//!
//! It runs with interrupts off, on one stack per vCPU that it abandons whenever it leaves. Every
//! entry saves the PE's registers in its [`context`], does a bounded amount of work, and ends in
//! [`schedule`]. It allocates nothing after [`boot`].

#![cfg_attr(guest, no_std, no_main)]
#![allow(unsafe_code)]

cfg_select! {
    guest => {
        mod apic;
        mod boot;
        mod clock;
        mod command;
        mod context;
        mod control;
        mod cpu;
        mod kernels;
        mod noc;
        mod nvm;
        mod paging;
        mod physical;
        mod report;
        mod schedule;
        mod transfer;
        mod trap;
        mod upcall;
    }
    _ => {
        fn main() {
            eprintln!("The fabric runs in QEMU. Boot it with `cargo xtask run`.");
            std::process::exit(2);
        }
    }
}
