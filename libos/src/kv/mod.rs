//! The KV service, as a native program uses it.

#[doc(hidden)]
pub mod lease;
