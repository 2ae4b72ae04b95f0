//! From the entry point to `main`, and from there to the exit.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem::take;

use serde::{Deserialize, Serialize};

use crate::abi::boot::{Topology, init_caps};
use crate::abi::log::Level;
use crate::abi::object::Kind;
use crate::abi::system::{Mount, System};
use crate::abi::{GroupId, NameId, PeId, Selector, VpeId, wire};
use crate::cap::{Cap, Selectors};
use crate::io::Wiring;
use crate::process::{self, ExitCode};
use crate::{Result, context, env, sys};

/// What a loader tells a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Startup {
    pub id: VpeId,
    pub group: GroupId,
    pub topology: Topology,
    pub boot_unix_nanos: u64,
    /// Every service name of the system, granted or not, by number.
    pub names: Vec<String>,
    pub mounts: Vec<Mount>,
    pub invocation: Invocation,
    pub stdio: [Wiring; 3],
    pub log: Level,
    /// The capabilities that the loader gave it, by label.
    pub grants: Vec<(String, Selector, Kind)>,
    /// No selector from this one on is in use.
    pub first_free: Selector,
    /// The instances of services that init starts again when they fail.
    pub restarted: Vec<(NameId, GroupId)>,
    /// What a test binary runs in this VPE.
    pub function: Option<sys::Function>,
}

impl Startup {
    /// What a loader would have told the program that a kernel starts, had it had one.
    pub fn of_first_program(
        name: &str,
        system: &System,
        grants: &[(&str, Selector, Kind)],
    ) -> Self {
        let grants = grants.iter().map(|&(label, selector, kind)| (label.into(), selector, kind));
        Self {
            id: VpeId::new(PeId(1), 0),
            group: GroupId(0),
            topology: system.topology,
            boot_unix_nanos: system.boot_unix_nanos,
            names: system.names.clone(),
            mounts: Vec::new(),
            invocation: Invocation { args: [name.into()].into(), ..Invocation::default() },
            stdio: [Wiring::Null, Wiring::Log, Wiring::Log],
            log: Level::Info,
            grants: grants.collect(),
            first_free: init_caps::FIRST_FREE,
            restarted: Vec::new(),
            function: None,
        }
    }
}

/// What a parent tells a child.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    /// The first is the program's name.
    pub args: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub directory: String,
}

/// What `main` may return.
#[diagnostic::on_unimplemented(
    message = "a program cannot end with `{Self}`",
    note = "return `()`, an `ExitCode`, or a `skerry::Result` of either"
)]
pub trait Termination {
    fn report(self) -> ExitCode;
}

impl Termination for () {
    fn report(self) -> ExitCode {
        ExitCode::SUCCESS
    }
}

impl Termination for ExitCode {
    fn report(self) -> ExitCode {
        self
    }
}

impl<T: Termination> Termination for Result<T> {
    fn report(self) -> ExitCode {
        self.map(T::report).unwrap_or_else(|error| {
            crate::eprintln!("{}: {error}", env::args().next().unwrap_or_default());
            ExitCode::FAILURE
        })
    }
}

pub fn run<T: Termination>(main: fn() -> T) -> ! {
    run_with(wire::decode(sys::startup()).expect("the loader wrote a start-up block"), main)
}

/// For init, which has no loader to write its start-up block.
pub fn run_with<T: Termination>(startup: Startup, main: impl FnOnce() -> T) -> ! {
    adopt(startup);
    finish(main)
}

/// Runs `main` in a program that has started, and exits.
pub(crate) fn finish<T: Termination>(main: impl FnOnce() -> T) -> ! {
    process::exit(main().report())
}

fn adopt(mut startup: Startup) {
    context::with(|context| {
        let mut selectors = Selectors::starting_at(startup.first_free);
        startup.grants.iter().for_each(|&(_, selector, _)| selectors.note_taken(selector));
        context.selectors.replace(selectors);
        let grants = take(&mut startup.grants).into_iter();
        context.grants.replace(
            grants.map(|(label, selector, kind)| (label, Cap::adopt(selector, kind))).collect(),
        );
        context.variables.replace(take(&mut startup.invocation.variables));
        context.directory.replace(take(&mut startup.invocation.directory));
        context.startup.get_or_init(|| startup);
    });
}
