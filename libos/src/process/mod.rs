//! Processes.
//!
//! A process belongs to the spawner of its group and not to its parent, so it can outlive that.
//! It is granted what the program in the system description that it descends from was granted,
//! unless it is [bare](Command::bare).

mod child;
mod command;
#[doc(hidden)]
pub mod kin;
mod link;
#[doc(hidden)]
mod protocol;
mod worker;

use alloc::rc::Rc;

pub use child::Child;
pub use command::{Command, Output};
pub(crate) use link::Link;
#[doc(hidden)]
pub use protocol::*;
pub use worker::{Worker, serve_parent};

use crate::abi::GroupId;
pub use crate::abi::VpeId;
pub use crate::abi::syscall::ExitStatus;
use crate::abi::syscall::Syscall;
use crate::cap::Capability;
pub use crate::io::Stdio;
use crate::runtime::Termination;
use crate::{Error, Result, context, sys, system};

/// What a program exits with.
///
/// ```no_run
/// # use skerry::{env, prelude::*, process::ExitCode};
/// # fn example() -> Result<()> {
/// fn main() -> ExitCode {
///     if env::args().len() == 2 { ExitCode::SUCCESS } else { ExitCode(2) }
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExitCode(pub u8);

impl ExitCode {
    /// Status 0.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, process, process::ExitCode};
    /// # fn example() -> Result<()> {
    /// process::exit(ExitCode::SUCCESS)
    /// # }
    /// ```
    pub const SUCCESS: Self = Self(0);
    /// Status 1.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, process, process::ExitCode};
    /// # fn example() -> Result<()> {
    /// process::exit(ExitCode::FAILURE)
    /// # }
    /// ```
    pub const FAILURE: Self = Self(1);
}

impl From<u8> for ExitCode {
    fn from(code: u8) -> Self {
        Self(code)
    }
}

/// Ends this program, without running destructors. Its kernel revokes all that it holds.
///
/// ```no_run
/// # use skerry::{prelude::*, process};
/// # fn example() -> Result<()> {
/// process::exit(2)
/// # }
/// ```
pub fn exit(code: impl Into<ExitCode>) -> ! {
    let (code, synced) = (code.into(), crate::fs::sync_before_exit().report());
    let ExitCode(code) = if code == ExitCode::SUCCESS { synced } else { code };
    let result = sys::syscall(&Syscall::Exit { code });
    unreachable!("an exit has no reply, and got {result:?}")
}

/// This program's own id.
///
/// ```no_run
/// # use skerry::{prelude::*, process};
/// # fn example() -> Result<()> {
/// let scratch = format!("/tmp/scratch-{}", process::id());
/// # Ok(()) }
/// ```
pub fn id() -> VpeId {
    context::startup(|startup| startup.id)
}

/// Kills a process that descends from the same program in the system description as this one.
///
/// ```no_run
/// # use skerry::{prelude::*, process, process::Child};
/// # fn example(child: Child) -> Result<()> {
/// process::kill(child.id())?;
/// # Ok(()) }
/// ```
pub fn kill(id: VpeId) -> Result<()> {
    Link::reconnecting(group_of(id)?, |link| link.spawner.kill(id))
}

/// The session with the spawner of the group that `id` runs in.
#[doc(hidden)]
pub fn spawner_of(id: VpeId) -> Result<Rc<SpawnerClient>> {
    Link::reconnecting(group_of(id)?, |link| {
        link.spawner.session().as_cap().describe().map(|_| link.spawner.clone())
    })
}

fn group_of(id: VpeId) -> Result<GroupId> {
    let topology = system::topology();
    let group = topology.group_ids().find(|&group| topology.pes_of(group).any(|pe| pe == id.pe()));
    group.ok_or(Error::NoSuchProcess)
}
