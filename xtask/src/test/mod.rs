//! `cargo xtask test`: every check that the project has, ending in one line of counts.

mod tally;

use std::io;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use skerry_cli::Workspace;

use self::tally::Tally;
use crate::driver::{self, Run};
use crate::kit::{self, Kit};
use crate::{scenarios, sim};

#[derive(clap::Args)]
pub struct Options {
    /// Run only this stage
    stage: Option<Stage>,

    /// Run only the tests whose name contains this
    filter: Option<String>,

    /// Install QEMU without asking, if it is missing
    #[arg(long, short)]
    yes: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// cargo test
    Host,
    /// rustfmt, rustdoc, and clippy for the host and the guests
    Lint,
    /// Random runs that reach every race, and the exhaustive search
    Sim,
    /// guest-tests, in one boot, and the packages that have tests for the guest
    Guest,
    /// The command line, end to end
    Scenarios,
    /// Installing, scaffolding and the tutorials
    Kit,
}

impl Stage {
    /// The stages of a round run side by side. In each pair, one keeps only one core busy.
    const ROUNDS: [&[Self]; 4] =
        [&[Self::Host], &[Self::Lint, Self::Guest], &[Self::Scenarios], &[Self::Kit, Self::Sim]];

    fn boots(self) -> bool {
        matches!(self, Self::Guest | Self::Scenarios | Self::Kit)
    }

    fn run(self, workspace: &Workspace, filter: &str) -> Tally {
        println!("\n== {self:?}");
        let (started, mut tally) = (Instant::now(), Tally::default());
        let built = if self.boots() { workspace.guests(|_| true).build() } else { Ok(()) };
        let ran = built.and_then(|()| match self {
            Self::Lint => lint(workspace, &mut tally),
            Self::Host => host(workspace, filter, &mut tally),
            Self::Sim => simulate(workspace, filter, &mut tally),
            Self::Guest => guest(workspace, filter, &mut tally),
            Self::Scenarios => run_scenarios(filter, &mut tally),
            Self::Kit => use_kit(workspace, filter, &mut tally),
        });
        if ran.is_err() {
            tally.record(&format!("{self:?}"), started.elapsed(), ran);
        }
        println!("== {self:?} took {:.0?}", started.elapsed());
        tally
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    driver::prepare();
    let (workspace, filter) = (&Workspace::find()?, options.filter.as_deref().unwrap_or_default());
    if options.stage.is_none_or(Stage::boots) {
        skerry_cli::ensure_qemu(options.yes)?;
    }
    if let Some(stage) = options.stage {
        return Ok(stage.run(workspace, filter).conclude());
    }

    // The guests build beside the first round. A stage that boots them builds again, which waits
    // for this and reports any error.
    let builds = workspace.guests(|_| true).cargo("build");
    thread::spawn(|| builds.into_iter().for_each(|(_, mut cargo)| _ = cargo.output()));
    let mut tally = Tally::default();
    for round in Stage::ROUNDS {
        thread::scope(|scope| {
            let start = |&stage: &Stage| scope.spawn(move || stage.run(workspace, filter));
            for stage in Vec::from_iter(round.iter().map(start)) {
                tally.add(stage.join().expect("a stage does not panic"));
            }
        });
    }
    Ok(tally.conclude())
}

/// Counts a command as one test, which passes if the command succeeds.
fn check(tally: &mut Tally, name: &str, command: &mut Command) {
    let started = Instant::now();
    let result = command.status().map_err(Into::into).and_then(|status| {
        ensure!(status.success(), "{command:?} failed");
        Ok(())
    });
    tally.record(name, started.elapsed(), result);
}

fn lint(workspace: &Workspace, tally: &mut Tally) -> Result<()> {
    let strictly = ["--quiet", "--", "--deny=warnings"];
    check(tally, "rustfmt", workspace.cargo().args(["fmt", "--all", "--check"]));
    let everything = ["clippy", "--workspace", "--all-targets"];
    check(tally, "clippy for the host", workspace.cargo().args(everything).args(strictly));
    let mut rustdoc = workspace.cargo();
    rustdoc.args(["doc", "--workspace", "--no-deps", "--quiet"]);
    check(tally, "rustdoc", rustdoc.env("CARGO_ENCODED_RUSTDOCFLAGS", "--deny=warnings"));
    for (name, mut command) in workspace.guests(|_| true).cargo("clippy") {
        check(tally, &format!("clippy for {name}"), command.args(strictly));
    }
    Ok(())
}

fn host(workspace: &Workspace, filter: &str, tally: &mut Tally) -> Result<()> {
    let mut cargo = workspace.cargo();
    cargo.args(["test", "--workspace", "--no-fail-fast", "--quiet"]);
    tally.follow("cargo test", cargo.args(["--", "--format=pretty", filter]))
}

fn simulate(workspace: &Workspace, filter: &str, tally: &mut Tally) -> Result<()> {
    for (name, argument) in [("random runs", "--every-race"), ("exhaustive search", "explore")] {
        if name.contains(filter) {
            check(tally, name, &mut sim::command(workspace, &[argument]));
        }
    }
    Ok(())
}

fn guest(workspace: &Workspace, filter: &str, tally: &mut Tally) -> Result<()> {
    let line = match filter {
        "" => "guest-tests".into(),
        filter => format!("guest-tests '{}'", filter.replace('\'', r"'\''")),
    };
    guest_suite("guest-tests", Run::line(&line).options("--with guest-tests"), tally)?;
    for binary in workspace.programs().filter(|binary| binary.has_tests) {
        let run = Run::shell().option("--test", &binary.name).option("--filter", filter);
        guest_suite(&binary.name, run, tally)?;
    }
    Ok(())
}

fn guest_suite(name: &str, run: Run, tally: &mut Tally) -> Result<()> {
    let mut command = run.into_command();
    // Many tests crash a program on purpose, so the reports matter only if one has failed.
    let (log, failed_before) = (tempfile::NamedTempFile::new()?, tally.failures());
    tally.follow(name, command.stdin(Stdio::null()).stderr(log.reopen()?))?;
    if tally.failures() > failed_before {
        io::copy(&mut log.as_file(), &mut io::stderr())?;
    }
    Ok(())
}

/// One at a time on each of the host's cores, up to a number of machines that fits in memory.
fn run_scenarios(filter: &str, tally: &mut Tally) -> Result<()> {
    const MAX_MACHINES: usize = 4;
    let waiting = Mutex::new(scenarios::all().filter(|scenario| scenario.name().contains(filter)));
    let tally = Mutex::new(tally);
    let work = || {
        while let Some(scenario) = { waiting.lock().unwrap().next() } {
            let started = Instant::now();
            let result = (scenario.run)();
            tally.lock().unwrap().record(scenario.name(), started.elapsed(), result);
        }
    };
    let workers = thread::available_parallelism()?.get().min(MAX_MACHINES);
    thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
    Ok(())
}

/// One at a time, since each waits for cargo.
fn use_kit(workspace: &Workspace, filter: &str, tally: &mut Tally) -> Result<()> {
    let started = Instant::now();
    let kit = Kit::install(workspace)?;
    tally.record("cargo install, and dist", started.elapsed(), Ok(()));
    for (name, check) in kit::CHECKS.into_iter().filter(|(name, _)| name.contains(filter)) {
        let started = Instant::now();
        let result = check(&kit);
        tally.record(name, started.elapsed(), result);
    }
    Ok(())
}
