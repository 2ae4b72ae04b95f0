//! The Linux personality. docs/linux.md says how to use it.
//!
//! It is a native program that loads a Linux program beside itself, and from then on runs only in
//! the upcall, which the Linux program's system calls and faults enter. So it has the program's
//! authority and no more, and nothing else of it runs while it does.
//!
//! | Module | Job |
//! |---|---|
//! | `start`, `image` | finding and loading a program |
//! | `run`, `threads`, `events` | the upcall: which thread goes on, and what the others wait for |
//! | `calls` | the system calls, a file for each family |
//! | `memory` | the program's address space, and the checked way to its bytes |
//! | `descriptors`, `objects`, `paths` | what is open, and what a name means |
//! | `socket` | sockets, and their system calls |
//! | `signals`, `family`, `heritage` | signals, other processes, and what a child inherits |
//! | `edge` | all that is `unsafe` |

// Other hosts lack Linux's constants for x86-64.
#![cfg(target_arch = "x86_64")]
#![cfg_attr(guest, no_std)]

extern crate alloc;

mod calls;
mod descriptors;
mod edge;
mod errno;
mod events;
mod family;
mod heritage;
mod image;
mod memory;
mod objects;
mod paths;
mod process;
mod run;
mod signals;
mod socket;
mod start;
mod threads;
mod timers;
mod trace;

pub use start::start;
