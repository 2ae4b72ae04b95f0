//! Named regions, and the pages that belong to each.
//!
//! Each region has a window of addresses to itself, so it can grow without moving. Pages are
//! handed out in order and a persistent region never gives one back, so no region ever sees
//! another's bytes. Volatile regions follow the persistent ones, and are laid out afresh each time.

use core::fmt;
use core::ops::Add;
use core::str::FromStr;

use arrayvec::{ArrayString, ArrayVec};
use serde::{Deserialize, Serialize};

use crate::layout::{Level, MAX_BYTES, PAGE_BYTES, Page};
use crate::{PlanError, Result};

pub const MAX_REGIONS: usize = 48;
/// The longest name of a region.
pub const MAX_NAME_BYTES: usize = 32;
pub const MAX_EXTENTS: usize = 256;
const PAGE: u64 = PAGE_BYTES as u64;

pub type Name = ArrayString<MAX_NAME_BYTES>;

/// A byte of a region: the region's place in the table, above 40 bits of offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub u64);

impl Address {
    const OFFSET_BITS: u32 = 40;
    /// Every region lies below this.
    pub const END: Self = Self::start_of(MAX_REGIONS);

    const fn start_of(region: usize) -> Self {
        Self((region as u64) << Self::OFFSET_BITS)
    }

    fn region(self) -> usize {
        (self.0 >> Self::OFFSET_BITS) as usize
    }

    /// How far into its region it lies.
    pub fn offset(self) -> u64 {
        self.0 % (1 << Self::OFFSET_BITS)
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

/// The two parts of the NVM. Each has its own keys and its own tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Area {
    Persistent,
    /// Empty at every boot, under a new key.
    Volatile,
}

/// The highest level of the persistent tree that every write stores. Recovery rebuilds the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PersistLevel {
    One,
    #[default]
    Two,
    Three,
    /// All levels.
    Strict,
}

impl PersistLevel {
    pub const ALL: [Self; 4] = [Self::One, Self::Two, Self::Three, Self::Strict];

    pub(crate) fn level(self) -> Level {
        match self {
            Self::One => Level(1),
            Self::Two => Level(2),
            Self::Three => Level(3),
            Self::Strict => Level::TOP,
        }
    }
}

impl fmt::Display for PersistLevel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Strict => f.pad("strict"),
            _ => self.level().0.fmt(f),
        }
    }
}

impl FromStr for PersistLevel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let level = ["1", "2", "3", "strict"].iter().position(|&name| name == text);
        level.map(|level| Self::ALL[level]).ok_or("expected 1, 2, 3 or \"strict\"")
    }
}

/// A region that is wanted or recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region<'a> {
    pub name: &'a str,
    pub area: Area,
    pub bytes: u64,
}

/// What a system wants of its NVM. Sizes are rounded up to pages. Nothing persistent ever shrinks,
/// and a persistent region that the plan leaves out stays as it is.
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    pub bytes: u64,
    pub persist: PersistLevel,
    pub regions: &'a [Region<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    name: Name,
    area: Area,
}

/// The next pages of the image, which are the next pages of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Extent {
    region: u8,
    pages: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// The NVM's size.
    pub pages: u32,
    records: ArrayVec<Record, MAX_REGIONS>,
    extents: ArrayVec<Extent, MAX_EXTENTS>,
}

impl Table {
    /// Whether every extent belongs to a region and lies inside the NVM.
    pub fn is_sound(&self) -> bool {
        self.extents.iter().all(|extent| usize::from(extent.region) < self.records.len())
            && self.pages_where(|_| true) <= self.pages.into()
            && u64::from(self.pages) * PAGE <= MAX_BYTES
    }

    pub fn regions(&self) -> impl Iterator<Item = (Address, Region<'_>)> {
        self.records.iter().enumerate().map(|(index, Record { name, area })| {
            let bytes = self.pages_where(|region| region == index) * PAGE;
            (Address::start_of(index), Region { name, area: *area, bytes })
        })
    }

    /// How many pages belong to persistent regions. They are the first in the image.
    pub fn persistent_pages(&self) -> u32 {
        self.pages_where(|region| self.records[region].area == Area::Persistent) as u32
    }

    /// The page that holds an address.
    pub fn locate(&self, address: Address) -> Option<(Area, Page)> {
        let area = self.records.get(address.region())?.area;
        let (mut first, mut skip) = (0, (address.offset() / PAGE) as u32);
        for extent in &self.extents {
            if usize::from(extent.region) == address.region() {
                if skip < extent.pages {
                    return Some((area, Page(first + skip)));
                }
                skip -= extent.pages;
            }
            first += extent.pages;
        }
        None
    }

    /// The table that carries out `plan`, and keeps every persistent byte where it is.
    pub fn planned(&self, plan: &Plan) -> Result<Self, PlanError> {
        let mut table = self.clone();
        table.pages = table.pages.max(pages_for(plan.bytes)?);
        table.records.retain(|record| record.area == Area::Persistent);
        table.extents.retain(|extent| usize::from(extent.region) < table.records.len());
        for area in [Area::Persistent, Area::Volatile] {
            for region in plan.regions.iter().filter(|region| region.area == area) {
                let name = Name::from(region.name).ok().filter(|name| !name.is_empty());
                let name = name.ok_or(PlanError::BadName)?;
                if plan.regions.iter().filter(|other| other.name == region.name).count() > 1 {
                    return Err(PlanError::Duplicate(name));
                }
                table.provide(Record { name, area }, pages_for(region.bytes)?)?;
            }
        }
        let (needed_bytes, bytes) = (table.pages_where(|_| true) * PAGE, table.bytes());
        if needed_bytes > bytes {
            return Err(PlanError::NoRoom { needed_bytes, bytes });
        }
        Ok(table)
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.pages) * PAGE
    }

    /// Records a region if it is new, and gives it the pages that it lacks.
    fn provide(&mut self, record: Record, pages: u32) -> Result<(), PlanError> {
        if pages == 0 {
            return Err(PlanError::Empty(record.name));
        }
        let index = match self.records.iter().position(|known| known.name == record.name) {
            Some(index) if self.records[index] == record => index,
            Some(_) => return Err(PlanError::WouldForget(record.name)),
            None => {
                self.records.try_push(record).map_err(|_| PlanError::TooManyRegions)?;
                self.records.len() - 1
            }
        };
        let pages = pages.saturating_sub(self.pages_where(|region| region == index) as u32);
        let extent = Extent { region: index as u8, pages };
        match self.extents.last_mut() {
            _ if pages == 0 => {}
            Some(last) if last.region == extent.region => last.pages += pages,
            _ => self.extents.try_push(extent).map_err(|_| PlanError::TooManyExtents)?,
        }
        Ok(())
    }

    fn pages_where(&self, chosen: impl Fn(usize) -> bool) -> u64 {
        let extents = self.extents.iter().filter(|extent| chosen(extent.region.into()));
        extents.map(|extent| u64::from(extent.pages)).sum()
    }
}

fn pages_for(bytes: u64) -> Result<u32, PlanError> {
    if bytes > MAX_BYTES { Err(PlanError::TooLarge) } else { Ok(bytes.div_ceil(PAGE) as u32) }
}
