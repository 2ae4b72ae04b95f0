//! A PCI device, as init hands it to the program that has it as its `device`.
//!
//! ```no_run
//! # fn drive() -> skerry::Result<()> {
//! let device = skerry::device::Device::claim()?;
//! device.enable_msix()?;
//! device.bar(0)?.write_u32(0x60, 1)?;
//! skerry::wait::any(&[&device.interrupt], None)?;
//! # Ok(()) }
//! ```

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::abi::object::Narrowing;
use crate::cap::{Interrupt, MemCap};
use crate::loader::Loader;
use crate::{Error, Result, env};

/// How many base address registers a PCI function has.
pub const BARS: usize = 6;

const CONFIG: &str = "device config";
const INTERRUPT: &str = "device interrupt";
const DMA: &str = "device DMA";

fn bar_label(index: usize) -> String {
    format!("device BAR {index}")
}

/// All that a driver holds of its device, which decodes its BARs and may master the bus.
#[derive(Debug)]
pub struct Device {
    /// The function's page of configuration space.
    pub config: Registers,
    /// Its memory BARs. A 64-bit one has the lower of its two places.
    pub bars: [Option<Registers>; BARS],
    pub interrupt: Interrupt,
    /// Contiguous DRAM that nothing else will ever use, even after the driver has ended.
    pub dma: MemCap,
}

/// Device registers, reached through the DTU. For speed, map the memory instead.
#[derive(Debug)]
pub struct Registers(pub MemCap);

impl Registers {
    pub fn read_u32(&self, offset: u64) -> Result<u32> {
        let mut bytes = [0; 4];
        self.0.read(offset, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    pub fn write_u32(&self, offset: u64, value: u32) -> Result<()> {
        self.0.write(offset, &value.to_le_bytes())
    }

    pub fn write_u16(&self, offset: u64, value: u16) -> Result<()> {
        self.0.write(offset, &value.to_le_bytes())
    }
}

/// One entry of the capability list in configuration space.
#[derive(Clone, Copy, Debug)]
pub struct PciCapability {
    pub offset: u64,
    pub id: u8,
    /// The two bytes after the id and the link, whose meaning depends on the id.
    pub control: u16,
}

impl Device {
    /// The device of this program.
    pub fn claim() -> Result<Self> {
        Ok(Self {
            config: Registers(env::granted(CONFIG).or(Err(Error::NotGranted("device".into())))?),
            bars: core::array::from_fn(|index| env::granted(&bar_label(index)).ok().map(Registers)),
            interrupt: env::granted(INTERRUPT)?,
            dma: env::granted(DMA)?,
        })
    }

    /// Lets the program that `loader` starts claim it.
    pub fn grant(&self, loader: &mut Loader) -> Result<()> {
        loader.grant(CONFIG, &self.config.0, Narrowing::NONE)?;
        for (index, bar) in self.bars.iter().enumerate() {
            if let Some(Registers(memory)) = bar {
                loader.grant(bar_label(index), memory, Narrowing::NONE)?;
            }
        }
        loader.grant(INTERRUPT, &self.interrupt, Narrowing::NONE)?;
        loader.grant(DMA, &self.dma, Narrowing::NONE)
    }

    pub fn bar(&self, index: usize) -> Result<&Registers> {
        let bar = self.bars.get(index).and_then(Option::as_ref);
        bar.ok_or_else(|| Error::other(format_args!("the device has no memory BAR {index}")))
    }

    pub fn capabilities(&self) -> Result<Vec<PciCapability>> {
        const FIRST_LINK: u64 = 0x34;
        /// As many as fit after the header. It ends a list that runs in a circle.
        const MAX_CAPABILITIES: usize = 48;
        let mut capabilities = Vec::new();
        let mut link = self.config.read_u32(FIRST_LINK)? as u8;
        while link != 0 && capabilities.len() < MAX_CAPABILITIES {
            let offset = u64::from(link & !3);
            let [id, next, control @ ..] = self.config.read_u32(offset)?.to_le_bytes();
            capabilities.push(PciCapability { offset, id, control: u16::from_le_bytes(control) });
            link = next;
        }
        Ok(capabilities)
    }

    /// Makes the device's MSI-X vector 0 raise [`interrupt`](Self::interrupt).
    pub fn enable_msix(&self) -> Result<()> {
        const MSIX: u8 = 0x11;
        const ENABLE: u16 = 1 << 15;
        const BAR_BITS: u32 = 7;
        let msix = self.capabilities()?.into_iter().find(|capability| capability.id == MSIX);
        let msix = msix.ok_or_else(|| Error::other("the device has no MSI-X"))?;
        let table = self.config.read_u32(msix.offset + 4)?;
        let bar = self.bar((table & BAR_BITS) as usize)?;

        let (address, data) = self.interrupt.enable()?;
        let unmasked = 0;
        let entry = [address as u32, (address >> 32) as u32, data, unmasked];
        for (offset, word) in (u64::from(table & !BAR_BITS)..).step_by(4).zip(entry) {
            bar.write_u32(offset, word)?;
        }
        self.config.write_u16(msix.offset + 2, ENABLE)
    }
}
