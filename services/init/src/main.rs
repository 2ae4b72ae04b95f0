//! init starts the programs of the system description in order, and grants each what is listed
//! for it and nothing else. When the main program ends, so does the system.

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

mod grants;
mod pci;

use skerry::abi::boot::init_caps;
use skerry::abi::log::SYSTEM_FAILURE;
use skerry::abi::object::Kind;
use skerry::abi::system::{Program, System};
use skerry::abi::{Badge, GroupId, Label, NameId, PeId, VpeId, wire};
use skerry::cap::ReceiveGate;
use skerry::io::Wiring;
use skerry::loader::{self, Invocation, Loader, Vpe};
use skerry::prelude::*;
use skerry::process::ExitStatus;
use skerry::runtime::{self, Startup};
use skerry::server::{self, Event};
use skerry::time::{Duration, Instant};
use skerry::{sys, system};

/// How long a program waits for the services that it uses.
const PATIENCE: Duration = Duration::from_secs(30);

sys::entry!(|| {
    let description: System =
        wire::decode(sys::startup()).expect("the launcher wrote a system description");
    runtime::run_with(startup(&description), || {
        let code = Init::run(&description).unwrap_or_else(|error| {
            log!("{error}");
            SYSTEM_FAILURE
        });
        system::power_off(code).map(drop)
    })
});

/// What a loader would have told init, had it had one.
fn startup(system: &System) -> Startup {
    let grants = [
        (loader::QUOTA, init_caps::QUOTA, Kind::Quota),
        (loader::NAMES, init_caps::NAMES, Kind::Name),
        (loader::SYSTEM, init_caps::SYSTEM, Kind::System),
        (grants::ARCHIVE, init_caps::ARCHIVE, Kind::Memory),
        (grants::REGISTERS, init_caps::REGISTERS, Kind::Memory),
        (grants::IO_PORTS, init_caps::PORTS, Kind::Ports),
        (grants::NVM, init_caps::NVM, Kind::Memory),
        (grants::INTERRUPTS, init_caps::INTERRUPTS, Kind::Interrupt),
    ];
    Startup {
        id: VpeId::new(PeId(1), 0),
        group: GroupId(0),
        topology: system.topology,
        boot_unix_nanos: system.boot_unix_nanos,
        names: system.names.clone(),
        mounts: Vec::new(),
        invocation: Invocation { args: vec!["init".into()], ..Invocation::default() },
        stdio: [Wiring::Null, Wiring::Log, Wiring::Log],
        log: log::Level::Info,
        grants: grants.map(|(label, selector, kind)| (label.into(), selector, kind)).into(),
        first_free: init_caps::FIRST_FREE,
    }
}

/// One running copy of a program.
struct Instance<'a> {
    program: &'a Program,
    group: GroupId,
    /// `None` once it has ended.
    vpe: Option<Vpe>,
    /// How many of its services it has yet to begin serving.
    unready: usize,
}

struct Init<'a> {
    system: &'a System,
    instances: Vec<Instance<'a>>,
    /// Where instances say that a service is up. The label is their position.
    ready: ReceiveGate,
    grants: grants::Grants,
}

impl<'a> Init<'a> {
    /// Returns the main program's exit code.
    fn run(system: &'a System) -> Result<u8> {
        let mut init = Self {
            system,
            instances: Vec::new(),
            ready: ReceiveGate::new(64, 0)?,
            grants: grants::Grants::new()?,
        };
        for (position, program) in system.programs.iter().enumerate() {
            let deadline = Instant::now() + PATIENCE;
            while let Some(late) = init.instances.iter().find(|other| other.holds_up(program)) {
                if Instant::now() >= deadline {
                    return Err(late.overdue(program));
                }
                if let Some(code) = init.next_event(Some(deadline))? {
                    return Ok(code);
                }
            }
            for &group in &program.groups {
                init.start(program, Badge(position as u32), group).map_err(|error| {
                    error.about(format_args!("cannot start {} in group {group}", program.name))
                })?;
            }
        }
        loop {
            if let Some(code) = init.next_event(None)? {
                return Ok(code);
            }
        }
    }

    fn start(&mut self, program: &'a Program, badge: Badge, group: GroupId) -> Result<()> {
        let args = [&program.name].into_iter().chain(&program.args).cloned().collect();
        let invocation = Invocation { args, variables: program.env.clone(), directory: "/".into() };
        let mut loader = Loader::new(self.system, badge, group, invocation)?;
        loader.grant_rights(program, badge, true)?;
        if !program.serves.is_empty() {
            loader.supervise(&self.ready.send_gate(Label(self.instances.len() as u64), 1)?)?;
        }
        self.grants.give(&mut loader, self.system, program, badge, group)?;
        let vpe = loader.start(&mut self.grants.image(program)?)?;
        self.instances.push(Instance {
            program,
            group,
            vpe: Some(vpe),
            unready: program.serves.len(),
        });
        Ok(())
    }

    /// Waits for an instance to become ready or to end. Returns the exit code if that ends the
    /// system.
    fn next_event(&mut self, deadline: Option<Instant>) -> Result<Option<u8>> {
        match server::wait(&[&self.ready], deadline)? {
            Event::Exited(id, status) => {
                let is_it =
                    |instance: &&mut Instance| instance.vpe.as_ref().map(Vpe::id) == Some(id);
                self.instances.iter_mut().find(is_it).map_or(Ok(None), |ended| ended.end(status))
            }
            Event::Ready(_) => {
                let instance = &mut self.instances[self.ready.receive(None)?.label.index()];
                instance.unready = instance.unready.saturating_sub(1);
                Ok(None)
            }
            _ => Ok(None),
        }
    }
}

impl Instance<'_> {
    /// Whether `program` needs a service that this instance is still starting.
    fn holds_up(&self, program: &Program) -> bool {
        let needed = |name: &NameId| {
            let is_mounted = program.mounts.iter().any(|mount| mount.service == *name);
            is_mounted || program.uses.contains(name) || program.console == Some(*name)
        };
        self.unready > 0 && self.program.serves.iter().any(needed)
    }

    fn overdue(&self, waiting: &Program) -> Error {
        Error::other(format_args!(
            "cannot start {}: after {} s, {} in group {} still does not serve all that it lists",
            waiting.name,
            PATIENCE.as_secs(),
            self.program.name,
            self.group,
        ))
    }

    fn end(&mut self, status: ExitStatus) -> Result<Option<u8>> {
        self.vpe = None;
        let (name, group) = (&self.program.name, self.group);
        if self.program.main {
            return Ok(Some(status.code()));
        }
        if self.unready > 0 {
            return Err(Error::other(format_args!(
                "{name} in group {group} {status} before it began to serve"
            )));
        }
        if !status.success() {
            log!("{name} in group {group} {status}");
        }
        Ok(None)
    }
}
