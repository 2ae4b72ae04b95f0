//! `[nvm]`, and the `regions` of programs.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;
use skerry_abi::system::NvmRegion;
use skerry_abi::{PAGE_SIZE, Span};
use skerry_nvm::host::{Folder, FolderError};
use skerry_nvm::{Area, MAX_BYTES, MAX_NAME_BYTES, PersistLevel, PlanError, Region, Registers};

use super::mistake::Mistake;
use super::resolve::checked;
use super::syntax::{Memory, Name, scalar};
use super::{Entry, Plan};
use crate::size::Size;
use crate::tell;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct NvmTable {
    #[serde(deserialize_with = "scalar")]
    size: NvmSize,
    #[serde(deserialize_with = "scalar")]
    persist: PersistLevel,
}

impl Default for NvmTable {
    fn default() -> Self {
        Self { size: NvmSize(1 << 30), persist: PersistLevel::default() }
    }
}

impl NvmTable {
    /// Checks that each region has a good name and one owner, and that they all fit.
    pub(super) fn check_regions(&self, entries: &[Entry]) -> Result<(), Mistake> {
        let mut owners = BTreeMap::new();
        let mut total = 0;
        for entry in entries {
            for (name, table) in &entry.table.regions {
                if checked(name)?.len() > MAX_NAME_BYTES {
                    let message = format!("a region's name has at most {MAX_NAME_BYTES} bytes");
                    return Err(Mistake::at(name, message));
                }
                if let Some(owner) = owners.insert(name, entry.name) {
                    let advice = format!("`{owner}` owns `{name}` already");
                    return Err(Mistake::at(name, "a region has one owner").advise(advice));
                }
                total += table.size.0;
                if total > self.size.0 {
                    let (total, size) = (Size(total), Size(self.size.0));
                    let message =
                        format!("the regions take {total} so far, and the NVM has {size}");
                    return Err(Mistake::at(name, message).advise("raise `size` in [nvm]"));
                }
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in { size = \"64M\" }")]
pub struct RegionTable {
    #[serde(deserialize_with = "scalar")]
    size: NvmSize,
    #[serde(default)]
    volatile: bool,
}

impl RegionTable {
    /// The region, with no place in the NVM yet.
    pub fn region(&self, name: &Name) -> NvmRegion {
        let span = Span::new(0, self.size.0);
        NvmRegion { name: name.get_ref().clone(), span, volatile: self.volatile }
    }
}

/// Bytes, in whole pages.
#[derive(Clone, Copy, Debug, PartialEq)]
struct NvmSize(u64);

impl FromStr for NvmSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse()? {
            Memory(Size(bytes @ ..=MAX_BYTES)) => Ok(Self(bytes.next_multiple_of(PAGE_SIZE))),
            _ => Err(PlanError::TooLarge.to_string()),
        }
    }
}

impl Plan {
    pub fn has_regions(&self) -> bool {
        self.programs.iter().any(|planned| !planned.program.regions.is_empty())
    }

    /// Makes the NVM in `folder` fit this plan, and learns where the regions are.
    pub fn place_regions(&mut self, folder: &Folder) -> Result<Registers, FolderError> {
        let wanted = self.programs.iter().flat_map(|planned| &planned.program.regions);
        let wanted = wanted.map(|NvmRegion { name, span, volatile }| {
            let area = if *volatile { Area::Volatile } else { Area::Persistent };
            Region { name, area, bytes: span.len }
        });
        let (regions, NvmTable { size, persist }) = (&wanted.collect::<Vec<_>>(), self.nvm);
        let registers = folder.prepare(&skerry_nvm::Plan { bytes: size.0, persist, regions })?;

        for region in self.programs.iter_mut().flat_map(|planned| &mut planned.program.regions) {
            let (start, Region { name, bytes, .. }) =
                registers.region(&region.name).expect("the NVM fits the plan");
            if bytes > region.span.len {
                let size = Size(bytes);
                tell(format_args!("skerry: a region never shrinks, so `{name}` keeps its {size}"));
            }
            region.span = Span::new(start.0, bytes);
        }
        Ok(registers)
    }
}
