//! m3fs: files made of extents, so that their data can be handed out as memory capabilities.
//!
//! This library is the file system without its clients. The service and the host's commands both
//! use it, through a [`Volume`] on some [`Storage`].
//!
//! | Layer | Job |
//! |---|---|
//! | `volume` | paths, file data, reclaiming and checking |
//! | `node`, `extents`, `directory` | one inode, decoded and cached |
//! | `store` | the journal, free space and the pool of records |
//! | `format` | what is stored where |

#![no_std]

extern crate alloc;

mod directory;
mod error;
mod extents;
mod format;
mod metadata;
mod node;
mod storage;
mod store;
mod volume;

pub use error::{Error, MountError, Result};
pub use format::{InodeId, MAX_FILE_BYTES, MAX_NAME_BYTES, MAX_PATH_BYTES};
pub use metadata::{FileType, Metadata, Timestamp};
pub use storage::{Address, BLOCK_BYTES, Block, CHUNK_BLOCKS, Run, Storage};
pub use volume::{Changes, Clock, Listed, New, Piece, Problem, Report, Reservation, Usage, Volume};

/// Fails unless the heap has room for the small allocations that go with `bytes` of metadata, so
/// that running out of memory is an error and never a panic.
pub fn ensure_heap(bytes: usize) -> Result<()> {
    let mut probe = alloc::vec::Vec::<u8>::new();
    probe.try_reserve_exact(bytes)?;
    core::hint::black_box(&probe);
    Ok(())
}
