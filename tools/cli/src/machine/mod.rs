//! Runs a boot image in QEMU until it powers off, or something else ends it.
//!
//! A thread follows each link and one waits for signals. They report to the main thread, which
//! alone decides how the run ends.

mod frames;
mod guardian;
mod install;
mod log;
mod qemu;
mod symbols;

use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use skerry_abi::log::SYSTEM_FAILURE;

pub use self::install::ensure_qemu;
use self::qemu::Qemu;
pub use self::symbols::Symbols;
use crate::options::RunOptions;
use crate::shape::Shape;
use crate::tell;

/// The exit status after `--timeout`, as with timeout(1).
const TIMED_OUT: u8 = 124;

/// What to boot, and on what.
pub struct Launch<'a> {
    pub options: &'a RunOptions,
    pub shape: Shape,
    pub fabric: &'a Path,
    pub image: &'a Path,
}

/// How a run ended.
pub enum Ending {
    PowerOff(u8),
    Timeout(Duration),
    /// QEMU ended although the guest had not powered off.
    Died(ExitStatus),
}

pub fn run(launch: &Launch, symbols: Symbols) -> Result<Ending> {
    let (mut qemu, links) = Qemu::start(launch)?;
    let (events, inbox) = mpsc::channel();
    let _console = links.console;
    thread::spawn(move || events.send(log::follow(links.log, &symbols)));
    let limit = launch.options.timeout.unwrap_or(Duration::MAX);
    Ok(match inbox.recv_timeout(limit) {
        Ok(Some(code)) => Ending::PowerOff(code),
        Ok(None) => Ending::Died(qemu.wait()?),
        Err(_) => Ending::Timeout(limit),
    })
}

impl Ending {
    /// Says what happened, unless that is plain, and gives the launcher's exit status.
    pub fn report(self) -> ExitCode {
        ExitCode::from(match self {
            Self::PowerOff(code) => code,
            Self::Timeout(limit) => {
                tell(format_args!("skerry: timed out after {limit:?}"));
                TIMED_OUT
            }
            Self::Died(status) if status.success() => {
                tell("skerry: the machine reset (a triple fault), or QEMU was told to quit");
                SYSTEM_FAILURE
            }
            Self::Died(status) => {
                tell(format_args!("skerry: QEMU died before the guest powered off ({status})"));
                SYSTEM_FAILURE
            }
        })
    }
}
