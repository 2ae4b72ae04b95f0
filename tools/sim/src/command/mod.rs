//! The commands, and what they share: threads, a progress bar, and how a failure is told.

pub mod costs;
pub mod explore;
pub mod mutants;
pub mod runs;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use skerry_sim::{Failure, Race, Races, Trace};

pub enum Outcome {
    Passed,
    Failed,
}

fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

/// Where failures and mutants are kept.
fn scratch() -> PathBuf {
    workspace().join("target/sim")
}

#[derive(clap::Args)]
pub struct Jobs {
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Jobs {
    fn count(&self) -> usize {
        self.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    /// Does the tasks below `tasks` in turn, on threads that each keep a `Local` and a `Total`.
    /// Of the tasks that fail it returns the first, however many threads there are.
    fn share<Local: Default, Total: Default + Send>(
        &self,
        tasks: u64,
        unit: &str,
        work: impl Fn(u64, &mut Local, &mut Total) -> Result<(), Failure> + Sync,
    ) -> Result<Vec<Total>, (u64, Failure)> {
        let template = format!("{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left");
        let style = ProgressStyle::with_template(&template).expect("the template is valid");
        let (bar, next) = (ProgressBar::new(tasks).with_style(style), AtomicU64::new(0));
        let take = || next.fetch_update(Relaxed, Relaxed, |task| (task < tasks).then(|| task + 1));
        let worker = || {
            let (mut local, mut total) = (Local::default(), Total::default());
            while let Ok(task) = take() {
                if let Err(failure) = work(task, &mut local, &mut total) {
                    next.store(tasks, Relaxed);
                    return Err((task, failure));
                }
                bar.inc(1);
            }
            Ok(total)
        };
        let mut results: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..self.count()).map(|_| scope.spawn(worker)).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        bar.finish_and_clear();
        results.sort_by_key(|result| result.as_ref().err().map(|&(task, _)| task));
        results.into_iter().collect()
    }
}

/// Shrinks a failure, prints it, and saves it under `name` for `replay`.
fn explain(failure: Failure, name: &str, found_by: &str) -> Result<Outcome> {
    let failure = failure.shrink();
    println!("{failure}\n{found_by}");
    let file = scratch().join(name).with_extension("trace");
    fs::create_dir_all(scratch())
        .and_then(|()| fs::write(&file, failure.trace().to_bytes()))
        .with_context(|| format!("cannot write {}", file.display()))?;
    let here = std::env::current_dir().unwrap_or_default();
    let path = file.strip_prefix(here).unwrap_or(&file).to_string_lossy();
    println!("Replay these steps:  cargo xtask sim replay {}", shlex::try_quote(&path)?);
    Ok(Outcome::Failed)
}

pub fn replay(file: &Path) -> Result<Outcome> {
    let read = || Trace::from_bytes(&fs::read(file)?);
    let trace = read().with_context(|| format!("cannot replay {}", file.display()))?;
    let Err(failure) = trace.replay() else {
        println!("Every invariant holds.");
        return Ok(Outcome::Passed);
    };
    print!("{failure}");
    Ok(Outcome::Failed)
}

/// Prints how often each of `races` was reached, and returns how many never were.
fn print_races(races: &[Race], counts: &Races) -> usize {
    println!("{:>12}  Race", "Reached");
    for &race in races {
        println!("{:>12}  {}", indicatif::HumanCount(counts[race]).to_string(), race.text());
    }
    races.iter().filter(|&&race| counts[race] == 0).count()
}
