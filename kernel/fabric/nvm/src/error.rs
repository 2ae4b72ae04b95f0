//! Why the controller refused.

use crate::regions::{MAX_EXTENTS, MAX_NAME_BYTES, MAX_REGIONS, Name};
use crate::{Address, MAX_BYTES, Medium, VERSION};

pub type Result<T, E = Error> = core::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Holds the first address of the access that could not be verified.
    #[error("the NVM is damaged at byte {} of the region", .0.offset())]
    Damaged(Address),
    #[error("the range lies outside every NVM region")]
    OutOfRange,
    /// A medium failed, or the controller was shut down. It does nothing more until it boots again.
    #[error("the NVM is offline")]
    Offline,

    #[error("{0} is not a Skerry NVM file, or its start is destroyed")]
    Unrecognised(Medium),
    #[error("{0} has format version {1}, but this Skerry reads only up to version {VERSION}")]
    NewerVersion(Medium, u32),
    #[error("{medium} is truncated: it has {found} bytes of {expected}")]
    Truncated { medium: Medium, found: u64, expected: u64 },
    #[error("the header of {0} is damaged")]
    DamagedHeader(Medium),
    #[error("nvm.img is foreign: it was not made with this chip.bin")]
    Foreign,
    #[error("{0} was rolled back: it is older than the other file")]
    RolledBack(Medium),
    #[error("nvm.img and chip.bin come from two copies of a state that have since diverged")]
    Diverged,
}

impl Error {
    /// Whether [`salvage`](crate::salvage()) can make a system that was refused this way boot.
    pub fn is_salvageable(self) -> bool {
        matches!(
            self,
            Self::Truncated { medium: Medium::Image, .. }
                | Self::DamagedHeader(Medium::Image)
                | Self::RolledBack(_)
                | Self::Diverged
        )
    }
}

/// Why a [`Plan`](crate::Plan) cannot be carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("the NVM can hold at most {} GiB", MAX_BYTES >> 30)]
    TooLarge,
    #[error("a region's name must have 1 to {MAX_NAME_BYTES} bytes")]
    BadName,
    #[error("the region `{0}` is empty")]
    Empty(Name),
    #[error("there are two regions named `{0}`")]
    Duplicate(Name),
    #[error("the region `{0}` holds persistent data, so it cannot become volatile")]
    WouldForget(Name),
    #[error("the NVM can record at most {MAX_REGIONS} regions")]
    TooManyRegions,
    #[error("the regions have grown in more than {MAX_EXTENTS} separate steps")]
    TooManyExtents,
    #[error(
        "the regions, with those that earlier systems recorded, need {} KiB, \
         but the NVM's size is {} KiB",
        needed_bytes >> 10,
        bytes >> 10
    )]
    NoRoom { needed_bytes: u64, bytes: u64 },
}
