//! The protocols behind standard streams.

use serde::{Deserialize, Serialize};

use super::Bytes;
pub use crate::abi::console::TerminalSize;
use crate::{Result, protocol};

/// The most that one [`Stream`] call moves.
pub const MAX_STREAM_BYTES: usize = crate::MAX_MESSAGE_BYTES - 32;

/// Bytes in order: one end of a pipe, or a terminal.
#[protocol]
pub trait Stream {
    /// Waits for bytes and returns up to `most`, or none at the end.
    fn read(&mut self, most: u32) -> Result<Bytes>;
    /// Waits for room, and returns how many bytes were taken.
    fn write(&mut self, bytes: &[u8]) -> Result<u32>;
}

/// A stream that a person may be at the other end of.
#[protocol]
pub trait Terminal: Stream {
    /// Whether it is a real terminal, and not a file or pipe on the host.
    fn is_interactive(&mut self) -> Result<bool>;
    /// In raw mode, keys arrive one by one and unechoed, Ctrl-C among them.
    fn set_raw(&mut self, raw: bool) -> Result<()>;
    fn size(&mut self) -> Result<TerminalSize>;
    /// Returns at the next Ctrl-C outside raw mode. Of several such calls, the newest returns.
    fn interrupted(&mut self) -> Result<()>;
}

/// One of the three standard streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    Input,
    Output,
    Error,
}

impl Channel {
    pub const ALL: [Self; 3] = [Self::Input, Self::Output, Self::Error];
}

/// The service that connects programs to the launcher's own standard streams.
#[protocol]
pub trait Console {
    fn open(&mut self, channel: Channel) -> Result<TerminalClient>;
}

/// The service that makes pipes.
#[protocol]
pub trait Pipes {
    /// Returns the end to read and the end to write.
    fn create(&mut self) -> Result<(StreamClient, StreamClient)>;
}
