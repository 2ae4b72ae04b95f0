//! Making, checking and growing the NVM of a system that is not running.

use crate::header::{self, Stamp};
use crate::layout::{CHIP_BYTES, image_bytes};
use crate::redo::Redo;
use crate::regions::Table;
use crate::{Entropy, Media, Medium, PersistLevel, Registers, Result};

/// Makes an NVM of no size, with new keys, on media that hold only zeros. They need
/// [`CHIP_BYTES`] and [`image_bytes(0)`](image_bytes).
pub fn format(media: &mut impl Media, entropy: Entropy) -> Result<Registers> {
    header::check_size(media, Medium::Chip, CHIP_BYTES)?;
    header::check_size(media, Medium::Image, image_bytes(0))?;
    let (secret, id) = entropy.split();
    let mut registers = Registers {
        id: id.to_le_bytes(),
        secret,
        stamp: Stamp::default(),
        persist: PersistLevel::default(),
        unflushed: None,
        table: Table::default(),
    };
    header::store_identity(media, &registers)?;
    registers.commit(media, &mut Redo::new())?;
    media.store(Medium::Chip, 0, &header::signature(Medium::Chip))?;
    Ok(registers)
}

/// Checks that the media belong together, as a boot does, and changes nothing.
pub fn inspect(media: &impl Media) -> Result<Registers> {
    open(media, &mut Redo::new())
}

/// Atomically adopts registers that were [planned](Registers::planned) from the current ones. The
/// image must already have the [size](image_bytes) that they need.
pub fn configure(media: &mut impl Media, planned: &Registers) -> Result<()> {
    let mut redo = Redo::new();
    if open(media, &mut redo)? == *planned {
        return Ok(());
    }
    header::check_size(media, Medium::Image, image_bytes(planned.bytes()))?;
    redo.finish(media)?;
    planned.clone().commit(media, &mut redo)
}

/// Like [`inspect`], and leaves any record that is ready in `redo`.
pub(crate) fn open(media: &impl Media, redo: &mut Redo) -> Result<Registers> {
    let registers = Registers::load(media, redo)?;
    header::check(media, redo, &registers)?;
    redo.check(media)?;
    Ok(registers)
}
