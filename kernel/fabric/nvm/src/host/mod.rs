//! The controller on a host: over the files of a state folder, or over memory for tests.

mod device;
mod folder;
mod sparse;

pub use device::{Device, Part};
pub use folder::{Files, Folder, FolderError};

use crate::{Address, Entropy, Media, Result, Workspace};

/// A controller with its workspace on the heap.
pub type Controller<M> = crate::Controller<M, Box<Workspace>>;

/// Boots a controller with entropy from the operating system.
pub fn boot<M: Media>(media: M) -> Result<Controller<M>> {
    Controller::boot(media, Box::new(Workspace::new()), entropy())
}

/// Entropy from the operating system.
pub fn entropy() -> Entropy {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    Entropy(bytes)
}

/// What [`verify`] found in one region.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// How much was written and can be read.
    pub verified_bytes: u64,
    /// The bytes that cannot be read, counted from the region's start.
    pub damaged: Vec<std::ops::Range<u64>>,
}

/// Verifies `bytes` from the `start` of a region, and calls `advance` with each amount done.
pub fn verify<M: Media>(
    controller: &mut Controller<M>,
    start: Address,
    bytes: u64,
    mut advance: impl FnMut(u64),
) -> Result<Findings> {
    const BLOCK: u64 = crate::BLOCK_BYTES as u64;
    let mut findings = Findings::default();
    for page in (0..bytes).step_by(crate::PAGE_BYTES) {
        let health = controller.examine(start + page)?;
        findings.verified_bytes += health.verified.count() * BLOCK;
        for offset in health.damaged.iter().map(|block| page + block as u64 * BLOCK) {
            match findings.damaged.last_mut() {
                Some(last) if last.end == offset => last.end += BLOCK,
                _ => findings.damaged.push(offset..offset + BLOCK),
            }
        }
        advance(crate::PAGE_BYTES as u64);
    }
    Ok(findings)
}
