//! The figures, as a table and as JSON.

use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum System {
    Skerry,
    Linux,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Instructions,
    Nanos,
    Bytes,
}

impl Unit {
    pub const PER_OPERATION: [Self; 2] = [Self::Instructions, Self::Nanos];
}

/// The cost of one operation, or a size.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Cost {
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nanos: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    linux_instructions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    linux_nanos: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
}

impl Cost {
    /// Skerry's figure that is no time.
    pub fn count(&self) -> Option<u64> {
        self.instructions.or(self.bytes)
    }
}

pub struct Report(Vec<(String, Cost)>);

impl Report {
    /// A row for each name, with no figures yet.
    pub fn of(names: &[String]) -> Self {
        Self(names.iter().map(|name| (name.clone(), Cost::default())).collect())
    }

    /// Drops a figure that has no row, as one that came along with others.
    pub fn record(&mut self, name: &str, system: System, unit: Unit, figure: u64) {
        let Some((_, cost)) = self.0.iter_mut().find(|(other, _)| other == name) else { return };
        *match (system, unit) {
            (System::Skerry, Unit::Instructions) => &mut cost.instructions,
            (System::Skerry, Unit::Nanos) => &mut cost.nanos,
            (System::Linux, Unit::Instructions) => &mut cost.linux_instructions,
            (System::Linux, Unit::Nanos) => &mut cost.linux_nanos,
            (_, Unit::Bytes) => &mut cost.bytes,
        } = Some(figure);
    }

    pub fn costs(&self) -> impl Iterator<Item = (&str, Cost)> {
        self.0.iter().map(|(name, cost)| (&**name, *cost))
    }

    pub fn write_json(&self, file: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        fs::write(file, json).with_context(|| format!("cannot write {}", file.display()))
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.costs())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = |figure: Option<u64>| figure.map(|count| count.to_string());
        let time = |nanos: Option<u64>| nanos.map(|it| format!("{:.1?}", Duration::from_nanos(it)));
        let ratio = |own: Option<u64>, linux: Option<u64>| {
            Some(format!("{:.2}×", linux? as f64 / own? as f64))
        };
        let rows = self.costs().map(|(name, cost)| {
            let Cost { instructions, nanos, linux_instructions, linux_nanos, bytes } = cost;
            let cells = [
                count(instructions),
                count(linux_instructions),
                ratio(instructions, linux_instructions),
                time(nanos),
                time(linux_nanos),
                ratio(nanos, linux_nanos),
                count(bytes),
            ];
            (name, cells)
        });
        let titles = ["instructions", "Linux", "ratio", "wall time", "Linux", "ratio", "bytes"];
        write_table(f, titles, rows)
    }
}

/// A column for the names, and one for each title that has a cell.
pub fn write_table<'a, const N: usize>(
    f: &mut fmt::Formatter,
    titles: [&str; N],
    rows: impl Iterator<Item = (&'a str, [Option<String>; N])>,
) -> fmt::Result {
    let heading = ("benchmark", titles.map(|title| Some(title.into())));
    let rows = Vec::from_iter([heading].into_iter().chain(rows));
    let cells = |column: usize| rows.iter().filter_map(move |(_, cells)| cells[column].as_ref());
    let width = |column| cells(column).map(|cell| cell.chars().count()).fold(0, usize::max);
    let columns = (0..N).filter(|&column| cells(column).count() > 1);
    let columns = Vec::from_iter(columns.map(|column| (column, width(column))));
    let name_width = rows.iter().map(|(name, _)| name.chars().count()).fold(0, usize::max);
    for (name, cells) in &rows {
        write!(f, "{name:name_width$}")?;
        for &(column, width) in &columns {
            write!(f, "  {:>width$}", cells[column].as_deref().unwrap_or("-"))?;
        }
        writeln!(f)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_measured_has_columns_and_keys() {
        let mut report = Report::of(&["get".into(), "a_bytes".into()]);
        report.record("get", System::Skerry, Unit::Instructions, 10);
        report.record("get", System::Skerry, Unit::Nanos, 2000);
        report.record("a_bytes", System::Skerry, Unit::Bytes, 128);
        let table = "\
benchmark  instructions  wall time  bytes
get                  10      2.0µs      -
a_bytes               -          -    128
";
        assert_eq!(report.to_string(), table);

        report.record("get", System::Linux, Unit::Instructions, 40);
        report.record("get", System::Linux, Unit::Nanos, 3000);
        assert!(report.to_string().contains("10     40  4.00×      2.0µs  3.0µs  1.50×"));
        let get = r#"{"instructions":10,"nanos":2000,"linux_instructions":40,"linux_nanos":3000}"#;
        let json = format!(r#"{{"get":{get},"a_bytes":{{"bytes":128}}}}"#);
        assert_eq!(serde_json::to_string(&report).unwrap(), json);
    }
}
