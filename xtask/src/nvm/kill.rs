//! `cargo xtask soak files`: QEMU is killed while it writes to /data, again and again.

use std::hash::{BuildHasher, RandomState};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use skerry_nvm::PersistLevel;

use super::{Victim, probe_line};
use crate::driver;
use crate::scenarios::fixtures::Folder;

/// The longest that the load runs, or that a boot gets, before the kill.
const MAX_DELAY_MICROS: u64 = 300_000;

#[derive(clap::Args)]
pub struct Options {
    /// How many kills happen under load. After every fourth, another hits the next boot
    #[arg(value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    kills: u32,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    driver::prepare();
    let progress = |kill, steps| eprint!("\rkill {kill} of {}, {steps} steps done", options.kills);
    let survived = survive(options.kills, progress);
    eprintln!();
    Ok(match survived {
        Ok(steps) => {
            println!("{} kills lost none of {steps} acknowledged steps", options.kills);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("FAILED: {error:#}");
            ExitCode::FAILURE
        }
    })
}

/// Each boot audits the files before it writes. Returns how many steps were acknowledged.
pub fn survive(kills: u32, progress: impl Fn(u32, u64)) -> Result<u64> {
    let (folder, random) = (Folder::new()?, RandomState::new());
    let state = folder.path().join("state");
    let boot = |persist, action, acknowledged| {
        let line = format!("nvm-probe {action} /data {acknowledged}");
        probe_line(&folder, persist, &line).map(|run| run.option("--state", &state))
    };
    let mut acknowledged = 0;
    for (kill, persist) in (1..=kills).zip(PersistLevel::ALL.into_iter().cycle()) {
        for under_load in [true, false].into_iter().filter(|&loaded| loaded || kill % 4 == 0) {
            let delay = random.hash_one((kill, under_load)) % MAX_DELAY_MICROS;
            let victim = Victim::start(boot(persist, "churn", acknowledged)?)?;
            let victim = if under_load { victim.once_printing() } else { Ok(victim) };
            let outcome = victim
                .and_then(|it| it.kill_after(|| thread::sleep(Duration::from_micros(delay))))
                .with_context(|| format!("at kill {kill}"))?;
            let text = outcome.text();
            let whole_lines = text.rsplit_once('\n').map_or("", |(lines, _)| lines);
            acknowledged = whole_lines.lines().last().map_or(Ok(acknowledged), str::parse)?;
        }
        progress(kill, acknowledged);
    }
    ensure!(acknowledged >= kills.into(), "the load did not run");
    boot(PersistLevel::default(), "audit", acknowledged)?.finish()?.exits(0)?;
    for words in ["nvm verify", "fs check"] {
        driver::on_state(words, &state)?.exits(0)?;
    }
    Ok(acknowledged)
}
