//! The PEs, their clock, and whose turn it is.

use std::fmt;

use fastrand::Rng;
use skerry_abi::boot::{BootProgram, KernelBoot, Topology};
use skerry_abi::control::{LINK_WINDOW, PePages};
use skerry_abi::dtu::Mailbox;
use skerry_abi::inspect::Activity;
use skerry_abi::{
    Error, GroupId, PAGE_SIZE, PeId, PhysAddr, ProgramName, Span, Time, VirtAddr, layout, wire,
};
use skerry_dtu as dtu;
use skerry_dtu::model::Model;

use crate::memory::{AddressSpace, Dram};
use crate::thread::{Answer, Thread};

/// The shape of the machine.
pub const TOPOLOGY: Topology = Topology { groups: 4, pes_per_group: 32 };
const GROUP_BYTES: u64 = 4 << 30;
const KERNEL_HEAP_BYTES: u64 = 64 << 20;
/// How far the clock moves with each DTU command.
const COMMAND_NANOS: u64 = 1000;
/// A run that takes more commands than this is taken to go on for ever.
const MAX_COMMANDS: u64 = 10_000_000;
/// How many commands pass, on average, before the PEs get new speeds.
const COMMANDS_PER_PACE: u32 = 200;

/// Why a run failed.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The first program ended with this status.
    Exited(u8),
    /// Nobody can go on. It lists what each program waits for.
    Deadlock(Vec<String>),
    Endless,
    KernelPanic,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(_) => f.write_str("the test failed"),
            Self::Deadlock(waits) => write!(f, "no program can go on: {}", waits.join("; ")),
            Self::Endless => write!(f, "the test has not ended after {MAX_COMMANDS} DTU commands"),
            Self::KernelPanic => f.write_str("a kernel panicked"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Pe {
    pub name: Option<ProgramName>,
    pub thread: Option<Thread>,
    pub space: AddressSpace,
    /// What it continues with. It is ready to run if it has one.
    pub answer: Option<Answer>,
    /// The mailbox of its latest command, if that has one.
    pub mailbox: Option<Mailbox>,
    /// When the command that it is blocked in gives up.
    pub deadline: Option<Time>,
    /// The time that its commands have taken.
    pub busy_nanos: u64,
    /// Its share of the turns.
    speed: u32,
}

pub(crate) struct Machine {
    pub dtus: Model,
    pub dram: Dram,
    pub pes: Vec<Pe>,
    pub now: Time,
    /// The first program, until it has started.
    pub init: Option<Box<dyn FnOnce() + Send>>,
    /// Where every other program starts.
    pub entry: fn() -> !,
    pub ending: Option<Result<(), Failure>>,
    dice: Rng,
}

/// Boots a machine whose first program is `init`, and runs it until that has ended. Every other
/// program starts at `entry`.
pub fn run(
    seed: u64,
    init: impl FnOnce() + Send + 'static,
    entry: fn() -> !,
) -> Result<(), Failure> {
    let mut machine = Machine {
        dtus: Model::default(),
        dram: Dram::default(),
        pes: (0..TOPOLOGY.pes()).map(|_| Pe::default()).collect(),
        now: Time::ZERO,
        init: Some(Box::new(init)),
        entry,
        ending: None,
        dice: Rng::with_seed(seed),
    };
    TOPOLOGY.group_ids().for_each(|group| machine.boot_kernel(group));
    for commands in 0..MAX_COMMANDS {
        if commands == 0 || machine.dice.u32(..COMMANDS_PER_PACE) == 0 {
            machine.change_pace();
        }
        machine.step();
        if let Some(ending) = machine.ending.take() {
            return ending;
        }
    }
    Err(Failure::Endless)
}

impl Machine {
    fn boot_kernel(&mut self, group: GroupId) {
        let share = Span::new((u64::from(group.0) + 1) * 2 * GROUP_BYTES, GROUP_BYTES);
        let mut unused = share.end();
        let mut take = |bytes| {
            unused += bytes;
            PhysAddr(unused - bytes)
        };
        let pe = TOPOLOGY.kernel_pe(group);
        dtu::prepare(&mut self.dtus, pe, PePages(take(PePages::BYTES)))
            .and_then(|()| {
                dtu::wire_kernel(&mut self.dtus, TOPOLOGY, group, LINK_WINDOW, &mut take)
            })
            .and_then(|()| dtu::start(&mut self.dtus, pe))
            .expect("a fresh DTU takes its endpoints");

        let init = BootProgram { entry: VirtAddr(layout::IMAGE.start), segments: [None; _] };
        let boot = KernelBoot {
            topology: TOPOLOGY,
            group,
            memory: [share, Span::default(), Span::default(), Span::default()],
            heap_bytes: KERNEL_HEAP_BYTES,
            init: (group == GroupId(0)).then_some((init, Span::new(PAGE_SIZE, PAGE_SIZE))),
        };
        let mut startup = vec![0; PAGE_SIZE as usize];
        let len = wire::encode(&boot, &mut startup).expect("a start-up block is short");
        startup.truncate(len);
        self.pes[pe.index()].name = Some(ProgramName::new("kernel"));
        self.start(pe, startup, || skerry_kernel::run());
    }

    pub fn start(&mut self, pe: PeId, startup: Vec<u8>, program: impl FnOnce() + Send + 'static) {
        let thread = Thread::new(self.name(pe), startup, program);
        let unit = &mut self.pes[pe.index()];
        (unit.thread, unit.answer) = (Some(thread), Some(Ok(0).into()));
    }

    pub fn name(&self, pe: PeId) -> String {
        let name = self.pes[pe.index()].name.map_or("nobody".into(), |name| name.to_string());
        format!("{name}@{}", pe.0 / u16::from(TOPOLOGY.pes_per_group))
    }

    /// Speeds differ widely and last a while, so that one PE can fall far behind the others.
    fn change_pace(&mut self) {
        self.pes.iter_mut().for_each(|pe| pe.speed = 1 << self.dice.u32(..10));
    }

    /// Lets one PE run up to its next command, and carries that out.
    fn step(&mut self) {
        self.now.0 += COMMAND_NANOS;
        let earliest = self.ids().filter_map(|pe| Some((self.pes[pe.index()].deadline?, pe))).min();
        let total: u32 = self.ready().map(|(_, speed)| speed).sum();
        match earliest {
            Some((deadline, pe)) if total == 0 || deadline <= self.now => {
                self.now = self.now.max(deadline);
                self.pes[pe.index()].deadline = None;
                dtu::end_wait(&mut self.dtus, pe, Error::TimedOut);
            }
            _ if total == 0 => self.ending = Some(Err(Failure::Deadlock(self.waits()))),
            _ => {
                let (roll, mut sum) = (self.dice.u32(..total), 0);
                let chosen = self.ready().find(|&(_, speed)| {
                    sum += speed;
                    roll < sum
                });
                self.resume(chosen.expect("the roll is below the total").0);
            }
        }
        for (pe, result) in std::mem::take(&mut self.dtus.woken) {
            let unit = &mut self.pes[pe.index()];
            (unit.answer, unit.deadline) = (Some(result.map(|()| 0).into()), None);
        }
    }

    fn resume(&mut self, pe: PeId) {
        let unit = &mut self.pes[pe.index()];
        let (Some(thread), Some(mut answer)) = (&unit.thread, unit.answer.take()) else { return };
        if let Some((header, bytes)) = unit.mailbox.take().and_then(|it| self.dtus.read(pe, it)) {
            (answer.header, answer.bytes) = (Some(header), bytes);
        }
        unit.busy_nanos += COMMAND_NANOS;
        let request = thread.resume(answer);
        self.pes[pe.index()].answer = self.serve(pe, request);
    }

    fn ids(&self) -> impl Iterator<Item = PeId> + use<> {
        (0..TOPOLOGY.pes() as u16).map(PeId)
    }

    fn ready(&self) -> impl Iterator<Item = (PeId, u32)> {
        self.ids()
            .zip(&self.pes)
            .filter(|(_, pe)| pe.answer.is_some())
            .map(|(id, pe)| (id, pe.speed))
    }

    fn waits(&mut self) -> Vec<String> {
        let mut waits = Vec::new();
        for pe in self.ids().filter(|&pe| !is_kernel(pe)) {
            let awaited = match dtu::activity(&mut self.dtus, pe) {
                Activity::WaitingOn(other) => self.name(other),
                Activity::Receiving => "a message".into(),
                Activity::Sleeping => "nothing".into(),
                _ => continue,
            };
            waits.push(format!("{} waits on {awaited}", self.name(pe)));
        }
        waits
    }
}

pub(crate) fn is_kernel(pe: PeId) -> bool {
    pe.0.is_multiple_of(TOPOLOGY.pes_per_group.into())
}
