//! The spawner's protocol.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::kin::{Kin, KinClient};
use super::{ExitStatus, VpeId};
use crate::abi::object::Limits;
use crate::abi::{layout, wire};
use crate::cap::{MemCap, Session};
use crate::io::{Bytes, Wiring};
use crate::runtime::Invocation;
use crate::time::Instant;
use crate::{Error, MAX_MESSAGE_BYTES, Result, protocol};

/// The most that a process's encoded arguments and variables may take.
const MAX_INVOCATION_BYTES: usize = 1 << 20;
const _: () = assert!((MAX_INVOCATION_BYTES as u64) < layout::STARTUP.len);

/// The program that runs Linux programs.
pub const LINUX: &str = "/bin/linux";
/// What it finds in its first argument, followed by the path of the program to run.
pub const LINUX_IMAGE: &str = "--image=";

#[protocol]
pub trait Spawner: Kin {
    fn spawn(&mut self, launch: &Launch) -> Result<(ProcessClient, VpeId)>;
    fn kill(&mut self, id: VpeId) -> Result<()>;
}

#[protocol]
pub trait Process {
    fn wait(&mut self) -> Result<ExitStatus>;
    fn status(&mut self) -> Result<Option<ExitStatus>>;
    fn kill(&mut self) -> Result<()>;
    /// When the spawner heard of its end.
    fn ended_at(&mut self) -> Result<Option<Instant>>;
}

/// What to start. The sessions are lent, and the spawner duplicates them for the process.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The program's file.
    pub image: Session,
    pub stdio: [(Wiring, Option<Session>); 3],
    pub invocation: Packed,
    /// By label. These are not duplicated, as the parent may serve them itself.
    pub lent: Vec<(String, Session)>,
    /// By label. These are duplicated.
    pub bequeathed: Vec<(String, Session)>,
    /// For a process that is to get nothing of its program's: its quota.
    pub bare: Option<Limits>,
    /// Whether the process ends when the parent's session with it closes.
    pub kill_on_drop: bool,
}

/// An encoded [`Invocation`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Packed {
    Inline(Bytes),
    Lent { memory: MemCap, len: u32 },
}

impl Packed {
    pub fn new(invocation: &Invocation) -> Result<Self> {
        let bytes = postcard::to_allocvec(invocation).map_err(|_| Error::InvalidInput)?;
        if bytes.len() > MAX_INVOCATION_BYTES {
            return Err(Error::ArgumentListTooLong);
        }
        if bytes.len() <= MAX_MESSAGE_BYTES / 2 {
            return Ok(Self::Inline(bytes.into()));
        }
        let memory = MemCap::allocate(bytes.len() as u64)?;
        memory.write(0, &bytes)?;
        Ok(Self::Lent { memory, len: bytes.len() as u32 })
    }

    pub fn unpack(&self) -> Result<Invocation> {
        match *self {
            Self::Inline(ref bytes) => Ok(wire::decode(bytes)?),
            Self::Lent { len, .. } if len as usize > MAX_INVOCATION_BYTES => {
                Err(Error::ArgumentListTooLong)
            }
            Self::Lent { ref memory, len } => {
                let mut bytes = vec![0; len as usize];
                memory.read(0, &mut bytes)?;
                Ok(wire::decode(&bytes)?)
            }
        }
    }
}
