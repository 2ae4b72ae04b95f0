//! What the guest's `bench` times by the guest's clock. Under `--icount`, a nanosecond of that is an
//! instruction.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::report::{Report, System, Unit};
use crate::driver::{Outcome, Run};

/// No names stand for all.
pub fn measure(names: &[&str], report: &mut Report) -> Result<()> {
    for unit in Unit::ALL {
        let run = Run::line(&format!("bench {}", names.join(" "))).options("--with bench");
        let run = if unit == Unit::Instructions { run.options("--icount") } else { run };
        let mut command = run.into_command();
        let outcome = Outcome::of(command.stdin(Stdio::null()).stderr(Stdio::inherit()).spawn()?)?;
        ensure!(outcome.status.success(), "the benchmarks failed ({})", outcome.status);
        for line in outcome.text().lines() {
            let row =
                line.split_once(' ').and_then(|(name, it)| Some((name, it.trim().parse().ok()?)));
            let (name, figure) = row.with_context(|| format!("bench printed {line:?}"))?;
            report.record(name, System::Skerry, unit, figure);
        }
    }
    Ok(())
}
