//! Benchmarks that the host drives, in the same way on each system.

use anyhow::{Context, Result};

use super::linux::Image;
use super::machine::{Machine, Needs};
use super::median;
use super::report::{Report, System, Unit};

pub trait Row {
    fn name(&self) -> &'static str;
    /// The same for every row of a family.
    fn needs(&self) -> Needs;
    /// How many samples the median is taken of.
    fn rounds(&self) -> usize;
    /// Makes what the samples need, and warms the system up.
    fn prepare(&self, machine: &mut Machine) -> Result<()>;
    /// The cost of one operation, in the machine's unit.
    fn sample(&self, machine: &mut Machine) -> Result<u64>;
}

/// Measures the rows of one family. The systems take turns, so that the host's load hits both.
pub fn measure(rows: &[&dyn Row], vs_linux: bool, report: &mut Report) -> Result<()> {
    let Some(needs) = rows.first().map(|row| row.needs()) else { return Ok(()) };
    let image = vs_linux.then(|| Image::build(&needs)).transpose()?;
    for unit in Unit::ALL {
        let mut machines = Vec::new();
        if let Some(image) = &image {
            machines.push((System::Linux, Machine::linux(image, unit)?));
        }
        machines.push((System::Skerry, Machine::skerry(&needs, unit)?));
        for row in rows {
            let mut samples = vec![Vec::new(); machines.len()];
            for round in 0..row.rounds() {
                for ((system, machine), samples) in machines.iter_mut().zip(&mut samples) {
                    let prepared = if round == 0 { row.prepare(machine) } else { Ok(()) };
                    let sample = prepared.and_then(|()| row.sample(machine));
                    samples.push(sample.with_context(|| format!("{} on {system:?}", row.name()))?);
                }
            }
            for ((system, _), samples) in machines.iter().zip(samples) {
                report.record(row.name(), *system, unit, median(samples));
            }
        }
    }
    Ok(())
}
