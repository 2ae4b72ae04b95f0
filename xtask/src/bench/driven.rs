//! Benchmarks that the host drives through a shell, in the same way on each system.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::catalog::Request;
use super::linux::Image;
use super::machine::{Machine, Needs};
use super::median;
use super::report::{Report, System, Unit};

pub trait Row {
    fn name(&self) -> &'static str;

    fn is_on_linux(&self) -> bool {
        true
    }

    /// Makes what the samples need, and warms the system up.
    fn prepare(&self, _machine: &mut Machine) -> Result<()> {
        Ok(())
    }

    /// The cost of one operation, in the machine's unit.
    fn sample(&self, machine: &mut Machine) -> Result<u64>;
}

/// How a family's rows are run. Each figure is the median of its samples.
pub struct Method {
    pub needs: Needs,
    /// What each machine does once it has booted.
    pub setup: fn(&mut Machine) -> Result<()>,
    /// Instructions are counted in one boot, so many times.
    pub counts: usize,
    /// Wall time is taken in so many boots.
    pub boots: usize,
    pub times_per_boot: usize,
}

impl Method {
    /// The systems take turns, so that the host's load hits both.
    pub fn measure(&self, rows: &[impl Row], request: &Request, report: &mut Report) -> Result<()> {
        let rows = Vec::from_iter(rows.iter().filter(|row| request.wants(row.name())));
        let has_peer = request.vs_linux && rows.iter().any(|row| row.is_on_linux());
        let image = has_peer.then(|| Image::build(&self.needs)).transpose()?;
        let mut samples = BTreeMap::<_, Vec<u64>>::new();
        for &unit in request.units {
            let (boots, rounds) = match unit {
                Unit::Nanos => (self.boots, self.times_per_boot),
                _ => (1, self.counts),
            };
            for _ in 0..boots {
                let mut machines = self.boot(image.as_ref(), unit)?;
                for (row, round) in rows.iter().flat_map(|row| (0..rounds).map(move |it| (row, it)))
                {
                    let (name, systems) = (row.name(), if row.is_on_linux() { 2 } else { 1 });
                    for (system, machine) in machines.iter_mut().take(systems) {
                        let prepared = if round == 0 { row.prepare(machine) } else { Ok(()) };
                        let sample = prepared.and_then(|()| row.sample(machine));
                        let sample = sample.with_context(|| format!("{name} on {system:?}"))?;
                        let unit = if name.ends_with("_bytes") { Unit::Bytes } else { unit };
                        samples.entry((name, *system, unit)).or_default().push(sample);
                    }
                }
            }
        }
        for ((name, system, unit), samples) in samples {
            report.record(name, system, unit, median(samples));
        }
        Ok(())
    }

    /// Skerry, and then Linux if there is an image.
    fn boot(&self, image: Option<&Image>, unit: Unit) -> Result<Vec<(System, Machine)>> {
        let mut machines = vec![(System::Skerry, Machine::skerry(&self.needs, unit)?)];
        if let Some(image) = image {
            machines.push((System::Linux, Machine::linux(image, unit)?));
        }
        machines.iter_mut().try_for_each(|(_, machine)| (self.setup)(machine))?;
        Ok(machines)
    }
}
