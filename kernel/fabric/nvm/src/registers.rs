//! The chip's registers: the secret, the geometry and the regions.
//!
//! They are stored as a checksum, a little-endian `u16` length, and their `postcard` encoding.

use serde::{Deserialize, Serialize};

use crate::header::{self, Stamp};
use crate::keys::{Keys, Secret, checksum};
use crate::layout::{CHIP_BYTES, MAC_BYTES, REGISTERS_OFFSET, ROOTS_OFFSET};
use crate::redo::Redo;
use crate::regions::Table;
use crate::{Address, Error, Media, Medium, PersistLevel, Plan, PlanError, Region, Result};

const STORED_BYTES: usize = (ROOTS_OFFSET - REGISTERS_OFFSET) as usize;
const PREFIX_BYTES: usize = MAC_BYTES + size_of::<u16>();

/// What the chip knows about its NVM.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registers {
    /// Ties the image to this chip.
    pub(crate) id: [u8; 16],
    pub(crate) secret: Secret,
    pub(crate) stamp: Stamp,
    pub(crate) persist: PersistLevel,
    /// Set from a boot's first write until its shutdown: the levels above this one may be stale.
    pub(crate) unflushed: Option<PersistLevel>,
    pub(crate) table: Table,
}

impl Registers {
    /// The NVM's size.
    pub fn bytes(&self) -> u64 {
        self.table.bytes()
    }

    pub fn persist_level(&self) -> PersistLevel {
        self.persist
    }

    /// Whether the next boot has to recover, because the last one did not shut down.
    pub fn needs_recovery(&self) -> bool {
        self.unflushed.is_some()
    }

    /// Each region, and where it starts.
    pub fn regions(&self) -> impl Iterator<Item = (Address, Region<'_>)> {
        self.table.regions()
    }

    pub fn region(&self, name: &str) -> Option<(Address, Region<'_>)> {
        self.regions().find(|(_, region)| region.name == name)
    }

    /// The registers that carry out `plan`, for [`configure`](crate::configure).
    pub fn planned(&self, plan: &Plan) -> Result<Self, PlanError> {
        Ok(Self { persist: plan.persist, table: self.table.planned(plan)?, ..self.clone() })
    }

    pub(crate) fn keys(&self) -> Keys {
        Keys::derive(&self.secret)
    }

    /// Reads the chip, and changes nothing. `redo` is left with any record that is ready.
    pub(crate) fn load(media: &impl Media, redo: &mut Redo) -> Result<Self> {
        header::check_format(media, Medium::Chip, CHIP_BYTES)?;
        header::check_size(media, Medium::Chip, CHIP_BYTES)?;
        redo.resume(media)?;
        let stored: [u8; STORED_BYTES] = redo.preview(media, Medium::Chip, REGISTERS_OFFSET)?;
        Self::decode(&stored).ok_or(Error::DamagedHeader(Medium::Chip))
    }

    /// Stores the registers with the next stamp, together with the image's header.
    pub(crate) fn commit(&mut self, media: &mut impl Media, redo: &mut Redo) -> Result<()> {
        self.stamp.epoch = self.stamp.epoch.wrapping_add(1);
        redo.push(Medium::Chip, REGISTERS_OFFSET, self.encode(&mut [0; STORED_BYTES]));
        header::push(self, redo);
        redo.commit(media)
    }

    fn encode<'a>(&self, stored: &'a mut [u8; STORED_BYTES]) -> &'a [u8] {
        let (prefix, body) = stored.split_at_mut(PREFIX_BYTES);
        let body = postcard::to_slice(self, body).expect("the fullest table fits");
        let len = body.len();
        prefix[..MAC_BYTES].copy_from_slice(&checksum(body));
        prefix[MAC_BYTES..].copy_from_slice(&(len as u16).to_le_bytes());
        &stored[..PREFIX_BYTES + len]
    }

    fn decode(stored: &[u8]) -> Option<Self> {
        let (sum, rest) = stored.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let body = rest.get(..u16::from_le_bytes(*len).into())?;
        let body = Some(body).filter(|body| checksum(body) == *sum)?;
        postcard::from_bytes(body).ok().filter(|registers: &Self| registers.table.is_sound())
    }
}
