//! `--baseline`: the changes since an earlier run, and whether they pass.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};

use super::catalog::{Benchmark, Nature};
use super::report::{Cost, Report, write_table};

const MAX_RISE_PERCENT: u128 = 5;

/// The figures of an earlier run.
pub struct Baseline(BTreeMap<String, Cost>);

pub struct Comparison(Vec<Change>);

struct Change {
    name: String,
    before: Cost,
    after: Cost,
    verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Holds,
    Rose,
    Gone,
    New,
    Varies,
}

impl Baseline {
    /// It must have a count for one of `names`, or it could fail nothing.
    pub fn read(file: &Path, names: &[String]) -> Result<Self> {
        let read = || Self::parse(&fs::read_to_string(file)?, names);
        read().with_context(|| format!("cannot use {} as a baseline", file.display()))
    }

    fn parse(text: &str, names: &[String]) -> Result<Self> {
        let costs: BTreeMap<String, Cost> =
            serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .context("it is not what --json writes")?;
        let is_counted = |name| costs.get(name).is_some_and(|cost: &Cost| cost.count().is_some());
        ensure!(names.iter().any(is_counted), "it has no count for any of these benchmarks");
        Ok(Self(costs))
    }

    /// Only a run of everything, which `is_whole`, misses the benchmarks that `catalog` has lost.
    pub fn compare(mut self, report: &Report, catalog: &[Benchmark], is_whole: bool) -> Comparison {
        let nature = |name: &str| catalog.iter().find(|it| it.name == name).map(|it| it.nature);
        let mut changes = Vec::new();
        for (name, after) in report.costs() {
            let before = self.0.remove(name).unwrap_or_default();
            let verdict = match (before.count().map(u128::from), after.count().map(u128::from)) {
                (None, _) => Verdict::New,
                (_, None) => Verdict::Gone,
                _ if nature(name) != Some(Nature::Steady) => Verdict::Varies,
                (Some(old), Some(new)) if 100 * new > (100 + MAX_RISE_PERCENT) * old => {
                    Verdict::Rose
                }
                _ => Verdict::Holds,
            };
            changes.push(Change { name: name.into(), before, after, verdict });
        }
        for (name, before) in self.0.into_iter().filter(|(it, _)| is_whole && nature(it).is_none())
        {
            let name = name.escape_debug().to_string();
            changes.push(Change { name, before, after: Cost::default(), verdict: Verdict::Gone });
        }
        Comparison(changes)
    }
}

impl Comparison {
    pub fn passes(&self) -> bool {
        self.failures().next().is_none()
    }

    fn failures(&self) -> impl Iterator<Item = &str> {
        let fails = |change: &&Change| matches!(change.verdict, Verdict::Rose | Verdict::Gone);
        self.0.iter().filter(fails).map(|change| &*change.name)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = |cost: &Cost| cost.count().map(|count| count.to_string());
        let change = |before: Option<u64>, after: Option<u64>| {
            Some(format!("{:+.1}%", (after? as f64 / before?.max(1) as f64 - 1.0) * 100.0))
        };
        let rows = self.0.iter().map(|Change { name, before, after, verdict }| {
            let remark = match verdict {
                Verdict::Holds => "ok",
                Verdict::Rose => "ROSE",
                Verdict::Gone => "GONE",
                Verdict::New => "new",
                Verdict::Varies => "not judged",
            };
            let (counts, times) =
                (change(before.count(), after.count()), change(before.nanos, after.nanos));
            (&**name, [count(before), count(after), counts, times, Some(remark.into())])
        });
        write_table(f, ["baseline", "count", "change", "wall time", "verdict"], rows)?;
        match &*Vec::from_iter(self.failures()) {
            [] => writeln!(f, "\nNo count has risen by more than {MAX_RISE_PERCENT}%."),
            names => {
                let names = names.join(", ");
                writeln!(f, "\nRisen by more than {MAX_RISE_PERCENT}%, or gone: {names}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::report::{System, Unit};
    use crate::bench::{COMMITTED_COUNTS, counted};

    const EARLIER: &str = "\u{feff}{\"call\": {\"instructions\": 1000, \"nanos\": 1},\r\n\
        \"get\": {\"instructions\": 1000}, \"pe_bytes\": {\"bytes\": 100}}";

    fn compare(earlier: &str, figures: &[(&str, u64)], is_whole: bool) -> Comparison {
        let names = Vec::from_iter(figures.iter().map(|(name, _)| name.to_string()));
        let mut report = Report::of(&names);
        for &(name, figure) in figures {
            let unit = if name == "pe_bytes" { Unit::Bytes } else { Unit::Instructions };
            report.record(name, System::Skerry, unit, figure);
            report.record(name, System::Skerry, Unit::Nanos, 3);
        }
        let steady = ["call", "pe_bytes", "spawn"].map(|name| Nature::Steady.of(name));
        let catalog = Vec::from_iter(steady.into_iter().chain([Nature::Varying.of("get")]));
        Baseline::parse(earlier, &names).unwrap().compare(&report, &catalog, is_whole)
    }

    #[test]
    fn a_steady_count_may_rise_by_five_percent_and_no_more() {
        let fine = [("call", 1050), ("pe_bytes", 105), ("get", 2000), ("spawn", 1)];
        assert!(compare(EARLIER, &fine, true).passes());
        assert!(compare(EARLIER, &[("call", 10)], true).passes());
        assert!(!compare(EARLIER, &[("pe_bytes", 106)], true).passes());

        let comparison = compare(EARLIER, &[("call", 1051), ("pe_bytes", 100)], true);
        let expected = "\
benchmark  baseline  count  change  wall time  verdict
call           1000   1051   +5.1%    +200.0%     ROSE
pe_bytes        100    100   +0.0%          -       ok

Risen by more than 5%, or gone: call
";
        assert_eq!((comparison.passes(), &*comparison.to_string()), (false, expected));
    }

    #[test]
    fn a_run_of_everything_misses_a_benchmark_that_has_gone() {
        let earlier = EARLIER.replace("get", "old");
        assert!(compare(&earlier, &[("call", 1000)], false).passes());
        assert!(compare(&earlier, &[("call", 1000)], true).failures().eq(["old"]));
    }

    #[test]
    fn a_baseline_that_could_fail_nothing_is_refused() {
        for (text, cause) in [
            ("{}", "no count"),
            (r#"{"call": {"nanos": 1}, "get": {"instructions": 1}}"#, "no count"),
            (r#"{"call": {"instructions": -1}}"#, "line 1"),
            ("benchmark  instructions", "not what --json writes"),
        ] {
            let error = Baseline::parse(text, &["call".into()]).err().unwrap();
            assert!(format!("{error:#}").contains(cause), "{error:#}");
        }
    }

    #[test]
    fn every_count_that_repeats_is_committed() {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(COMMITTED_COUNTS);
        let mut names = counted().unwrap();
        let Baseline(committed) = Baseline::read(&file, &names).unwrap();
        names.retain(|name| !committed.contains_key(name));
        let advice = format!("run `cargo xtask bench --counts --json {COMMITTED_COUNTS}`");
        assert!(names.is_empty(), "{names:?} are missing; {advice}");
    }
}
