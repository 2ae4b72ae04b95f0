//! Cleaning up after a launcher that gets no chance to, because it was killed.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// A shell that waits for the end of a pipe from the launcher. The pipe ends when this value is
/// dropped or the launcher dies, however it dies, and the shell then runs its script.
///
/// It leads a process group of its own, so signals for the launcher's group do not reach it.
pub struct Guardian(Child);

impl Guardian {
    /// `script` sees `arguments` as `$1` and on.
    pub fn spawn(script: &str, arguments: &[&OsStr], stdout: Stdio) -> Result<Self> {
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP TTOU; read -r _; {script}"), "skerry-guardian"])
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(Stdio::null())
            .spawn();
        Ok(Self(shell.context("cannot run /bin/sh")?))
    }

    pub fn process_group(&self) -> i32 {
        self.0.id() as i32
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}
