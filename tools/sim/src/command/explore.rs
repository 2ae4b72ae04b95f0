//! The exhaustive search.

use std::ops::AddAssign;
use std::time::Instant;

use anyhow::Result;
use indicatif::HumanCount;
use skerry_sim::Race;
use skerry_sim::explore::{Bound, Coverage, Stage};

use super::{Jobs, Outcome, explain, print_races};

/// The operations and capabilities of the bounds that are searched unless one is given.
const USUAL: [(usize, usize); 2] = [(2, 4), (3, 2)];

#[derive(clap::Args)]
#[command(
    after_help = "Without a bound, it takes two operations on up to four capabilities, and then three on two."
)]
pub struct Options {
    /// How many operations, kills and deadlines overlap
    #[arg(long, value_name = "N", requires = "capabilities")]
    operations: Option<usize>,
    /// The most capabilities in the tree that they start from
    #[arg(long, value_name = "N", requires = "operations")]
    capabilities: Option<usize>,
    /// How many kernels there are
    #[arg(long, value_name = "N", default_value_t = 3)]
    kernels: u8,
    /// Also try each exchange with a service that refuses it
    #[arg(long)]
    refusals: bool,
    #[command(flatten)]
    jobs: Jobs,
}

pub fn execute(options: &Options) -> Result<Outcome> {
    let Options { kernels, refusals, ref jobs, .. } = *options;
    let sizes = options.operations.zip(options.capabilities).map_or(USUAL.to_vec(), |it| vec![it]);
    let mut all = Coverage::default();
    for (operations, capabilities) in sizes {
        let bound = Bound { kernels, operations, capabilities, refusals };
        bound.validate()?;
        let (scenarios, start) = (bound.scenarios(), Instant::now());
        let count = scenarios.len() as u64;
        let searched = jobs.share(count, "scenarios", |task, last: &mut Option<Stage>, total| {
            let scenario = &scenarios[task as usize];
            let stage = last.take().filter(|stage| stage.fits(scenario));
            let stage = last.insert(stage.map_or_else(|| Stage::new(scenario), Ok)?);
            Coverage::add_assign(total, stage.explore(scenario)?);
            Ok(())
        });
        let mut coverage = Coverage::default();
        match searched {
            Ok(totals) => totals.into_iter().for_each(|total| coverage += total),
            Err((task, failure)) => {
                let found_by = format!("Scenario: {}.", scenarios[task as usize]);
                return explain(failure, "explore", &found_by);
            }
        }
        println!(
            "Operations: {operations}. Capabilities: up to {capabilities}. Kernels: {kernels}."
        );
        let Coverage { states, transitions, ends, depth, .. } = coverage;
        let [count, states, transitions, ends] = [count, states, transitions, ends].map(HumanCount);
        println!("  {count} scenarios, {states} states, {transitions} transitions, {ends} ends");
        println!("  longest path {depth}, {:.1} s\n", start.elapsed().as_secs_f64());
        all += coverage;
    }
    print_races(Race::TABLE_2, &all.races);
    println!(
        "\nEvery invariant held in all {} states, and none is a deadlock.",
        HumanCount(all.states)
    );
    Ok(Outcome::Passed)
}
