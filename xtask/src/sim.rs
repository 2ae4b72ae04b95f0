//! `cargo xtask sim`: builds the simulator with optimisations, and hands it the arguments.

use std::ffi::{OsStr, OsString};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use skerry_cli::Workspace;

#[derive(clap::Args)]
pub struct Options {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn command(workspace: &Workspace, arguments: &[impl AsRef<OsStr>]) -> Command {
    let mut cargo = workspace.cargo();
    cargo.args(["run", "--profile=sim", "--package=skerry-sim", "--"]).args(arguments);
    cargo
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut command = command(&Workspace::find()?, &options.arguments);
    // A path among the arguments starts where the user is.
    let status = command.current_dir(".").status().context("cannot run cargo")?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
