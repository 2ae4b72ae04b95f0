//! What the guest's `bench`, and its peer on Linux, time by the guest's clock. Under `--icount`, a
//! nanosecond of that is an instruction.

use anyhow::{Context, Result};

use super::catalog::{Family, Nature};
use super::driven::{Method, Row};
use super::machine::{Machine, Needs};

pub const FAMILY: Family = Family {
    title: "the library OS",
    program: Some("bench"),
    benchmarks: || ROWS.iter().map(|row| Nature::Steady.of(row.0)).collect(),
    measure: |request, report| METHOD.measure(ROWS, request, report),
};

/// A sample is the median of many batches already.
const METHOD: Method = Method {
    needs: Needs { bench: true, ..Needs::NOTHING },
    setup: |_| Ok(()),
    counts: 1,
    boots: 3,
    times_per_boot: 1,
};

#[derive(PartialEq)]
struct Named(&'static str);

macro_rules! rows {
    ($($name:ident => $figure:expr,)*) => {
        &[$(Named(stringify!($name))),*]
    };
}

const ROWS: &[Named] = include!("../../../apps/bench/src/rows.rs");
const ROWS_ON_LINUX: &[Named] = include!("../../../apps/bench/linux/src/rows.rs");

impl Row for Named {
    fn name(&self) -> &'static str {
        self.0
    }

    fn is_on_linux(&self) -> bool {
        ROWS_ON_LINUX.contains(self)
    }

    /// A process of its own keeps a row from depending on those that ran before it.
    fn sample(&self, machine: &mut Machine) -> Result<u64> {
        let line = machine.ask(&format!("bench {} 2>&1", self.0))?;
        let figure = line.strip_prefix(self.0).and_then(|figure| figure.trim().parse().ok());
        figure.with_context(|| format!("bench printed {line:?}"))
    }
}
