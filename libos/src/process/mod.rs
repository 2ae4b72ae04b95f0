//! Processes.
//!
//! A process belongs to the spawner of its group and not to its parent, so it can outlive that.
//! It is granted what the program in the system description that it descends from was granted,
//! unless it is [bare](Command::bare).

mod command;
#[doc(hidden)]
pub mod kin;
#[doc(hidden)]
mod protocol;
mod worker;

use alloc::rc::Rc;

pub use command::{Command, Output};
#[doc(hidden)]
pub use protocol::*;
pub use worker::{Worker, serve_parent};

pub use crate::abi::VpeId;
pub use crate::abi::syscall::ExitStatus;
use crate::abi::syscall::Syscall;
use crate::abi::{self, GroupId};
use crate::cap::{Capability, Name};
pub use crate::io::Stdio;
use crate::runtime::Termination;
use crate::time::Instant;
use crate::wait::Pending;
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
    spawner_of(id)?.kill(id)
}

/// The session with the spawner of the group that `id` runs in.
#[doc(hidden)]
pub fn spawner_of(id: VpeId) -> Result<Rc<SpawnerClient>> {
    let topology = system::topology();
    let group = topology.group_ids().find(|&group| topology.pes_of(group).any(|pe| pe == id.pe()));
    spawner(group.ok_or(Error::NoSuchProcess)?)
}

/// The session with the spawner of `group`, which is opened once.
fn spawner(group: GroupId) -> Result<Rc<SpawnerClient>> {
    let known = context::with(|context| {
        context
            .spawners
            .borrow()
            .iter()
            .find(|(other, _)| *other == group)
            .map(|(_, spawner)| spawner.clone())
    });
    match known {
        Some(spawner) if spawner.session().as_cap().describe().is_ok() => return Ok(spawner),
        // It has been restarted.
        Some(_) => {
            context::with(|it| it.spawners.borrow_mut().retain(|(other, _)| *other != group))
        }
        None => {}
    }
    let session = Name::granted("spawner")?.connect(Some(group)).map_err(|error| match error {
        Error::System(abi::Error::NoInstance) => {
            Error::other(format_args!("group {group} has no spawner"))
        }
        error => error,
    })?;
    let spawner = Rc::new(SpawnerClient::from(session));
    context::with(|context| context.spawners.borrow_mut().push((group, spawner.clone())));
    Ok(spawner)
}

/// A process that this program started. Dropping it leaves the process running, unless
/// [`Command::kill_on_drop`] was set.
///
/// ```no_run
/// # use skerry::{prelude::*, process::Command};
/// # fn example() -> Result<()> {
/// let child = Command::new("sleep").arg("1000").spawn()?;
/// child.kill()?;
/// assert!(!child.wait()?.success());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Child {
    id: VpeId,
    pub(crate) process: ProcessClient,
    kill_on_drop: bool,
}

/// The spawner would kill it too, but without anybody waiting for that.
impl Drop for Child {
    fn drop(&mut self) {
        if self.kill_on_drop {
            _ = self.kill();
        }
    }
}

impl Child {
    /// Its id, as `ps` shows it.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, process::Child};
    /// # fn example(child: Child) -> Result<()> {
    /// println!("started {}", child.id());
    /// # Ok(()) }
    /// ```
    pub fn id(&self) -> VpeId {
        self.id
    }

    /// Waits until it has ended and all that it held is revoked.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, process::Child};
    /// # fn example(child: Child) -> Result<()> {
    /// println!("it {}", child.wait()?);
    /// # Ok(()) }
    /// ```
    pub fn wait(&self) -> Result<ExitStatus> {
        self.process.wait()
    }

    /// Starts that wait, so that the program can [wait](crate::wait::any) for other things too.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, process::Child, time::*, wait};
    /// # fn example(child: Child) -> Result<()> {
    /// let ended = child.start_wait()?;
    /// wait::any(&[&ended], Some(Instant::now() + Duration::from_secs(5)))?;
    /// # Ok(()) }
    /// ```
    pub fn start_wait(&self) -> Result<Pending<ExitStatus>> {
        // On a session of its own, the call ends and frees its slot as soon as it is dropped.
        ProcessClient::from(self.process.session().duplicate()?).start().wait()
    }

    /// How it ended, if it has.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, process::Child};
    /// # fn example(child: Child) -> Result<()> {
    /// let is_running = child.try_wait()?.is_none();
    /// # Ok(()) }
    /// ```
    pub fn try_wait(&self) -> Result<Option<ExitStatus>> {
        self.process.status()
    }

    /// When it ended, if it has.
    #[doc(hidden)]
    pub fn ended_at(&self) -> Result<Option<Instant>> {
        self.process.ended_at()
    }

    /// Kills it, unless it has ended.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, process::Child};
    /// # fn example(child: Child) -> Result<()> {
    /// child.kill()?;
    /// # Ok(()) }
    /// ```
    pub fn kill(&self) -> Result<()> {
        self.process.kill()
    }
}
