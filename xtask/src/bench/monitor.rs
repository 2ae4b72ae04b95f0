//! QEMU's own count of the instructions that a guest has run. Unlike the guest's clock, it stands
//! still while the guest waits for the host.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use rustix::io::{FdFlags, fcntl_setfd};
use serde_json::Value;

use super::report::Unit;
use crate::driver::Run;

/// A connection that speaks QMP.
pub struct Monitor {
    stream: BufReader<UnixStream>,
    is_greeted: bool,
}

/// QEMU's end of it, which the next program that is started inherits.
pub struct MonitorSocket(UnixStream);

impl MonitorSocket {
    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Makes a run count instructions, and answer here.
    pub fn attach(&self, run: Run) -> Run {
        run.options("--icount").option("--monitor-fd", self.number().to_string())
    }
}

impl Monitor {
    /// Only instructions need one.
    pub fn for_unit(unit: Unit) -> Result<Option<(Self, MonitorSocket)>> {
        if unit != Unit::Instructions {
            return Ok(None);
        }
        let (own, qemus) = UnixStream::pair()?;
        fcntl_setfd(&qemus, FdFlags::empty())?;
        Ok(Some((Self { stream: BufReader::new(own), is_greeted: false }, MonitorSocket(qemus))))
    }

    pub fn instructions(&mut self) -> Result<u64> {
        if !std::mem::replace(&mut self.is_greeted, true) {
            self.ask("qmp_capabilities")?;
        }
        self.ask("query-replay")?["icount"].as_u64().context("QEMU counts no instructions")
    }

    fn ask(&mut self, command: &str) -> Result<Value> {
        self.stream.get_mut().write_all(format!("{{\"execute\":\"{command}\"}}\n").as_bytes())?;
        // The greeting and events come between the answers.
        for line in (&mut self.stream).lines() {
            let mut message: Value = serde_json::from_str(&line?)?;
            if let Some(answer) = message.get_mut("return") {
                return Ok(answer.take());
            }
            if let Some(error) = message.get("error") {
                bail!("QEMU refused {command}: {error}");
            }
        }
        bail!("QEMU has ended")
    }
}
