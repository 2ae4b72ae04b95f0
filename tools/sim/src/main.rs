//! The `cargo xtask sim` command.

mod command;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use command::{Outcome, costs, explore, mutants, replay, runs};

/// Checks the capability protocol on the shipped kernel
///
/// Without a command, it plays seeded random runs. It exits with 1 if an invariant is violated,
/// and with 2 if it could not do its job.
#[derive(Parser)]
#[command(bin_name = "cargo xtask sim", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    runs: runs::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Visit every interleaving of a few operations on every small tree
    Explore(explore::Options),
    /// Break the protocol in many ways, and check that each is caught
    Mutants(mutants::Options),
    /// Count the messages and rounds that revoking a large tree takes
    Costs(costs::Options),
    /// Take the steps of a saved failure again
    Replay { file: PathBuf },
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match arguments.command {
        None => runs::execute(&arguments.runs),
        Some(Command::Explore(options)) => explore::execute(&options),
        Some(Command::Mutants(options)) => mutants::execute(&options),
        Some(Command::Costs(options)) => costs::execute(&options),
        Some(Command::Replay { file }) => replay(&file),
    };
    match outcome {
        Ok(Outcome::Passed) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
