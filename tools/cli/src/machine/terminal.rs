//! The host's terminal, while a person types at the guest.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use skerry_abi::console::TerminalSize;

use super::guardian::Guardian;

/// The value that turns a special key off, `_POSIX_VDISABLE`.
const NO_KEY: u8 = if cfg!(target_os = "linux") { 0 } else { 0xff };
/// For a terminal that does not know its size.
const USUAL_SIZE: TerminalSize = TerminalSize { columns: 80, rows: 24 };

/// While this lives, every key goes to the guest except Ctrl-\, which quits the launcher.
pub struct RawTerminal {
    saved: Termios,
    _guardian: Guardian,
}

/// Whether a person can both type and see.
pub fn is_attached() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn size() -> TerminalSize {
    match termios::tcgetwinsize(io::stdout()) {
        Ok(size) if size.ws_col > 0 => TerminalSize { columns: size.ws_col, rows: size.ws_row },
        _ => USUAL_SIZE,
    }
}

impl RawTerminal {
    pub fn enter() -> Result<Self> {
        let saved = termios::tcgetattr(io::stdin()).context("cannot read the terminal's modes")?;
        // If the launcher is killed, the guardian puts the modes back.
        let modes = Command::new("stty").arg("-g").stdin(Stdio::inherit()).output();
        let modes = String::from_utf8(modes.context("cannot run stty")?.stdout)?;
        let guardian =
            Guardian::spawn(r#"stty "$1" <&1"#, &[modes.trim().as_ref()], Stdio::inherit())?;

        let mut raw = saved.clone();
        raw.make_raw();
        raw.output_modes = saved.output_modes;
        raw.local_modes |= LocalModes::ISIG;
        raw.special_codes[SpecialCodeIndex::VINTR] = NO_KEY;
        raw.special_codes[SpecialCodeIndex::VSUSP] = NO_KEY;
        // Not `Flush`, which would discard what was typed during the build.
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)
            .context("cannot set the terminal's modes")?;
        Ok(Self { saved, _guardian: guardian })
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.saved);
    }
}
