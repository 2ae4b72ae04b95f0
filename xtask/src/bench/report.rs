//! The figures, as a table and as JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Skerry,
    Linux,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Instructions,
    Nanos,
}

impl Unit {
    pub const ALL: [Self; 2] = [Self::Instructions, Self::Nanos];
}

/// The cost of one operation.
#[derive(Default, Serialize)]
struct Cost {
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    nanos: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    linux_instructions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    linux_nanos: Option<u64>,
}

/// In the order in which they were first measured.
#[derive(Default)]
pub struct Report(Vec<(String, Cost)>);

impl Report {
    pub fn record(&mut self, name: &str, system: System, unit: Unit, figure: u64) {
        let position = self.0.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
            self.0.push((name.into(), Cost::default()));
            self.0.len() - 1
        });
        let cost = &mut self.0[position].1;
        *match (system, unit) {
            (System::Skerry, Unit::Instructions) => &mut cost.instructions,
            (System::Skerry, Unit::Nanos) => &mut cost.nanos,
            (System::Linux, Unit::Instructions) => &mut cost.linux_instructions,
            (System::Linux, Unit::Nanos) => &mut cost.linux_nanos,
        } = Some(figure);
    }

    pub fn write_json(&self, file: &Path) -> Result<()> {
        let costs = BTreeMap::from_iter(self.0.iter().map(|(name, cost)| (name, cost)));
        let json = serde_json::to_string_pretty(&costs)? + "\n";
        fs::write(file, json).with_context(|| format!("cannot write {}", file.display()))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let has_linux = self.0.iter().any(|(_, cost)| cost.linux_nanos.is_some());
        let width = self.0.iter().map(|(name, _)| name.len()).fold("benchmark".len(), usize::max);
        let mut row = |name: &str, cells: [Option<String>; 6]| {
            write!(f, "{name:width$}")?;
            for (column, cell) in cells.iter().enumerate() {
                if has_linux || column % 3 == 0 {
                    let width = if column % 3 == 2 { 6 } else { 12 };
                    write!(f, "  {:>width$}", cell.as_deref().unwrap_or("-"))?;
                }
            }
            writeln!(f)
        };
        let titles = ["instructions", "Linux", "ratio", "wall time", "Linux", "ratio"];
        row("benchmark", titles.map(|title| Some(title.into())))?;
        for (name, cost) in &self.0 {
            let count = |figure: Option<u64>| figure.map(|count| count.to_string());
            let time =
                |figure: Option<u64>| figure.map(|it| format!("{:.1?}", Duration::from_nanos(it)));
            let ratio = |own: Option<u64>, linux: Option<u64>| {
                Some(format!("{:.2}×", linux? as f64 / own? as f64))
            };
            let &Cost { instructions, nanos, linux_instructions, linux_nanos } = cost;
            row(
                name,
                [
                    count(instructions),
                    count(linux_instructions),
                    ratio(instructions, linux_instructions),
                    time(nanos),
                    time(linux_nanos),
                    ratio(nanos, linux_nanos),
                ],
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linux_has_columns_and_keys_only_where_it_was_measured() {
        let mut report = Report::default();
        report.record("get", System::Skerry, Unit::Nanos, 2000);
        assert_eq!(
            report.to_string().split_whitespace().skip(4).collect::<Vec<_>>(),
            ["get", "-", "2.0µs"]
        );
        report.record("get", System::Linux, Unit::Nanos, 3000);
        assert!(report.to_string().ends_with("3.0µs   1.50×\n"));
        let json = serde_json::to_string(&report.0[0].1).unwrap();
        assert_eq!(json, r#"{"nanos":2000,"linux_nanos":3000}"#);
    }
}
