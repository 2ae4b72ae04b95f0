//! A system together with its checkers.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use skerry_abi::inspect::KernelInfo;
use skerry_abi::{GroupId, PeId, Selector};

use crate::judge::{Judge, Ruling, violate};
use crate::system::{Observation, System};
use crate::{Capability, Invariant, Shape, Step, Violation};

/// An invariant of your own. It is checked after each step of a kernel, and says what is wrong.
pub type Rule = (Invariant, fn(&World) -> Result<(), String>);

/// Real kernels on real DTUs, checked at every step. A copy is cheap.
#[derive(Clone, Debug)]
pub struct World {
    pub(crate) system: System,
    pub(crate) judge: Judge,
    pub(crate) rules: &'static [Rule],
}

impl Hash for World {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.system, &self.judge).hash(state);
    }
}

/// What became of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Taken {
    Impossible,
    ByProgram,
    ByKernel(GroupId),
}

impl World {
    /// Kernels that have booted, and have yet to hear from each other.
    pub(crate) fn new(shape: Shape) -> Ruling<Self> {
        let system = System::new(shape);
        let mut world = Self { judge: Judge::new(&system), system, rules: &[] };
        for group in world.system.groups() {
            let mut seen = Vec::new();
            guard(|| world.system.boot(group, &mut seen))?;
            world.review(group, &seen)?;
        }
        Ok(world)
    }

    /// Takes a step without judging it, and leaves what it did in `seen`.
    pub(crate) fn apply(&mut self, step: &Step, seen: &mut Vec<Observation>) -> Ruling<Taken> {
        seen.clear();
        Ok(match guard(|| self.system.apply(step, seen))? {
            None => Taken::Impossible,
            Some(None) => Taken::ByProgram,
            Some(Some(group)) => Taken::ByKernel(group),
        })
    }

    pub(crate) fn review(&mut self, group: GroupId, seen: &[Observation]) -> Ruling {
        if !self.system.listed {
            return Ok(());
        }
        self.judge.review(&mut self.system, group, seen)?;
        self.rules.iter().try_for_each(|&(invariant, check)| {
            check(self).map_err(|detail| Violation { invariant, detail })
        })
    }

    /// Checks what must hold at rest. The caller has seen that no kernel can take a step.
    pub(crate) fn review_rest(&mut self) -> Ruling {
        if self.system.listed { self.judge.review_rest(&mut self.system) } else { Ok(()) }
    }

    /// The steps that kernels can take now, short of letting time pass.
    pub fn kernel_steps(&self) -> impl Iterator<Item = Step> {
        self.system.kernel_steps()
    }

    /// Every capability in the reference model.
    pub fn capabilities(&self) -> impl Iterator<Item = &Capability> {
        self.judge.model.capabilities()
    }

    /// The capability that the VPE on `pe` holds at `selector`, even if it is being revoked.
    pub fn capability(&self, pe: PeId, selector: Selector) -> Option<&Capability> {
        self.judge.model.holder(pe).at(selector)
    }

    /// Whether the DTU of `pe` accepts commands on an endpoint.
    pub fn endpoint_works(&self, pe: PeId, endpoint: Selector) -> bool {
        self.system.hardware.clone().responds(pe, endpoint)
    }

    /// Whether `pe` has a program that is neither stopped nor asleep.
    pub fn is_running(&self, pe: PeId) -> bool {
        self.system.is_running(pe)
    }

    pub fn group_of(&self, pe: PeId) -> GroupId {
        self.system.group_of(pe)
    }

    /// What each kernel says of itself.
    pub fn kernels(&self) -> impl Iterator<Item = KernelInfo> {
        self.system.groups().map(|group| self.system.site(group).kernel.info())
    }

    /// The code that the machine was powered off with, if it was.
    pub fn powered_off(&self) -> Option<u8> {
        self.system.hardware.powered_off
    }
}

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    static LAST_PANIC: Cell<String> = const { Cell::new(String::new()) };
}

/// Turns a kernel's panic into a violation. It is not printed, as shrinking repeats it many times.
fn guard<T>(run: impl FnOnce() -> T) -> Ruling<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| match GUARDED.get() {
            true => LAST_PANIC.set(info.to_string().replace('\n', " ")),
            false => print(info),
        }));
    });
    GUARDED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(run));
    GUARDED.set(false);
    match result {
        Ok(value) => Ok(value),
        Err(_) => violate!(SAFE, "a kernel {}", LAST_PANIC.take()),
    }
}
