//! The program that gdb is attached to. Each running copy of it is a thread.
//!
//! gdb needs a thread at all times. While no copy runs there is one that stands for the next.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use skerry_abi::debug::{Instance, Stop, Verdict};
use skerry_abi::log::Fault;
use skerry_abi::{PAGE_SIZE, PeId, PhysAddr};

use super::machine::{Machine, Report};
use super::memory::{Memory, Spare};
use super::registers;
use super::target::Choice;
use crate::tell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub u64);

/// What gdb wants a thread to do. It wants the others to stand still.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Continue,
    Step,
}

/// Actions for single threads, and then perhaps one for all others.
pub type Actions = Vec<(Option<ThreadId>, Action)>;

/// Why gdb gets control back.
#[derive(Clone, Copy)]
pub enum Cause {
    Interrupt,
    Breakpoint,
    Trap,
    Crash(Fault),
}

pub struct Thread {
    pub instance: Instance,
    pub memory: Memory,
}

pub struct Debuggee {
    pub choice: Choice,
    pub threads: BTreeMap<ThreadId, Thread>,
    /// The id of the next copy to start.
    next: ThreadId,
    breakpoints: BTreeSet<u64>,
    pub spare: Spare,
    /// Empty while gdb has control.
    actions: Actions,
}

impl Debuggee {
    pub fn new(choice: Choice, machine: &Machine) -> Self {
        let pages = (machine.spare.start..machine.spare.end()).step_by(PAGE_SIZE as usize);
        let (threads, breakpoints, actions) = Default::default();
        let spare = pages.map(PhysAddr).collect();
        Self { choice, threads, next: ThreadId(1), breakpoints, spare, actions }
    }

    pub fn ids(&self) -> Vec<ThreadId> {
        if self.threads.is_empty() {
            vec![self.next]
        } else {
            self.threads.keys().copied().collect()
        }
    }

    /// Returns whether every thread has it.
    pub fn insert_breakpoint(&mut self, machine: &mut Machine, address: u64) -> Result<bool> {
        self.breakpoints.insert(address);
        let mut everywhere = true;
        for thread in self.threads.values_mut() {
            everywhere &= thread.memory.plant(machine, &mut self.spare, address)?;
        }
        if !everywhere {
            self.remove_breakpoint(machine, address)?;
        }
        Ok(everywhere)
    }

    pub fn remove_breakpoint(&mut self, machine: &mut Machine, address: u64) -> Result<()> {
        self.breakpoints.remove(&address);
        self.threads.values_mut().try_for_each(|thread| thread.memory.uproot(machine, address))
    }

    pub fn resume(&mut self, machine: &mut Machine, actions: Actions) -> Result<()> {
        self.actions = actions;
        self.set_stepping(machine, true)?;
        machine.resume()
    }

    /// gdb gets control back.
    pub fn suspend(&mut self, machine: &mut Machine) -> Result<()> {
        self.set_stepping(machine, false)?;
        self.actions.clear();
        Ok(())
    }

    fn set_stepping(&self, machine: &mut Machine, stepping: bool) -> Result<()> {
        let mut steppers =
            self.threads.iter().filter(|(id, _)| self.action(**id) == Some(Action::Step));
        steppers.try_for_each(|(_, thread)| {
            registers::set_stepping(machine, &thread.instance, stepping)
        })
    }

    fn action(&self, id: ThreadId) -> Option<Action> {
        let applies = |(meant, _): &&(Option<ThreadId>, _)| meant.is_none_or(|meant| meant == id);
        self.actions.iter().find(applies).map(|&(_, action)| action)
    }

    /// Deals with one of the fabric's stops, and says if it is one for gdb.
    pub fn stopped(
        &mut self,
        machine: &mut Machine,
        report: &Report,
    ) -> Result<Option<(ThreadId, Cause)>> {
        self.update_threads(machine, report)?;
        let on =
            |pe: PeId| self.threads.iter().find(|(_, thread)| thread.instance.speaker.pe == pe);
        let (Stop::Breakpoint(pe) | Stop::Stepped(pe) | Stop::Crashed(pe, _)) = report.stop else {
            return Ok(None);
        };
        let Some((&id, Thread { instance, memory })) = on(pe) else { return Ok(None) };
        // Once the threads that were to run have ended, holding the others would hold them for ever.
        let is_held =
            self.action(id).is_none() && self.threads.keys().any(|&id| self.action(id).is_some());
        let (verdict, cause) = match report.stop {
            Stop::Crashed(_, fault) => return Ok(Some((id, Cause::Crash(fault)))),
            Stop::Stepped(_) if self.action(id) == Some(Action::Step) => {
                (Verdict::Continue, Some(Cause::Trap))
            }
            // An upcall has kept the flag of an earlier step.
            Stop::Stepped(_) => {
                registers::set_stepping(machine, instance, false)?;
                (Verdict::Continue, None)
            }
            _ if !registers::rewind(machine, instance, |at| memory.has_breakpoint(at))? => {
                (Verdict::Continue, Some(Cause::Trap))
            }
            // A thread cannot be kept from running, but it gets no further than a breakpoint.
            _ if is_held => (Verdict::Yield, None),
            _ => (Verdict::Continue, Some(Cause::Breakpoint)),
        };
        machine.decide(verdict)?;
        Ok(cause.map(|cause| (id, cause)))
    }

    fn update_threads(&mut self, machine: &mut Machine, report: &Report) -> Result<()> {
        let has_ended = |_: &ThreadId, thread: &mut Thread| {
            report.stop == Stop::Started(thread.instance.speaker.pe)
                || !report.instances.contains(&thread.instance)
        };
        for (_, thread) in self.threads.extract_if(.., has_ended) {
            thread.memory.release(&mut self.spare);
        }
        for &instance in report.instances.iter().filter(|it| self.choice.includes(it.speaker)) {
            if self.threads.values().any(|thread| thread.instance == instance) {
                continue;
            }
            let mut memory = Memory::new(instance.tables);
            for &address in &self.breakpoints {
                if !memory.plant(machine, &mut self.spare, address)? {
                    let pe = instance.speaker.pe;
                    tell(format_args!(
                        "skerry: cannot set the breakpoint at {address:#x} on PE {pe}"
                    ));
                }
            }
            if self.action(self.next) == Some(Action::Step) {
                registers::set_stepping(machine, &instance, true)?;
            }
            self.threads.insert(self.next, Thread { instance, memory });
            self.next.0 += 1;
        }
        Ok(())
    }

    /// Leaves the program as it would be without gdb. The fabric is at a stop.
    pub fn restore(mut self, machine: &mut Machine) -> Result<()> {
        self.threads.values_mut().try_for_each(|thread| thread.memory.restore(machine))
    }
}
