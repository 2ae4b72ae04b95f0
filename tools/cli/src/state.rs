//! The state folder of a run: where the NVM lives between boots.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use skerry_abi::Span;
use skerry_abi::boot::NvmDevices;
use skerry_nvm::host::Folder;
use skerry_nvm::{CHIP_BYTES, image_bytes};
use skerry_workspace::Workspace;
use tempfile::TempDir;

use crate::description::Plan;
use crate::options::RunOptions;

#[derive(clap::Args, Debug)]
pub struct StateOption {
    /// Where the NVM lives between boots [default: .skerry in the project, or else here]
    #[arg(long, value_name = "DIR", global = true)]
    state: Option<PathBuf>,
}

impl StateOption {
    /// Locks the folder of a system that has run before.
    pub fn open(&self) -> Result<Folder> {
        Ok(Folder::open(&self.path()?)?)
    }

    fn path(&self) -> Result<PathBuf> {
        match &self.state {
            Some(path) => Ok(path.clone()),
            None => Ok(Workspace::locate()?.join(".skerry")),
        }
    }
}

/// A locked folder whose NVM fits the system that is about to boot.
pub struct State {
    pub folder: Folder,
    pub devices: NvmDevices,
    /// With `--ephemeral`.
    temporary: Option<TempDir>,
}

impl State {
    pub fn prepare(options: &RunOptions, plan: &mut Plan) -> Result<Self> {
        let is_ephemeral = options.ephemeral || options.virtual_time.is_on();
        let temporary = is_ephemeral.then(|| TempDir::with_prefix("skerry-state-"));
        let temporary = temporary.transpose().context("cannot create a temporary state folder")?;
        let folder = match &temporary {
            Some(temporary) => Folder::create(temporary.path())?.disposable(),
            None => Folder::create(&options.state.path()?)?,
        };
        let registers = plan.place_regions(&folder)?;
        let chip = Span::new(plan.shape.above_memory().0, CHIP_BYTES);
        let image = Span::new(chip.end().next_multiple_of(2 << 20), image_bytes(registers.bytes()));
        Ok(Self { folder, devices: NvmDevices { chip, image }, temporary })
    }

    pub fn temporary_folder(&self) -> Option<&Path> {
        self.temporary.as_ref().map(TempDir::path)
    }

    /// Once QEMU has gone, gets the files to the host's disk, or discards them.
    pub fn close(self) -> Result<()> {
        if self.temporary.is_none() {
            self.folder.sync()?;
        }
        Ok(())
    }
}
