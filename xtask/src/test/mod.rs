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

pub fn run(options: &Options) -> Result<ExitCode> {
    driver::prepare();
    let workspace = Workspace::find()?;
    let stages = Stage::value_variants().iter().copied();
    let stages: Vec<_> = stages.filter(|&it| options.stage.is_none_or(|only| only == it)).collect();
    let boots = |stage: &Stage| matches!(stage, Stage::Guest | Stage::Scenarios | Stage::Kit);
    if stages.iter().any(boots) {
        skerry_cli::ensure_qemu(options.yes)?;
    }

    // One crate at a time leaves a core idle, so the guests build beside the stages before theirs.
    // The first stage that boots them builds again, which waits for this and reports any error.
    if stages.len() > 1 {
        let builds = workspace.guests(|_| true).cargo("build");
        thread::spawn(|| builds.into_iter().for_each(|(_, mut cargo)| _ = cargo.output()));
    }

    let filter = options.filter.as_deref().unwrap_or_default();
    let mut tally = Tally::default();
    for stage in stages {
        println!("\n== {stage:?}");
        let started = Instant::now();
        let built = if boots(&stage) { workspace.guests(|_| true).build() } else { Ok(()) };
        let ran = built.and_then(|()| match stage {
            Stage::Lint => lint(&workspace, &mut tally),
            Stage::Host => host(&workspace, filter, &mut tally),
            Stage::Sim => simulate(&workspace, filter, &mut tally),
            Stage::Guest => guest(&workspace, filter, &mut tally),
            Stage::Scenarios => run_scenarios(filter, &mut tally),
            Stage::Kit => use_kit(&workspace, filter, &mut tally),
        });
        if ran.is_err() {
            tally.record(&format!("{stage:?}"), started.elapsed(), ran);
        }
        println!("== {stage:?} took {:.0?}", started.elapsed());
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
