//! A violation, and the steps that lead to it.

mod report;

use std::fmt;

use crate::judge::Ruling;
use crate::{Rule, Run, Shape, Step, Trace, Violation};

/// Shrinking gives up after replaying this many steps.
const SHRINK_BUDGET: usize = 20_000_000;

/// It prints as a report: the invariant, the steps in words, the trees before and after, and a
/// sequence diagram.
#[derive(Clone)]
pub struct Failure(Box<Case>);

#[derive(Clone)]
struct Case {
    violation: Violation,
    trace: Trace,
    rules: &'static [Rule],
}

impl Run {
    /// Boots a system, plays `script` on it, and lets it rest.
    pub fn script(shape: Shape, script: impl FnOnce(&mut Run) -> Ruling) -> Result<Run, Failure> {
        let mut run = Run::unsettled(shape).map_err(|violation| {
            Failure::new(violation, Trace { shape, prelude: Vec::new(), steps: Vec::new() }, &[])
        })?;
        let boot = run.drain().map(|()| run.end_prelude());
        match boot.and_then(|()| script(&mut run)).and_then(|()| run.settle()) {
            Ok(()) => Ok(run),
            Err(violation) => Err(Failure::new(violation, run.trace, run.world.rules)),
        }
    }

    /// Takes those of `steps` that are possible, and checks each rest on the way.
    fn follow<'a>(&mut self, steps: impl IntoIterator<Item = &'a Step>) -> Ruling {
        for step in steps {
            if self.step(step.clone())? && self.world.kernel_steps().next().is_none() {
                self.world.review_rest()?;
            }
        }
        Ok(())
    }
}

impl Trace {
    /// The run at the end of the prelude.
    fn scene(&self, rules: &'static [Rule]) -> Ruling<Run> {
        let mut run = Run::unsettled(self.shape)?;
        self.prelude.iter().try_for_each(|step| run.step(step.clone()).map(drop))?;
        run.end_prelude();
        run.require(rules);
        Ok(run)
    }

    /// Takes the steps again, with the kernel as it is now.
    pub fn replay(&self) -> Result<(), Failure> {
        let fail = |violation, trace| Failure::new(violation, trace, &[]);
        let mut run = self.scene(&[]).map_err(|violation| fail(violation, self.clone()))?;
        let ruling = run.follow(&self.steps).and_then(|()| run.settle());
        ruling.map_err(|violation| fail(violation, run.trace))
    }
}

impl Failure {
    pub(crate) fn new(violation: Violation, trace: Trace, rules: &'static [Rule]) -> Self {
        Self(Box::new(Case { violation, trace, rules }))
    }

    pub fn violation(&self) -> &Violation {
        &self.0.violation
    }

    pub fn trace(&self) -> &Trace {
        &self.0.trace
    }

    /// Removes as many steps as it can while the same invariant still fails.
    ///
    /// It tries without ever shorter runs of steps: once with the rest of the schedule as it is,
    /// and once with the kernels let run to rest after each later step.
    pub fn shrink(mut self) -> Self {
        let Ok(scene) = self.0.trace.scene(self.0.rules) else { return self };
        let mut shrinker = Shrinker { case: &mut self.0, scene, budget: SHRINK_BUDGET };
        while shrinker.budget > 0 && shrinker.pass() {}
        self
    }
}

struct Shrinker<'a> {
    case: &'a mut Case,
    scene: Run,
    budget: usize,
}

impl Shrinker<'_> {
    /// Returns whether the trace got shorter.
    fn pass(&mut self) -> bool {
        let before = self.case.trace.steps.len();
        let mut len = before.next_power_of_two();
        while len > 0 {
            let mut start = 0;
            while start < self.case.trace.steps.len() && self.budget > 0 {
                let cut = start..start + len;
                if !(self.attempt(&cut, false) || self.attempt(&cut, true)) {
                    start += len;
                }
            }
            len /= 2;
        }
        self.case.trace.steps.len() < before
    }

    /// Tries without the steps in `cut`. If `calm`, the kernels rest after each later step.
    fn attempt(&mut self, cut: &std::ops::Range<usize>, calm: bool) -> bool {
        let (mut run, steps) = (self.scene.clone(), &self.case.trace.steps);
        let (head, tail) = (&steps[..cut.start], steps.get(cut.end..).unwrap_or_default());
        self.budget = self.budget.saturating_sub(steps.len());
        let mut replay = || {
            run.follow(head)?;
            for step in tail {
                run.follow([step])?;
                if calm {
                    run.drain()?;
                }
            }
            run.settle()
        };
        let same = replay().err().filter(|new| new.invariant == self.case.violation.invariant);
        let Some(violation) = same.filter(|_| run.trace.steps.len() < steps.len()) else {
            return false;
        };
        (self.case.violation, self.case.trace) = (violation, run.trace);
        true
    }
}

/// A test that returns a failure prints it like this, so it shrinks it first.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.clone().shrink(), f)
    }
}

impl std::error::Error for Failure {}
