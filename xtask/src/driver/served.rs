//! A running system with ports that the host can connect to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStdout};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};

use super::{Outcome, Run};

/// Dropping it kills the launcher, and QEMU with it.
pub struct Served {
    launcher: Child,
    output: BufReader<ChildStdout>,
    log: Option<JoinHandle<Vec<u8>>>,
    addresses: Vec<(u16, SocketAddr)>,
}

impl Served {
    /// Starts `run` with a free port of the host for each of the guest's `ports`. It returns
    /// before the guest has booted: the launcher holds a connection until the guest listens.
    pub fn start(run: Run, ports: &[u16]) -> Result<Self> {
        let run = ports.iter().fold(run, |run, port| run.option("--forward", format!("0:{port}")));
        let mut launcher = run.into_command().spawn().context("cannot run xtask")?;
        let mut log = BufReader::new(launcher.stderr.take().context("standard error is piped")?);
        let output = BufReader::new(launcher.stdout.take().context("standard output is piped")?);
        let mut served = Self { launcher, output, log: None, addresses: Vec::new() };
        for &port in ports {
            let (mut said, start) = (String::new(), format!("port {port} of the guest is at "));
            while !said.contains(&start) {
                ensure!(log.read_line(&mut said)? > 0, "the launcher named no port:\n{said}");
            }
            let (_, address) = said.split_once(&start).context("it has been named")?;
            served.addresses.push((port, address.trim().parse()?));
        }
        served.log = Some(thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = log.read_to_end(&mut bytes);
            bytes
        }));
        Ok(served)
    }

    /// Where the host reaches the guest's `port`.
    pub fn address(&self, port: u16) -> SocketAddr {
        let found = self.addresses.iter().find(|(guest, _)| *guest == port);
        found.expect("the port was given to `start`").1
    }

    pub fn connect(&self, port: u16) -> Result<TcpStream> {
        Ok(TcpStream::connect(self.address(port))?)
    }

    /// Gives the guest a line of standard input, which [`Run::shell`] takes for a command.
    pub fn send_line(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.launcher.stdin.as_mut().context("standard input is piped")?, "{line}")?)
    }

    /// Waits for the next line of standard output.
    pub fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.output.read_line(&mut line)? == 0 {
            anyhow::bail!("the output has ended\n{}", self.finish()?);
        }
        Ok(line.trim_end_matches('\n').into())
    }

    /// Ends standard input, and waits for the run to end.
    pub fn finish(&mut self) -> Result<Outcome> {
        drop(self.launcher.stdin.take());
        let mut stdout = Vec::new();
        self.output.read_to_end(&mut stdout)?;
        let status = self.launcher.wait()?;
        let log = self.log.take().and_then(|log| log.join().ok()).unwrap_or_default();
        Ok(Outcome { status, stdout, stderr: String::from_utf8_lossy(&log).into_owned() })
    }

    /// Kills the launcher, and waits until QEMU has gone too and the state folder is free.
    pub fn kill(&mut self) -> Result<Outcome> {
        self.launcher.kill()?;
        self.finish()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.launcher.kill();
        let _ = self.launcher.wait();
    }
}
