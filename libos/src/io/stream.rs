//! The protocols behind standard streams.

use serde::{Deserialize, Serialize};

use super::Bytes;
pub use crate::abi::console::TerminalSize;
use crate::cap::SendCap;
use crate::{Result, protocol};

/// The most that one [`Stream`] call moves.
///
/// ```no_run
/// # use skerry::{io::*, prelude::*};
/// # fn example(stream: StreamClient) -> Result<()> {
/// let bytes = stream.read(MAX_STREAM_BYTES as u32)?;
/// # Ok(()) }
/// ```
pub const MAX_STREAM_BYTES: usize = crate::MAX_MESSAGE_BYTES - 32;

/// Bytes in order: one end of a pipe, or a terminal.
///
/// ```no_run
/// # use skerry::{io::StreamClient, prelude::*, process::Command};
/// # fn example(mut command: Command, stream: StreamClient) -> Result<()> {
/// stream.write(b"hello\n")?;
/// command.stdout(stream).status()?;
/// # Ok(()) }
/// ```
#[protocol]
pub trait Stream {
    /// Waits for bytes and returns up to `most`, or none at the end.
    fn read(&mut self, most: u32) -> Result<Bytes>;
    /// Waits for room, and returns how many bytes were taken.
    fn write(&mut self, bytes: &[u8]) -> Result<u32>;
}

/// A stream that can be used without waiting, so that one program can attend to any number.
///
/// After a call that would have waited, or that asked for the [`Readiness`], the next change rings
/// every bell: it sends an empty message, unless the last one is still unread.
///
/// ```no_run
/// # use skerry::{cap::*, io::PolledClient, prelude::*};
/// # fn example(gate: ReceiveGate, sender: SendCap, session: Session) -> Result<()> {
/// let polled = PolledClient::from(session);
/// polled.watch(&sender)?;
/// while polled.try_read(512)?.is_none() {
///     gate.receive(None)?;
/// }
/// # Ok(()) }
/// ```
#[protocol]
pub trait Polled: Stream {
    /// `None` if it would have waited.
    fn try_read(&mut self, most: u32) -> Result<Option<Bytes>>;
    /// `None` if it would have waited for a reader.
    fn try_write(&mut self, bytes: &[u8]) -> Result<Option<u32>>;
    /// What a read or a write would do now.
    fn readiness(&mut self) -> Result<Readiness>;
    /// Adds a bell, for as long as the caller keeps its own capability.
    fn watch(&mut self, bell: SendCap) -> Result<()>;
}

/// What a stream would do now.
///
/// ```no_run
/// # use skerry::{io::TerminalClient, prelude::*};
/// # fn example(terminal: TerminalClient) -> Result<()> {
/// let has_input = terminal.readiness()?.readable.is_some();
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Readiness {
    /// How many bytes wait to be read, if a read would return at once.
    pub readable: Option<u32>,
    /// Whether a write would return at once.
    pub writable: bool,
    /// Whether the other end has gone.
    pub closed: bool,
}

/// What a terminal does with keys before a reader gets them.
///
/// ```no_run
/// # use skerry::{io::*, prelude::*};
/// # fn example(terminal: TerminalClient) -> Result<()> {
/// terminal.set_modes(TerminalModes { echo: false, ..terminal.modes()? })?;
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalModes {
    /// A reader gets whole lines, which can be edited until then.
    pub lines: bool,
    /// Keys are shown as they are typed.
    pub echo: bool,
    /// Ctrl-C interrupts, and reaches no reader.
    pub interrupts: bool,
    /// The return key reads as a newline, as it always does in a line.
    pub newlines: bool,
}

impl TerminalModes {
    /// With every mode on, as a terminal starts.
    ///
    /// ```no_run
    /// # use skerry::{io::*, prelude::*};
    /// # fn example(terminal: TerminalClient) -> Result<()> {
    /// terminal.set_modes(TerminalModes::COOKED)?;
    /// # Ok(()) }
    /// ```
    pub const COOKED: Self = Self { lines: true, echo: true, interrupts: true, newlines: true };
    /// With every mode off.
    ///
    /// ```no_run
    /// # use skerry::{io::*, prelude::*};
    /// # fn example(terminal: TerminalClient) -> Result<()> {
    /// terminal.set_modes(TerminalModes::RAW)?;
    /// # Ok(()) }
    /// ```
    pub const RAW: Self = Self { lines: false, echo: false, interrupts: false, newlines: false };
}

/// A stream that a person may be at the other end of.
///
/// ```no_run
/// # use skerry::{io, prelude::*};
/// # fn example() -> Result<()> {
/// if let Some(terminal) = io::stdin().terminal() {
///     terminal.set_raw(true)?;
///     let key = terminal.read(1)?;
///     terminal.set_raw(false)?;
/// }
/// # Ok(()) }
/// ```
#[protocol]
pub trait Terminal: Polled {
    /// Whether it is a real terminal, and not a file or pipe on the host.
    fn is_interactive(&mut self) -> Result<bool>;
    /// In raw mode, keys arrive one by one and unechoed, Ctrl-C among them.
    fn set_raw(&mut self, raw: bool) -> Result<()>;
    /// What it does with keys now.
    fn modes(&mut self) -> Result<TerminalModes>;
    /// Changes what it does with keys.
    fn set_modes(&mut self, modes: TerminalModes) -> Result<()>;
    /// Its rows and columns.
    fn size(&mut self) -> Result<TerminalSize>;
    /// Returns at the next Ctrl-C outside raw mode. Of several such calls, the newest returns.
    fn interrupted(&mut self) -> Result<()>;
}

/// One of the three standard streams.
///
/// ```no_run
/// # use skerry::{io, io::*, prelude::*};
/// # fn example() -> Result<()> {
/// io::redirect(Channel::Error, Stdio::log());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// Standard input.
    Input,
    /// Standard output.
    Output,
    /// Standard error.
    Error,
}

impl Channel {
    /// The three, in the order of their POSIX numbers.
    ///
    /// ```no_run
    /// # use skerry::{io, io::*, prelude::*};
    /// # fn example() -> Result<()> {
    /// Channel::ALL.map(|channel| io::redirect(channel, Stdio::null()));
    /// # Ok(()) }
    /// ```
    pub const ALL: [Self; 3] = [Self::Input, Self::Output, Self::Error];
}

/// The service that connects programs to the launcher's own standard streams.
///
/// ```no_run
/// # use skerry::{io::*, prelude::*};
/// # fn example() -> Result<()> {
/// ConsoleClient::connect("console")?.open(Channel::Output)?.write(b"hello\n")?;
/// # Ok(()) }
/// ```
#[protocol]
pub trait Console {
    /// A session with one of the streams.
    fn open(&mut self, channel: Channel) -> Result<TerminalClient>;
}

/// The service that makes pipes.
///
/// ```no_run
/// # use skerry::{io::PipesClient, prelude::*};
/// # fn example() -> Result<()> {
/// let (reader, writer) = PipesClient::connect("pipes")?.create()?;
/// # Ok(()) }
/// ```
#[protocol]
pub trait Pipes {
    /// Returns the end to read and the end to write.
    fn create(&mut self) -> Result<(StreamClient, StreamClient)>;
}
