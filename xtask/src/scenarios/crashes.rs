//! A crash names the program, its group, the cause and the source lines, and harms nobody else.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::driver::Run;

scenarios![a_panic, a_fault, a_stack_overflow];

fn a_panic() -> Result<()> {
    is_reported("panic", "panic")
}

fn a_fault() -> Result<()> {
    is_reported("fault", "page fault")
}

fn a_stack_overflow() -> Result<()> {
    is_reported("overflow", "stack overflow")
}

fn is_reported(crash: &str, cause: &str) -> Result<()> {
    let line = format!("on 2 guest-tests --crash {crash} || echo survived");
    let outcome = Run::line(&line).options("--with guest-tests").finish()?;
    let headline = ["guest-tests (group 2, PE ", &format!("crashed: {cause}")];
    let outcome = outcome.exits(0)?.prints("survived\n")?.says(&headline)?;

    let mut places = outcome.stderr.lines().filter_map(|line| line.trim().strip_prefix("at "));
    let place = places.find(|place| place.starts_with("apps/tests/"));
    let (file, line) =
        place.and_then(|place| place.split_once(':')).context(outcome.to_string())?;
    let source = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file))?;
    ensure!((1..=source.lines().count()).contains(&line.parse()?), "no such line\n{outcome}");
    ensure!(!outcome.stderr.contains("panicking"), "the backtrace has runtime noise\n{outcome}");
    Ok(())
}
