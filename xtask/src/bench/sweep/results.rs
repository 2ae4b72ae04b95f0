//! What the finished runs of a sweep measured, and its CSV files.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::boot::Boot;
use super::experiment::{Experiment, Point, Run};
use super::figures::{Key, mean};
use super::store::Output;
use super::value::{Settings, Value};

pub struct Results<'a> {
    pub experiment: &'a Experiment,
    pub rows: Vec<Row<'a>>,
    /// The runs whose output cannot be used, each with the reason.
    pub unreadable: Vec<(&'a Point, &'a Run, anyhow::Error)>,
    /// How many runs gave no figures, for whatever reason.
    pub missing: usize,
}

/// One figure of one point.
pub struct Row<'a> {
    pub point: &'a Point,
    pub figure: String,
    pub labels: Settings,
    /// What it was under each seed.
    values: Vec<(Option<&'a Value>, f64)>,
}

/// A figure over the seeds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub mean: f64,
    pub min: f64,
    pub max: f64,
}

impl Row<'_> {
    /// The value of a parameter or a label.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.labels.get(name).or(self.point.settings.get(name))
    }

    pub fn spread(&self) -> Spread {
        let values = Vec::from_iter(self.values.iter().map(|&(_, value)| value));
        let extreme = |pick| values.iter().copied().reduce(pick).expect("a row has a value");
        let (min, max) = (extreme(f64::min as fn(f64, f64) -> f64), extreme(f64::max));
        Spread { mean: mean(&values).clamp(min, max), min, max }
    }
}

impl<'a> Results<'a> {
    pub fn new(experiment: &'a Experiment, outputs: &HashMap<&Boot, Output>) -> Self {
        let mut results = Self { experiment, rows: Vec::new(), unreadable: Vec::new(), missing: 0 };
        for point in &experiment.points {
            let mut figures = IndexMap::<Key, Vec<_>>::new();
            for run in &point.runs {
                match outputs.get(&run.boot).map(|output| experiment.figures.read(output)) {
                    Some(Ok(read)) => {
                        for (key, value) in read {
                            figures.entry(key).or_default().push((run.seed.as_ref(), value));
                        }
                        continue;
                    }
                    Some(Err(error)) => results.unreadable.push((point, run, error)),
                    None => {}
                }
                results.missing += 1;
            }
            results.rows.extend(figures.into_iter().map(|((figure, labels), values)| {
                let names = experiment.figures.0[&figure].by.iter().cloned();
                Row { point, labels: names.zip(labels).collect(), figure, values }
            }));
        }
        results
    }

    /// A line for each figure of each point, with its mean over the seeds.
    pub fn csv(&self, commit: &str) -> Result<Vec<u8>> {
        self.write(["value", "min", "max", "seeds"], commit, |row| {
            let Spread { mean, min, max } = row.spread();
            let seeds = row.values.iter().filter_map(|(seed, _)| seed.map(Value::text));
            let seeds = Value::new(Vec::from_iter(seeds).join(" "));
            vec![[Value::new(mean), Value::new(min), Value::new(max), seeds]]
        })
    }

    /// A line for each seed of each of those.
    pub fn csv_by_seed(&self, commit: &str) -> Result<Vec<u8>> {
        self.write(["seed", "value"], commit, |row| {
            let line =
                |&(seed, value): &(Option<&Value>, f64)| Some([seed?.clone(), Value::new(value)]);
            row.values.iter().filter_map(line).collect()
        })
    }

    fn write<const N: usize>(
        &self,
        columns: [&str; N],
        commit: &str,
        lines: impl Fn(&Row) -> Vec<[Value; N]>,
    ) -> Result<Vec<u8>> {
        let Experiment { points, figures, .. } = self.experiment;
        let labels = figures.0.values().flat_map(|figure| &figure.by);
        let keys = IndexSet::<_>::from_iter(points[0].settings.keys().chain(labels));
        let configuration = points[0].configuration.keys();

        let mut csv = csv::Writer::from_writer(Vec::new());
        let headings = keys.iter().map(|key| key.as_str()).chain(["figure"]).chain(columns);
        let headings = headings.chain(configuration.map(String::as_str)).chain(["commit"]);
        csv.write_record(headings.map(cell))?;
        for row in &self.rows {
            for line in lines(row) {
                let keys = keys.iter().map(|key| row.get(key).map_or("", Value::text));
                let rest = line.iter().chain(row.point.configuration.values()).map(Value::text);
                csv.write_record(keys.chain([&*row.figure]).chain(rest).chain([commit]).map(cell))?;
            }
        }
        Ok(csv.into_inner()?)
    }
}

/// Text that a spreadsheet would take for a formula gets an apostrophe in front.
fn cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && Value::new(text).number().is_none() { format!("'{text}") } else { text.into() }
}
