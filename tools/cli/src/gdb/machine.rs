//! The machine, as QEMU's own stub and the fabric's [`Board`] show it.

use std::fs;
use std::mem::offset_of;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use elf::ElfBytes;
use elf::endian::LittleEndian;
use skerry_abi::debug::{BOARD_SYMBOL, Board, Instance, STOP_SYMBOL, Stop, Verdict};
use skerry_abi::log::ImageId;
use skerry_abi::{PhysAddr, Span, VirtAddr};

use super::link::{INTERRUPT, Link, hex, unhex};

/// As much memory as QEMU moves with one packet.
const CHUNK_BYTES: usize = 1024;

/// Where the fabric has what the stub needs.
#[derive(Clone, Copy)]
pub struct Hooks {
    stop: VirtAddr,
    board: VirtAddr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    /// The fabric has made a [`Stop`].
    Stopped,
    /// QEMU has stopped it anywhere.
    Halted,
}

pub struct Report {
    pub stop: Stop,
    pub instances: Vec<Instance>,
}

pub struct Machine {
    pub qemu: Link,
    pub state: State,
    hooks: Hooks,
    direct_map: VirtAddr,
    /// DRAM that the stub may use as it likes.
    pub spare: Span,
}

impl Hooks {
    pub fn find(fabric: &Path) -> Result<Self> {
        let bytes = fs::read(fabric)?;
        let elf = ElfBytes::<LittleEndian>::minimal_parse(&bytes)?;
        let (symbols, names) = elf.symbol_table()?.context("the fabric has no symbols")?;
        let find = |name: &str| {
            let symbol =
                symbols.iter().find(|it| names.get(it.st_name as usize).ok() == Some(name));
            symbol
                .map(|it| VirtAddr(it.st_value))
                .with_context(|| format!("the fabric lacks {name}"))
        };
        Ok(Self { stop: find(STOP_SYMBOL)?, board: find(BOARD_SYMBOL)? })
    }
}

impl Machine {
    /// Runs a machine that QEMU has not started yet to its first stop.
    pub fn boot(qemu: UnixStream, hooks: Hooks) -> Result<Self> {
        let (qemu, direct_map, spare) = (Link::to_stub(qemu), VirtAddr(0), Span::default());
        let mut machine = Self { qemu, state: State::Halted, hooks, direct_map, spare };
        machine.catch_stops(true)?;
        machine.resume()?;
        let reply = machine.qemu.receive()?;
        let Some(Report { stop: Stop::Boot { direct_map, spare }, .. }) =
            machine.stopped(&reply)?
        else {
            bail!("the fabric did not make its first stop");
        };
        machine.catch_stops(false)?;
        Ok(Self { direct_map, spare, ..machine })
    }

    /// Sends a packet whose reply is `OK`.
    pub fn command(&mut self, packet: &str) -> Result<()> {
        self.qemu.send(packet)?;
        let reply = self.qemu.receive()?;
        ensure!(reply == b"OK", "QEMU answered {packet:.40} with {}", reply.escape_ascii());
        Ok(())
    }

    fn catch_stops(&mut self, caught: bool) -> Result<()> {
        self.command(&format!("{}1,{:x},1", if caught { 'Z' } else { 'z' }, self.hooks.stop.0))
    }

    /// Chooses the program that the fabric stops for. The machine is not running.
    pub fn watch(&mut self, image: Option<ImageId>) -> Result<()> {
        self.post(offset_of!(Board, wanted), image.map_or(0, |image| image.0))?;
        self.catch_stops(image.is_some())
    }

    pub fn decide(&mut self, verdict: Verdict) -> Result<()> {
        self.post(offset_of!(Board, verdict), verdict as u64)
    }

    /// Has the fabric stop soon after the machine is resumed.
    pub fn request_pause(&mut self) -> Result<()> {
        self.post(offset_of!(Board, pause), 1)
    }

    fn post(&mut self, offset: usize, value: u64) -> Result<()> {
        self.write(self.hooks.board + offset as u64, &value.to_le_bytes())
    }

    pub fn resume(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Running) {
            // From the breakpoint's own address, QEMU would stop again.
            State::Stopped => self.qemu.send(format!("c{:x}", self.hooks.stop.0 + 1))?,
            State::Halted => self.qemu.send("c")?,
            State::Running => {}
        }
        Ok(())
    }

    /// Stops the machine wherever it is, while no stops are being caught.
    pub fn halt(&mut self) -> Result<()> {
        if self.state == State::Running {
            self.qemu.send(INTERRUPT)?;
            self.qemu.receive()?;
            self.state = State::Halted;
        }
        Ok(())
    }

    /// Takes note of QEMU's word that the machine has stopped. There is a report if the fabric
    /// made the stop, and none after an interrupt.
    pub fn stopped(&mut self, reply: &[u8]) -> Result<Option<Report>> {
        if !reply.starts_with(b"T05") {
            ensure!(reply.starts_with(b"T"), std::io::Error::other("QEMU has ended"));
            self.state = State::Halted;
            return Ok(None);
        }
        self.state = State::Stopped;
        let place = self.hooks.board + offset_of!(Board, report) as u64;
        let (start, len) = (self.word(place)?, self.word(place + 8)?);
        let bytes = self.read(VirtAddr(start), len as usize)?;
        let (stop, mut rest) = postcard::take_from_bytes(&bytes)?;
        let mut instances = Vec::new();
        while !rest.is_empty() {
            let instance;
            (instance, rest) = postcard::take_from_bytes(rest)?;
            instances.push(instance);
        }
        Ok(Some(Report { stop, instances }))
    }

    /// Where the fabric, and so the stub, sees `address`.
    pub fn at(&self, address: PhysAddr) -> VirtAddr {
        self.direct_map + address.0
    }

    pub fn read(&mut self, address: VirtAddr, len: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for done in (0..len).step_by(CHUNK_BYTES) {
            let count = CHUNK_BYTES.min(len - done);
            self.qemu.send(format!("m{:x},{count:x}", address.0 + done as u64))?;
            let chunk = str::from_utf8(&self.qemu.receive()?).ok().and_then(unhex);
            bytes.extend(chunk.filter(|it| it.len() == count).context("QEMU cannot read memory")?);
        }
        Ok(bytes)
    }

    pub fn word(&mut self, address: VirtAddr) -> Result<u64> {
        let bytes = self.read(address, size_of::<u64>())?;
        Ok(u64::from_le_bytes(bytes[..].try_into()?))
    }

    pub fn write(&mut self, address: VirtAddr, bytes: &[u8]) -> Result<()> {
        for (start, chunk) in (address.0..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
            self.command(&format!("M{start:x},{:x}:{}", chunk.len(), hex(chunk)))?;
        }
        Ok(())
    }
}
