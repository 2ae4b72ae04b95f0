//! An address space on its way to a forked child. Private pages are copied, and files mapped anew.

use alloc::rc::Rc;
use core::ops::Range;

use serde::{Deserialize, Serialize};
use skerry::cap::{MemCap, Rights};
use skerry::prelude::*;

use super::{Area, Memory, Origin, Resident};
use crate::errno::{Errno, Result};
use crate::heritage::{Estate, ObjectIndex, Will};
use crate::objects::Object;

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    areas: Vec<Noted>,
    heap: Range<u64>,
}

#[derive(Serialize, Deserialize)]
struct Noted {
    pages: Range<u64>,
    access: Rights,
    /// The file, the offset, and whether it is shared.
    file: Option<(ObjectIndex, u64, bool)>,
    is_copy: bool,
}

impl Memory {
    pub fn snapshot(&self, will: &mut Will) -> Result<Snapshot> {
        let note = |area: &Area| {
            let file = match &area.origin {
                Origin::Zeros => None,
                Origin::File { file, offset, is_shared } => {
                    Some((will.object(&(file.clone() as Rc<dyn Object>))?, *offset, *is_shared))
                }
            };
            Ok(Noted {
                pages: area.pages.clone(),
                access: area.access,
                file,
                is_copy: area.is_copy(),
            })
        };
        Ok(Snapshot {
            areas: self.areas.iter().map(note).collect::<Result<_>>()?,
            heap: self.heap.clone(),
        })
    }

    /// How much of it is the process's own.
    pub fn private_bytes(&self) -> u64 {
        self.areas.iter().filter(|area| area.is_copy()).map(Area::len).sum()
    }

    /// Writes those pages to the start of `copy`, one after another.
    pub fn copy_to(&mut self, copy: &MemCap) -> Result<()> {
        let mut offset = 0;
        for area in &self.areas {
            let Some(resident) = area.resident.as_ref().filter(|it| it.is_copy) else { continue };
            let bytes =
                self.foreign.bytes(area.pages.start, area.len() as usize).ok_or(Errno::EFAULT)?;
            if area.access.is_empty() {
                resident.protect(Rights::READ)?;
            }
            let written = copy.write(offset, bytes);
            if area.access.is_empty() {
                resident.protect(area.access)?;
            }
            offset += written.map(|()| area.len())?;
        }
        Ok(())
    }

    pub fn restore(&mut self, snapshot: Snapshot, copy: &MemCap, estate: &Estate) -> Result<()> {
        let mut offset = 0;
        for Noted { pages, access, file, is_copy } in snapshot.areas {
            let origin = match file {
                None => Origin::Zeros,
                Some((file, offset, is_shared)) => {
                    Origin::File { file: estate.object_as(file)?, offset, is_shared }
                }
            };
            let resident = is_copy
                .then(|| Resident::map(copy.share(), offset, &pages, access, true))
                .transpose()?;
            offset += if is_copy { pages.end - pages.start } else { 0 };
            self.areas.push(Area { pages, access, origin, resident });
        }
        self.heap = snapshot.heap;
        Ok(())
    }
}
