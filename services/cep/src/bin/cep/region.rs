//! The memory capability behind the server.

use skerry::cap::{Grant, MemCap, Rights};
use skerry::prelude::*;
use skerry_cep::{Address, Extent, Medium};

pub struct Region {
    memory: MemCap,
    size: u64,
}

/// The parent of a client's kernel capabilities to one handle's memory.
pub struct Window {
    pub memory: MemCap,
    /// The session keeps a share of `memory`, so dropping that alone would revoke nothing.
    _grant: Grant,
}

impl Region {
    pub fn new(memory: MemCap) -> Result<Self> {
        Ok(Self { size: memory.size()?, memory })
    }
}

impl Medium for Region {
    type Window = Window;

    fn size(&self) -> u64 {
        self.size
    }

    fn read(&mut self, address: Address, buffer: &mut [u8]) -> Result<()> {
        self.memory.read(address.0, buffer)
    }

    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        self.memory.write(address.0, bytes)
    }

    fn clear(&mut self, extent: Extent) -> Result<()> {
        self.memory.clear(extent.start.0..extent.end().0)
    }

    fn window(&mut self, extent: Extent) -> Result<Window> {
        let memory = self.memory.derive(extent.start.0..extent.end().0, Rights::READ)?;
        Ok(Window { _grant: memory.grant(), memory: memory.withhold(Rights::PASS) })
    }
}
