//! The `skerry` command.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    skerry_cli::conclude(skerry_cli::Command::parse().execute())
}
