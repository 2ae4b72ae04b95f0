//! `cargo xtask bench`: what each operation costs, in instructions and in wall time.
//!
//! The guest's `bench` times operations by the guest's clock. It runs twice: under `--icount`,
//! where a nanosecond is an instruction, and then as users run the system.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use skerry_cli::Workspace;

use crate::driver::{self, Outcome, PROMPT, Run, Terminal};

/// The one benchmark that is timed from outside: from QEMU's start to the prompt.
const BOOT: &str = "boot";
const BOOTS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// Benchmarks to run [default: all]
    #[arg(value_name = "NAME", value_parser = name)]
    names: Vec<String>,

    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Install QEMU without asking, if it is missing
    #[arg(long, short)]
    yes: bool,
}

/// The cost of one operation.
#[derive(Serialize)]
struct Cost {
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    nanos: u64,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    driver::prepare();
    skerry_cli::ensure_qemu(options.yes)?;
    Workspace::find()?.guests(|name| name == "bench").build()?;

    let everything = options.names.is_empty();
    let (boot, in_guest): (Vec<_>, Vec<_>) =
        options.names.iter().map(String::as_str).partition(|&name| name == BOOT);
    let mut costs = Vec::new();
    if everything || !in_guest.is_empty() {
        let line = format!("bench {}", in_guest.join(" "));
        let counts = BTreeMap::from_iter(measure(Run::line(&line).options("--icount"))?);
        costs.extend(measure(Run::line(&line))?.into_iter().map(|(name, nanos)| {
            let instructions = counts.get(&name).copied();
            (name, Cost { instructions, nanos })
        }));
    }
    if everything || !boot.is_empty() {
        let mut times = (0..BOOTS).map(|_| time_boot()).collect::<Result<Vec<_>>>()?;
        times.sort();
        let nanos = times[BOOTS / 2].as_nanos() as u64;
        costs.push((BOOT.into(), Cost { instructions: None, nanos }));
    }

    print_table(&costs);
    if let Some(file) = &options.json {
        let json = serde_json::to_string_pretty(&BTreeMap::from_iter(costs))? + "\n";
        fs::write(file, json).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Names go into a shell line, so they must be plain words.
fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_plain && !text.is_empty()).then(|| text.into()).ok_or("no benchmark has such a name")
}

fn measure(run: Run) -> Result<Vec<(String, u64)>> {
    let mut command = run.options("--with bench").into_command();
    let outcome = Outcome::of(command.stdin(Stdio::null()).stderr(Stdio::inherit()).spawn()?)?;
    ensure!(outcome.status.success(), "the benchmarks failed ({})", outcome.status);
    let row = |line: &str| {
        let (name, figure) = line.split_once(' ')?;
        Some((name.to_owned(), figure.trim().parse().ok()?))
    };
    let checked_row = |line| row(line).with_context(|| format!("bench printed {line:?}"));
    outcome.text().lines().map(checked_row).collect()
}

fn time_boot() -> Result<Duration> {
    let mut terminal = Terminal::open(Run::shell().options("--verbose"))?;
    terminal.expect("skerry: starting")?;
    let started = Instant::now();
    terminal.expect(PROMPT)?;
    let took = started.elapsed();
    terminal.press("exit\r")?.wait()?;
    Ok(took)
}

fn print_table(costs: &[(String, Cost)]) {
    let width = costs.iter().map(|(name, _)| name.len()).fold("benchmark".len(), usize::max);
    println!("{:width$}  {:>12}  {:>10}", "benchmark", "instructions", "wall time");
    for (name, Cost { instructions, nanos }) in costs {
        let instructions = instructions.map_or("-".into(), |count| count.to_string());
        println!("{name:width$}  {instructions:>12}  {:>10.1?}", Duration::from_nanos(*nanos));
    }
}
