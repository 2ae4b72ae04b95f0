//! Replacing a file with a new one, which is written in pieces.

use core::convert::Infallible;

use skerry::fs::{self, File};
use skerry::prelude::*;

use super::{Checked, Shift, check_kept, content, ensure};
use crate::dice::Dice;

const MOST_BYTES: u64 = 200_000;

/// Its files do not outlast the service.
pub fn in_dram(shift: &mut Shift) -> Checked<Infallible> {
    shift.repeat(|round, dice| replace("/honest", round, dice))
}

pub fn in_nvm(shift: &mut Shift) -> Checked<Infallible> {
    shift.repeat(|round, dice| {
        let kept = match fs::read("/data/honest/current") {
            Err(Error::NotFound) => None,
            read => Some(read?),
        };
        check_kept(kept.as_deref(), round, |round| content(round, MOST_BYTES))?;
        replace("/data/honest", round, dice)
    })
}

fn replace(folder: &str, round: u64, dice: &Dice) -> Checked {
    let (draft, current) = (format!("{folder}/draft"), format!("{folder}/current"));
    let bytes = content(round, MOST_BYTES);
    fs::create_dir_all(folder)?;
    let mut file = File::create(&draft)?;
    let piece_bytes = bytes.len() / 16 + 1 + dice.below(bytes.len() as u64) as usize;
    bytes.chunks(piece_bytes).try_for_each(|piece| file.write_all(piece))?;
    file.sync_all()?;
    drop(file);
    fs::rename(&draft, &current)?;
    ensure(fs::read(&current)? == bytes, "a file does not hold what was written")?;
    ensure(!fs::exists(&draft)?, "a file has kept its old name")
}
