//! `cargo xtask stress`: boots hostile programs beside honest clients, on several vCPUs and then in
//! virtual time. The guest's conductor gives the verdict, unless the system dies or hangs first.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::driver::Run;

const DEFAULT_SYSTEM: &str = include_str!("../../../system.toml");
const PROGRAMS: &str = include_str!("../../../apps/stress/programs.toml");
/// How the conductor's lines begin in the log.
const CONDUCTOR: &str = "[stress@1] ";
/// The guest has hung if it takes ten times its length, and this much more.
const GRACE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Options {
    /// About how long the two boots run together
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = minutes)]
    minutes: f64,

    /// Decides what the programs do, and who is killed [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Make only one of the two boots
    #[arg(long, value_enum, value_name = "CLOCK")]
    only: Option<Clock>,

    /// Build incrementally and with little optimisation
    #[arg(long)]
    quick: bool,

    /// Bring about a fault, to see that its check fails
    #[arg(long, value_enum, value_name = "FAULT", hide = true)]
    sabotage: Option<Sabotage>,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Clock {
    /// Four vCPUs
    Real,
    /// Virtual time, in which a seed repeats exactly
    Virtual,
}

#[derive(ValueEnum, Clone, Copy)]
enum Sabotage {
    Answer,
    Error,
    Stall,
    Service,
    Session,
    Memory,
    Coverage,
    Hang,
}

fn minutes(text: &str) -> Result<f64, &'static str> {
    let minutes = text.parse().ok().filter(|minutes| (0.0..=10_000.0).contains(minutes));
    minutes.ok_or("expected a number of minutes from 0 to 10000")
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let folder = tempfile::Builder::new().prefix("skerry-stress-").tempdir()?;
    let (services, _) = DEFAULT_SYSTEM.split_once("[program.sh]").context("no shell")?;
    fs::write(folder.path().join("system.toml"), [services, PROGRAMS].concat())?;
    for clock in [Clock::Real, Clock::Virtual] {
        if options.only.is_none_or(|only| only == clock)
            && !boot(options, seed, clock, folder.path())?
        {
            eprintln!("The whole log is {}. To repeat this:", folder.keep().join("log").display());
            let quick = if options.quick { " --quick" } else { "" };
            let (minutes, clock) = (options.minutes, word(clock));
            eprintln!(
                "    cargo xtask stress --minutes {minutes} --seed {seed} --only {clock}{quick}"
            );
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns whether all was well.
fn boot(options: &Options, seed: u64, clock: Clock, folder: &Path) -> Result<bool> {
    let half = Duration::from_secs_f64(options.minutes * 30.0);
    // The run's length, the unit of its pauses, and how long anything may take, by the guest's clock.
    let (machine, times) = match clock {
        Clock::Real => {
            ("--cpus 4".into(), [half, Duration::from_millis(20), Duration::from_secs(60)])
        }
        Clock::Virtual => (
            format!("--virtual-time --seed {seed} --cost jitter=2000"),
            [half / 100, Duration::from_micros(500), Duration::from_secs(1)],
        ),
    };
    let times = times.map(|time| time.as_micros().to_string());
    let plan = [seed.to_string()].into_iter().chain(times).chain(options.sabotage.map(word));
    let run = Run::line(&plan.collect::<Vec<_>>().join(" "))
        .option("--system", folder.join("system.toml"))
        .options(&machine)
        .options(if options.quick { "--with stress --quick" } else { "--with stress" })
        .timeout((half * 10 + GRACE).as_secs() as u32);

    println!("seed {seed} in {} time", word(clock));
    let start = Instant::now();
    let mut launcher = run.into_command().stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
    let log = BufReader::new(launcher.stderr.take().context("standard error is piped")?);
    follow(log, fs::File::create(folder.join("log"))?)?;
    let status = launcher.wait()?;
    let verdict = match status.code() {
        Some(0) => "passed",
        Some(124) => "FAILED: the system hung",
        Some(125) => "FAILED: the system died",
        _ => "FAILED",
    };
    println!("{verdict} after {:.0} s", start.elapsed().as_secs_f64());
    Ok(status.success())
}

/// Saves the log, and shows the conductor's lines, the launcher's, and crashes that nobody meant.
fn follow(log: impl BufRead, mut saved: impl std::io::Write) -> Result<()> {
    let mut is_shown = true;
    for line in log.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        writeln!(saved, "{line}")?;
        // A crash's further lines are indented.
        if !line.starts_with(' ') {
            is_shown = !["[", "rogue-", "peer"].iter().any(|start| line.starts_with(start));
        }
        match line.strip_prefix(CONDUCTOR) {
            Some(said) => println!("  {said}"),
            None if is_shown => eprintln!("{line}"),
            None => {}
        }
    }
    Ok(())
}

fn word(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().into()
}
