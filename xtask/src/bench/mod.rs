//! `cargo xtask bench`: what each operation costs, in instructions and in wall time.
//!
//! Everything runs twice: under `--icount` for instructions, and then as users run the system.
//! The guest's `bench` times its own operations. The rest is driven from the host, in the same way
//! for Skerry and for Linux.

mod boot;
mod driven;
mod guest;
mod kv;
mod linux;
mod machine;
mod monitor;
mod programs;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use skerry_cli::Workspace;

use self::report::Report;
use crate::driver;

#[derive(clap::Args)]
pub struct Options {
    /// Benchmarks to run [default: all]
    #[arg(value_name = "NAME", value_parser = name)]
    names: Vec<String>,

    /// Also measure Debian's Linux in the same QEMU, where it can do the same, and print ratios
    #[arg(long)]
    vs_linux: bool,

    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Install QEMU without asking, if it is missing
    #[arg(long, short)]
    yes: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    driver::prepare();
    skerry_cli::ensure_qemu(options.yes)?;
    let Options { names, vs_linux, .. } = options;
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let driven = || kv::rows().chain(programs::rows());
    let is_driven = |name: &str| name == boot::NAME || driven().any(|row| row.name() == name);
    let in_guest: Vec<_> = names.iter().map(String::as_str).filter(|it| !is_driven(it)).collect();

    let mut report = Report::default();
    if names.is_empty() || !in_guest.is_empty() {
        Workspace::find()?.guests(|name| name == "bench").build()?;
        guest::measure(&in_guest, &mut report)?;
    }
    for family in [Vec::from_iter(kv::rows()), Vec::from_iter(programs::rows())] {
        let rows: Vec<_> = family.into_iter().filter(|row| is_wanted(row.name())).collect();
        driven::measure(&rows, *vs_linux, &mut report)?;
    }
    if is_wanted(boot::NAME) {
        boot::measure(*vs_linux, &mut report)?;
    }

    print!("{report}");
    options.json.iter().try_for_each(|file| report.write_json(file))?;
    Ok(ExitCode::SUCCESS)
}

/// Names go into a shell line, so they must be plain words.
fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_plain && !text.is_empty()).then(|| text.into()).ok_or("no benchmark has such a name")
}

fn median(mut figures: Vec<u64>) -> u64 {
    figures.sort_unstable();
    figures[figures.len() / 2]
}
