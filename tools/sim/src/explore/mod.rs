//! Exhaustive search: every interleaving of some programs' steps with the kernels' steps.
//!
//! There is no cap on depth, and no step is skipped as independent of another. These reductions
//! keep the search small:
//!
//! - A state is visited once. States are the same if their 64-bit fingerprints are, and those
//!   leave out where in its arena a kernel has put each node.
//! - A program's call and its kernel's taking it are one step. Nobody can see a queued call, so
//!   making it later changes nothing.
//! - Of the [`Scenario`]s that differ only in the numbers of their groups, one is explored.

mod scenario;
mod stage;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::AddAssign;

use foldhash::fast::FixedState;
pub use scenario::{Bound, Scenario};
pub use stage::Stage;

use crate::judge::{Ruling, violate};
use crate::shared::Fingerprint;
use crate::system::Observation;
use crate::world::Taken;
use crate::{Failure, Races, Run, Step, World, race};

/// What a search has covered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub states: u64,
    pub transitions: u64,
    /// The states in which nothing more can happen. None of them is a deadlock.
    pub ends: u64,
    /// The most transitions on one path.
    pub depth: usize,
    pub races: Races,
}

impl AddAssign for Coverage {
    fn add_assign(&mut self, other: Self) {
        self.states += other.states;
        self.transitions += other.transitions;
        self.ends += other.ends;
        self.depth = self.depth.max(other.depth);
        self.races += other.races;
    }
}

impl Run {
    /// Tries every way to go on from here.
    ///
    /// Each thread is a list of programs' steps. They happen in that order, each at any moment at
    /// which it is possible, or never. A program that has a call open makes no other, but it may
    /// answer. Deadlines pass at any moment too, the earliest first.
    pub fn explore(&self, threads: &[Vec<Step>]) -> Result<Coverage, Failure> {
        let mut search = Search {
            threads,
            path: Vec::new(),
            untried: Vec::new(),
            progress: vec![0; threads.len()],
            on_path: HashMap::default(),
            seen: Vec::new(),
            coverage: Coverage::default(),
        };
        search.run(self.world.clone()).map_err(|violation| {
            let mut run = self.clone();
            run.end_prelude();
            let moves = search.path.iter().filter_map(|frame| frame.taken.as_ref());
            run.trace.steps = moves.flat_map(|taken| taken.steps(&self.world)).collect();
            Failure::new(violation, run.trace, self.world.rules)
        })?;
        Ok(search.coverage)
    }
}

/// One transition: a kernel's step, or a thread's next step.
struct Move {
    step: Step,
    thread: Option<usize>,
}

impl Move {
    fn steps(&self, world: &World) -> impl Iterator<Item = Step> + use<> {
        let take = self.step.program().map(|pe| Step::Take(world.group_of(pe)));
        std::iter::once(self.step.clone()).chain(take)
    }
}

/// A state on the path from the start.
struct Frame {
    world: World,
    fingerprint: Fingerprint,
    /// Where its moves start among the untried ones.
    first_move: usize,
    /// The move that the path goes on with.
    taken: Option<Move>,
}

/// A depth-first search, so that only one path of whole worlds is in memory.
struct Search<'a> {
    threads: &'a [Vec<Step>],
    path: Vec<Frame>,
    untried: Vec<Move>,
    /// How many steps each thread has taken on the path.
    progress: Vec<usize>,
    /// Every state so far, and whether it is on the path.
    on_path: HashMap<Fingerprint, bool, FixedState>,
    seen: Vec<Observation>,
    coverage: Coverage,
}

impl Search<'_> {
    fn run(&mut self, start: World) -> Ruling {
        self.visit(start)?;
        while let Some(frame) = self.path.last_mut() {
            if let Some(Move { thread: Some(thread), .. }) = frame.taken.take() {
                self.progress[thread] -= 1;
            }
            let first_move = frame.first_move;
            if self.untried.len() == first_move {
                self.on_path.insert(frame.fingerprint, false);
                self.path.pop();
                continue;
            }
            let next = frame.taken.insert(self.untried.remove(self.untried.len() - 1));
            next.thread.into_iter().for_each(|thread| self.progress[thread] += 1);
            let mut world = frame.world.clone();
            let mut moved = false;
            for step in next.steps(&world) {
                match world.apply(&step, &mut self.seen)? {
                    Taken::Impossible => break,
                    Taken::ByProgram => {}
                    Taken::ByKernel(group) => {
                        race::spot(&world, &self.seen, &mut self.coverage.races);
                        world.review(group, &self.seen)?;
                    }
                }
                moved = true;
            }
            if moved {
                self.coverage.transitions += 1;
                self.visit(world)?;
            }
        }
        Ok(())
    }

    fn visit(&mut self, mut world: World) -> Ruling {
        let fingerprint = Fingerprint::of(&(&world, &self.progress));
        match self.on_path.entry(fingerprint) {
            Entry::Occupied(entry) if *entry.get() => violate!(LIVE, "the kernels go in a circle"),
            Entry::Occupied(_) => return Ok(()),
            Entry::Vacant(entry) => entry.insert(true),
        };
        let first_move = self.untried.len();
        world.kernel_steps().for_each(|step| self.untried.push(Move { step, thread: None }));
        if self.untried.len() == first_move {
            world.review_rest()?;
        }
        let system = &world.system;
        let timed = system.groups().filter(|&it| system.site(it).kernel.next_deadline().is_some());
        self.untried.extend(timed.map(|group| Move { step: Step::Expire(group), thread: None }));
        for (thread, (steps, &taken)) in self.threads.iter().zip(&self.progress).enumerate() {
            let step = steps.get(taken).filter(|step| is_due(&world, step));
            self.untried.extend(step.map(|step| Move { step: step.clone(), thread: Some(thread) }));
        }

        self.coverage.states += 1;
        self.coverage.ends += u64::from(self.untried.len() == first_move);
        self.coverage.depth = self.coverage.depth.max(self.path.len());
        self.path.push(Frame { world, fingerprint, first_move, taken: None });
        Ok(())
    }
}

fn is_due(world: &World, step: &Step) -> bool {
    let Some(pe) = step.program().filter(|&pe| world.is_running(pe)) else { return false };
    let program = &world.system.hardware.pe(pe).program;
    match *step {
        Step::Call(..) => !program.is_busy(),
        Step::Answer { client, .. } => program.asked.iter().any(|(it, _)| it.pe() == client),
        _ => true,
    }
}
