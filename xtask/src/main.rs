//! Repository tasks, run as `cargo xtask TASK`.

use std::process::ExitCode;

use clap::Parser;

/// Builds, boots, tests and measures Skerry
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    #[command(flatten)]
    Skerry(skerry_cli::Command),
}

fn main() -> ExitCode {
    skerry_cli::conclude(match Task::parse() {
        Task::Skerry(command) => command.execute(),
    })
}
