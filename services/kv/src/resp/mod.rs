//! Redis's wire protocol: requests in, and replies out in RESP2 or RESP3.

mod inline;
mod parser;
mod reply;

pub use parser::{Limits, Parser, Step};
pub use reply::{Aggregate, Protocol, Reply};

/// A command's name and arguments.
pub type Args<'a> = &'a [&'a [u8]];
