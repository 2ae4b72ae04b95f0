//! What the controller stores its bytes on.

use core::fmt;

use crate::Result;

/// One of the two stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Medium {
    /// The memory itself. Anyone may read or change it at any time.
    Image,
    /// The processor's persistent registers, which are secret and trusted.
    Chip,
}

impl Medium {
    /// Its name in a state folder.
    pub const fn file_name(self) -> &'static str {
        match self {
            Self::Image => "nvm.img",
            Self::Chip => "chip.bin",
        }
    }
}

impl fmt::Display for Medium {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.file_name())
    }
}

/// The image and the chip.
///
/// Stores persist in the order in which they are made. One that the power cuts short may leave any
/// mix of old and new bytes. The controller stays within [`size`](Self::size).
pub trait Media {
    fn size(&self, medium: Medium) -> u64;

    fn load(&self, medium: Medium, offset: u64, bytes: &mut [u8]) -> Result<()>;

    fn store(&mut self, medium: Medium, offset: u64, bytes: &[u8]) -> Result<()>;

    /// Loads a fixed number of bytes.
    #[inline]
    fn fetch<const N: usize>(&self, medium: Medium, offset: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.load(medium, offset, &mut bytes)?;
        Ok(bytes)
    }
}

impl<M: Media> Media for &mut M {
    fn size(&self, medium: Medium) -> u64 {
        M::size(self, medium)
    }

    fn load(&self, medium: Medium, offset: u64, bytes: &mut [u8]) -> Result<()> {
        M::load(self, medium, offset, bytes)
    }

    fn store(&mut self, medium: Medium, offset: u64, bytes: &[u8]) -> Result<()> {
        M::store(self, medium, offset, bytes)
    }
}
