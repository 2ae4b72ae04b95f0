//! QEMU's `edu` card: its registers, its interrupt and its DMA engine.

use skerry::device::{Device, Registers};
use skerry::prelude::*;
use skerry::time::{Duration, Instant};

// The registers, in BAR 0.
const IDENTITY: u64 = 0x00;
const FACTORIAL: u64 = 0x08;
const STATUS: u64 = 0x20;
const CAUSES: u64 = 0x24;
const ACKNOWLEDGE: u64 = 0x64;
const DMA_SOURCE: u64 = 0x80;
const DMA_TARGET: u64 = 0x88;
const DMA_COUNT: u64 = 0x90;
const DMA_COMMAND: u64 = 0x98;

// Their bits.
const STATUS_INTERRUPT: u32 = 0x80;
const CAUSE_FACTORIAL: u32 = 0x001;
const CAUSE_DMA: u32 = 0x100;
const DMA_RUN: u64 = 1;
const DMA_TO_CARD: u64 = 0;
const DMA_FROM_CARD: u64 = 2;
const DMA_INTERRUPT: u64 = 4;

/// Where the card's DMA engine sees the card's own memory.
const BUFFER: u64 = 0x4_0000;
/// As much of that memory as fits in a message. A transfer beyond its end would stop QEMU.
const MAX_BYTES: usize = 4000;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Card {
    device: Device,
}

/// Checks that these are the registers of an `edu` card.
pub fn identify(registers: &Registers) -> Result<()> {
    match registers.read_u32(IDENTITY)? {
        identity if identity & 0xffff == 0xed => Ok(()),
        identity => Err(Error::other(format!("{identity:#x} is not the identity of an edu card"))),
    }
}

impl Card {
    pub fn open() -> Result<Self> {
        let device = Device::claim()?;
        let registers = device.bar(0)?;
        identify(registers)?;
        // A driver that was restarted may find the card in the middle of a transfer.
        while registers.read_u64(DMA_COMMAND)? & DMA_RUN != 0 {
            skerry::time::sleep(Duration::from_millis(10));
        }
        registers.write_u32(ACKNOWLEDGE, u32::MAX)?;
        registers.write_u32(STATUS, STATUS_INTERRUPT)?;
        device.enable_msi()?;
        Ok(Self { device })
    }

    pub fn factorial(&self, n: u32) -> Result<u32> {
        if n > 12 {
            return Err(Error::other(format!("{n}! does not fit in the card's 32 bits")));
        }
        let registers = self.device.bar(0)?;
        registers.write_u32(FACTORIAL, n)?;
        self.wait_for(CAUSE_FACTORIAL)?;
        registers.read_u32(FACTORIAL)
    }

    pub fn store(&self, bytes: &[u8]) -> Result<()> {
        self.device.dma.write(0, bytes)?;
        self.transfer(self.device.dma_address()?, BUFFER, bytes.len(), DMA_TO_CARD)?;
        self.device.dma.clear(0..bytes.len() as u64)
    }

    pub fn load(&self, len: usize) -> Result<Vec<u8>> {
        self.transfer(BUFFER, self.device.dma_address()?, len, DMA_FROM_CARD)?;
        let mut bytes = vec![0; len];
        self.device.dma.read(0, &mut bytes)?;
        Ok(bytes)
    }

    fn transfer(&self, source: u64, target: u64, len: usize, direction: u64) -> Result<()> {
        if !(1..=MAX_BYTES).contains(&len) {
            return Err(Error::other(format!("a transfer has 1 to {MAX_BYTES} bytes, not {len}")));
        }
        let registers = self.device.bar(0)?;
        registers.write_u64(DMA_SOURCE, source)?;
        registers.write_u64(DMA_TARGET, target)?;
        registers.write_u64(DMA_COUNT, len as u64)?;
        registers.write_u64(DMA_COMMAND, DMA_RUN | DMA_INTERRUPT | direction)?;
        self.wait_for(CAUSE_DMA)
    }

    fn wait_for(&self, cause: u32) -> Result<()> {
        let (registers, deadline) = (self.device.bar(0)?, Instant::now() + PATIENCE);
        loop {
            skerry::wait::any(&[&self.device.interrupt], Some(deadline))?;
            let causes = registers.read_u32(CAUSES)?;
            registers.write_u32(ACKNOWLEDGE, causes)?;
            if causes & cause != 0 {
                return Ok(());
            }
        }
    }
}
