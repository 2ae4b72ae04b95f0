//! `cargo xtask soak linux`: larger programs than the scenarios have time for, and more kills.

use std::process::ExitCode;

use anyhow::Result;

use super::{Programs, kill};
use crate::driver;

const KILLS: u32 = 12;

type Check = (&'static str, fn() -> Result<()>);

const CHECKS: [Check; 7] = [
    ("git", || compare(&["git"], &["git"], "sh $SOURCES/git.sh")),
    ("make", || compare(&["make", "busybox"], &["make", "busybox"], "sh $SOURCES/make.sh")),
    ("python", python),
    ("bash", || compare(&["bash"], &["bash"], "bash $SOURCES/bash.sh")),
    ("tar", || compare(&["tar", "xz-utils"], &["tar", "xz"], "sh $SOURCES/tar.sh")),
    ("perl", || compare(&["perl-base"], &["perl"], "perl $SOURCES/perl.pl")),
    ("kills", || kill::survive(KILLS)),
];

#[derive(clap::Args)]
pub struct Options {
    /// The checks to run [default: all]
    #[arg(value_name = "NAME", value_parser = CHECKS.map(|(name, _)| name))]
    names: Vec<String>,
}

fn compare(packages: &[&str], names: &[&str], line: &str) -> Result<()> {
    Programs::new(packages, names)?.compare(line)?.says_nothing().map(drop)
}

fn python() -> Result<()> {
    const LINE: &str = "python3.11 $SOURCES/python.py";
    let packages = ["python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib"];
    let programs = Programs::new(&packages, &["python3.11"])?;
    let library =
        format!("{}:/usr/lib/python3.11", programs.debian.path("usr/lib/python3.11").display());
    let expected = programs.on_host(LINE)?;
    programs.in_guest(LINE)?.option("--add", library).finish()?.gives(expected)
}

pub fn run(options: &Options) -> Result<ExitCode> {
    driver::prepare();
    let mut code = ExitCode::SUCCESS;
    for (name, check) in CHECKS {
        if !options.names.is_empty() && !options.names.iter().any(|wanted| wanted == name) {
            continue;
        }
        match check() {
            Ok(()) => println!("{name}: ok"),
            Err(error) => {
                println!("{name}: FAILED: {error:#}");
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
