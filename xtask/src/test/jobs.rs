//! Runs the stages side by side, so that no core is idle.
//!
//! Workers take jobs from one queue. A job is a stage, or one scenario. Those that boot wait until
//! the guests are ready, and nothing else waits but for cargo's locks.

use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Instant;

use anyhow::Result;

use super::Stage;
use super::stages::Checks;
use super::tally::Tally;
use crate::driver;
use crate::scenarios::{self, Scenario};

/// So many machines fit in memory.
const MAX_WORKERS: usize = 4;

enum Job {
    Prepare,
    Stage(Stage),
    Scenario(&'static Scenario),
}

struct Pool<'a> {
    checks: Checks<'a>,
    stages: &'a [Stage],
    total: Mutex<Tally>,
    are_guests_built: OnceLock<bool>,
}

pub fn run(checks: Checks, stages: &[Stage]) -> Result<Tally> {
    let mut jobs = Vec::from_iter(stages.iter().any(|it| it.boots()).then_some(Job::Prepare));
    for &stage in stages {
        let is_wanted = |scenario: &&Scenario| scenario.name().contains(checks.filter);
        match stage {
            Stage::Scenarios => jobs.extend(scenarios::all().filter(is_wanted).map(Job::Scenario)),
            stage => jobs.push(Job::Stage(stage)),
        }
    }
    let queue = Mutex::new(jobs.into_iter());
    let pool = Pool { checks, stages, total: Mutex::default(), are_guests_built: OnceLock::new() };
    let work = || {
        while let Some(job) = { queue.lock().unwrap().next() } {
            pool.perform(job);
        }
    };
    // The extra one has a core whenever another waits: for a lock, a download or a guest's timer.
    let workers = (thread::available_parallelism()?.get() + 1).min(MAX_WORKERS);
    thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
    Ok(pool.total.into_inner().unwrap())
}

impl Pool<'_> {
    fn perform(&self, job: Job) {
        match job {
            Job::Prepare => _ = self.prepare(),
            Job::Stage(stage) if !stage.boots() || self.prepare() => {
                self.count(&format!("{stage:?}"), |tally| self.checks.run(stage, tally));
            }
            Job::Scenario(scenario) if self.prepare() => {
                let (started, result) = (Instant::now(), (scenario.run)());
                self.total.lock().unwrap().record(scenario.name(), started.elapsed(), result);
            }
            Job::Stage(_) | Job::Scenario(_) => {}
        }
    }

    /// Returns whether the guests have been built. The packages' tests run first and alone, since
    /// building them displaces their programs.
    fn prepare(&self) -> bool {
        *self.are_guests_built.get_or_init(|| {
            self.count("Building the guests", |tally| {
                let guests = self.checks.workspace.guests(|_| true);
                if self.stages.contains(&Stage::Guest) {
                    guests.build()?;
                    self.checks.packages_in_guest(tally)?;
                }
                driver::build(&guests)
            })
        })
    }

    /// Adds the results of `work`, in which an error is one failure. Returns whether it had none.
    fn count(&self, name: &str, work: impl FnOnce(&mut Tally) -> Result<()>) -> bool {
        let (started, mut tally) = (Instant::now(), Tally::default());
        let result = work(&mut tally);
        let is_done = result.is_ok();
        if !is_done {
            tally.record(name, started.elapsed(), result);
        }
        println!("== {name} took {:.0?}", started.elapsed());
        self.total.lock().unwrap().add(tally);
        is_done
    }
}
