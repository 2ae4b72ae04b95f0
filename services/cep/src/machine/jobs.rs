//! Long operations. Each takes its first turn at once, and further ones in rotation, so that no
//! client waits long for another.

use alloc::collections::VecDeque;

use skerry::cep::{ClientId, HandleId};

use super::{Machine, allocate, revoke};
use crate::Result;
use crate::medium::Medium;
use crate::table::{Position, Seat};

/// The effort of a turn, where visiting one node is 1.
const TURN_EFFORT: u64 = 2048;
const WRITE_EFFORT: u64 = 64;

/// An operation that has yet to finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(u64);

/// What an operation that may take long comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Handle(HandleId),
    Client(ClientId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Finished(Outcome),
    /// [`Machine::step`] will report it.
    Later(JobId),
}

pub(super) enum Job {
    Sweep(revoke::Sweep),
    Allocate(allocate::Request),
    Clone { original: ClientId, twin: ClientId },
    Leave { seat: Seat, next: Position },
    Reclaim,
}

#[derive(Default)]
pub(super) struct Jobs {
    queue: VecDeque<(JobId, Job)>,
    started: u64,
    /// All that has ever been done, but for writes.
    pub effort: u64,
}

/// The effort at which a turn ends.
#[derive(Clone, Copy)]
pub(super) struct Turn(u64);

impl Jobs {
    /// Whether a job that began before `job` may yet free memory.
    pub fn may_free_before(&self, job: JobId) -> bool {
        let may_free = |other: &Job| matches!(other, Job::Sweep(_) | Job::Leave { .. });
        self.queue.iter().any(|(id, other)| *id < job && may_free(other))
    }
}

impl<M: Medium> Machine<M> {
    /// Whether [`step`](Self::step) has anything to do.
    #[inline]
    pub fn is_busy(&self) -> bool {
        !self.jobs.queue.is_empty()
    }

    /// Gives the next job a turn. Returns its result if it has finished. Some jobs are the server's
    /// own, and nobody has heard of them.
    pub fn step(&mut self) -> Option<(JobId, Result<Outcome>)> {
        let (id, job) = self.jobs.queue.pop_front()?;
        self.run(id, job).transpose().map(|result| (id, result))
    }

    pub(super) fn start(&mut self, job: Job) -> Result<Progress> {
        self.jobs.started += 1;
        let id = JobId(self.jobs.started);
        Ok(self.run(id, job)?.map_or(Progress::Later(id), Progress::Finished))
    }

    /// Starts a job that cannot fail, and that nobody waits for.
    pub(super) fn start_alone(&mut self, job: Job) {
        let _ = self.start(job);
    }

    fn run(&mut self, id: JobId, mut job: Job) -> Result<Option<Outcome>> {
        let done = |is_done: bool| Ok(is_done.then_some(Outcome::Done));
        let result = match &mut job {
            Job::Sweep(sweep) => self.sweep(sweep),
            Job::Allocate(request) => self.fulfil(id, request),
            Job::Clone { original, twin } => {
                self.copy_table(*original, *twin).inspect_err(|_| self.disconnect(*twin))
            }
            Job::Leave { seat, next } => done(self.leave(*seat, next)),
            Job::Reclaim => done(self.reclaim()),
        };
        if matches!(result, Ok(None)) {
            self.jobs.queue.push_back((id, job));
        }
        self.reclaim_soon();
        result
    }

    fn effort(&self) -> u64 {
        self.jobs.effort + self.store.writes() * WRITE_EFFORT
    }

    pub(super) fn turn(&self) -> Turn {
        Turn(self.effort() + TURN_EFFORT)
    }

    /// Counts one move, and says whether the turn has no room for it.
    #[inline]
    pub(super) fn is_over(&mut self, turn: Turn) -> bool {
        self.jobs.effort += 1;
        self.effort() > turn.0
    }
}
