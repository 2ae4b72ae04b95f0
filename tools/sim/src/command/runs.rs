//! Seeded random runs.

use std::time::Instant;

use anyhow::Result;
use clap::value_parser;
use indicatif::HumanCount;
use skerry_sim::{Costs, Race, Tally, random};

use super::{Jobs, Outcome, explain, print_races};

#[derive(clap::Args)]
pub struct Options {
    /// The seed of the first run. It picks the shape, the operations, the faults and the schedule
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many runs to play, each with the next seed
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// How many kernels each run has [default: the seed picks]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=64))]
    kernels: Option<u8>,
    /// Fail if some race is never reached
    #[arg(long)]
    every_race: bool,
    #[command(flatten)]
    jobs: Jobs,
}

pub fn execute(options: &Options) -> Result<Outcome> {
    let Options { seed: first, runs, kernels, every_race, ref jobs } = *options;
    let start = Instant::now();
    let played = jobs.share(runs, "runs", |run, (), (tally, costs): &mut (Tally, Costs)| {
        *tally += random::play_seed(first.wrapping_add(run), kernels, costs)?;
        Ok(())
    });
    let totals = match played {
        Ok(totals) => totals,
        Err((run, failure)) => {
            let seed = first.wrapping_add(run);
            let kernels = kernels.map(|count| format!(" --kernels {count}")).unwrap_or_default();
            let command =
                format!("Repeat the whole run: cargo xtask sim --seed {seed} --runs 1{kernels}");
            return explain(failure, &format!("seed-{seed}"), &command);
        }
    };
    let (seconds, threads) = (start.elapsed().as_secs_f64(), jobs.count().min(runs as usize));
    let (mut tally, mut costs) = (Tally::default(), Costs::default());
    for (own_tally, own_costs) in totals {
        tally += own_tally;
        costs.merge(own_costs);
    }

    println!("{costs}");
    let missed = print_races(Race::ALL, &tally.races);
    println!(
        "\nEvery invariant held. Runs: {}. Events: {}, of which {} changed a kernel's state.",
        HumanCount(runs),
        HumanCount(tally.events),
        HumanCount(tally.changes)
    );
    let rate = HumanCount((tally.events as f64 / seconds / threads as f64) as u64);
    println!("Time: {seconds:.1} s. Threads: {threads}. Events a second on each: {rate}.");
    if missed > 0 {
        println!("Races never reached: {missed}.");
    }
    Ok(if every_race && missed > 0 { Outcome::Failed } else { Outcome::Passed })
}
