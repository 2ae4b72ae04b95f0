//! The address space of a native program.
//!
//! ```text
//! 0x0001_0000     free, for foreign programs
//! 0x7000_0000     the program image
//! 0x7fe0_0000     mailboxes, then an unmapped guard
//! 0x7fe2_0000     the stack
//! 0x7fe4_0000     the start-up block: its length as a u64, then its bytes
//! 0x10_0000_0000  the heap
//! 0x20_0000_0000  other mappings
//! ```

use crate::{PAGE_SIZE, Span};

/// The addresses that can be mapped. The last page of the lower half is left out, because a
/// `syscall` at its end would return to an address that `sysret` faults on in ring 0.
pub const USER: Span = Span::new(0x1_0000, (1 << 47) - 0x1_0000 - PAGE_SIZE);
/// Where native programs are linked.
pub const IMAGE: Span = Span::new(0x7000_0000, MAILBOXES.start - 0x7000_0000);
/// An outbox and an inbox, a page each, for each [`Mailbox`](crate::dtu::Mailbox).
pub const MAILBOXES: Span = Span::new(0x7fe0_0000, 4 * PAGE_SIZE);
/// Stays unmapped. A fault here is a stack overflow.
pub const STACK_GUARD: Span = Span::new(MAILBOXES.end(), STACK.start - MAILBOXES.end());
pub const STACK: Span = Span::new(0x7fe2_0000, 128 << 10);
/// The most room that a start-up block can take.
pub const STARTUP: Span = Span::new(STACK.end(), 0x8000_0000 - STACK.end());
pub const HEAP: Span = Span::new(0x10_0000_0000, 0x10_0000_0000);
pub const MAPPINGS: Span = Span::new(HEAP.end(), 0x60_0000_0000);
