//! Ctrl-C.
//!
//! The terminal answers a call when it is pressed. A shell that has made that call stops waiting,
//! and drops its foreground processes, which kills them. Theirs die with them in the same way.

use skerry::io::TerminalClient;
use skerry::time::Instant;
use skerry::wait::{self, Pending, Waitable};

use super::{Flow, Stop};

/// Without a call in progress, nothing is ever interrupted.
#[derive(Default)]
pub struct Interrupts(Option<Pending<()>>);

impl Interrupts {
    /// Listens for the next Ctrl-C, and forgets any earlier one.
    pub fn listen(&mut self, terminal: &TerminalClient) {
        if self.0.as_ref().is_none_or(Pending::is_ready) {
            self.0 = terminal.start().interrupted().ok();
        }
    }

    pub fn listening(&self) -> bool {
        self.0.is_some()
    }

    pub fn check(&self) -> Flow<()> {
        if self.0.as_ref().is_some_and(Pending::is_ready) { Err(Stop::Interrupted) } else { Ok(()) }
    }

    /// Waits for the reply to `call`, or for Ctrl-C.
    pub fn wait<T: serde::de::DeserializeOwned>(
        &self,
        call: skerry::Result<Pending<T>>,
    ) -> Flow<skerry::Result<T>> {
        if let (Some(interrupt), Ok(call)) = (&self.0, &call) {
            _ = wait::any(&[interrupt as &dyn Waitable, call], None);
            self.check()?;
        }
        Ok(call.and_then(Pending::wait))
    }

    /// Waits until `deadline`, or for Ctrl-C.
    pub fn pause(&self, deadline: Instant) -> Flow<()> {
        if let Some(interrupt) = &self.0 {
            _ = wait::any(&[interrupt], Some(deadline));
        }
        self.check()
    }
}
