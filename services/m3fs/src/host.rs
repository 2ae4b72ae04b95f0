//! An NVM region on the host: in the state folder of a stopped system, or in a test's memory.

use skerry_nvm::Media;
use skerry_nvm::host::Controller;

use crate::{Address, BLOCK_BYTES, Error, Result, Run, Storage};

/// A region behind the same controller that the fabric runs.
pub struct Region<M> {
    pub controller: Controller<M>,
    start: skerry_nvm::Address,
    blocks: u32,
}

impl<M: Media> Region<M> {
    /// `None` if the NVM has no region of that name.
    pub fn find(controller: Controller<M>, name: &str) -> Option<Self> {
        let (start, region) = controller.registers().region(name)?;
        let blocks = u32::try_from(region.bytes / BLOCK_BYTES).unwrap_or(u32::MAX);
        Some(Self { controller, start, blocks })
    }
}

fn translate(error: skerry_nvm::Error) -> Error {
    match error {
        skerry_nvm::Error::Damaged(_) => Error::DAMAGED,
        _ => Error::ReadOnly,
    }
}

impl<M: Media> Storage for Region<M> {
    fn blocks(&self) -> u32 {
        self.blocks
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn read(&mut self, address: Address, buffer: &mut [u8]) -> Result<()> {
        self.controller.read(self.start + address.0, buffer).map_err(translate)
    }

    fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        self.controller.write(self.start + address.0, bytes).map_err(translate)
    }

    fn prepare(&mut self, run: Run) -> Result<()> {
        let start = self.start + run.start.address().0;
        self.controller.clear(start, run.bytes() as usize).map_err(translate)
    }
}
