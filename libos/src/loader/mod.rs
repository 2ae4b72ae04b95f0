//! Creating a VPE and loading a program into it. init and the spawner do this; other programs
//! use [`process`](crate::process).

mod image;

use alloc::string::String;
use alloc::vec::Vec;

pub use image::{Image, is_foreign};
use image::{Plan, Segment};

use crate::abi::object::{Kind, Limits, Narrowing};
use crate::abi::syscall::{Form, Reply, Syscall};
use crate::abi::system::{Privilege, Program, System};
use crate::abi::{
    Badge, GroupId, PAGE_SIZE, ProgramName, Rights, Selector, Span, VirtAddr, VpeId, layout,
};
use crate::cap::{Cap, Capability, MemCap, Name, Selectors, SendCap, Session};
use crate::io::{Channel, Wiring};
pub use crate::runtime::Invocation;
use crate::runtime::Startup;
use crate::{Error, Result, context, env, fs, server, sys, system};

/// The label of the right to create VPEs.
pub const QUOTA: &str = "quota";
/// The label of the capability to every service name.
pub const NAMES: &str = "names";
/// The label of the capability to inspect and power off the system.
pub const SYSTEM: &str = system::SYSTEM;

/// The label of the memory in which a spawner finds the encoded system description.
pub const DESCRIPTION: &str = "system description";

/// A VPE that has not started yet.
pub struct Loader {
    vpe: Vpe,
    selectors: Selectors,
    startup: Startup,
}

/// A VPE, and what has to last as long as it does. Dropping it kills it.
///
/// [`server::wait`] tells when it has ended.
#[derive(Debug)]
pub struct Vpe {
    id: VpeId,
    /// Dropped first, so that the program never runs without its memory.
    cap: Cap,
    held: Vec<Cap>,
}

impl Vpe {
    pub fn id(&self) -> VpeId {
        self.id
    }

    /// Returns when it has ended and all that it held is revoked.
    pub fn kill(&self) -> Result<()> {
        self.cap.revoke_children()
    }
}

impl Loader {
    /// Creates a VPE in `group` that may do what the program at `position` of `system` may: use
    /// its services and mounts, within its limits, and inspect or power off if that may.
    pub fn new(
        system: &System,
        position: Badge,
        group: GroupId,
        invocation: Invocation,
    ) -> Result<Self> {
        let program = system.programs.get(position.index()).ok_or(Error::InvalidInput)?;
        let mut loader = Self::create(system, group, program.limits, invocation)?;
        loader.startup.names = system.names.clone();
        loader.startup.mounts = program.mounts.clone();
        loader.startup.log = program.log;
        loader.startup.restarted = system.restarted().collect();
        Ok(loader)
    }

    /// Creates a VPE in `group` that knows of no service, mount, variable or directory.
    pub fn bare(
        system: &System,
        group: GroupId,
        limits: Limits,
        args: Vec<String>,
    ) -> Result<Self> {
        let invocation = Invocation { args, variables: Vec::new(), directory: "/".into() };
        Self::create(system, group, limits, invocation)
    }

    fn create(
        system: &System,
        group: GroupId,
        limits: Limits,
        invocation: Invocation,
    ) -> Result<Self> {
        let name =
            invocation.args.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let vpe = create(group, ProgramName::new(name), limits)?;
        let selectors = Selectors::starting_at(Selector(Selector::WAITABLE));
        let startup = Startup {
            id: vpe.id,
            group,
            topology: system.topology,
            boot_unix_nanos: system.boot_unix_nanos,
            names: Vec::new(),
            mounts: Vec::new(),
            invocation,
            stdio: [Wiring::Null, Wiring::Log, Wiring::Log],
            log: Default::default(),
            grants: Vec::new(),
            first_free: selectors.first_unused(),
            restarted: Vec::new(),
            function: None,
        };
        Ok(Self { vpe, selectors, startup })
    }

    /// Creates a VPE in `group` that runs a function of this program, and is granted nothing yet.
    pub(crate) fn for_function(
        function: sys::Function,
        group: GroupId,
        invocation: Invocation,
    ) -> Result<Self> {
        let name = ProgramName::new(invocation.args.first().map_or("", String::as_str));
        let vpe = create(group, name, Limits::NONE)?;
        let selectors = Selectors::starting_at(Selector(Selector::WAITABLE));
        let startup = Startup {
            id: vpe.id,
            group,
            invocation,
            stdio: [Wiring::Null, Wiring::Log, Wiring::Log],
            function: Some(function),
            ..context::startup(Startup::clone)
        };
        Ok(Self { vpe, selectors, startup })
    }

    /// Grants `program`'s names and its rights over the system. Only the program itself, and not
    /// its processes, gets to `serve`.
    pub fn grant_rights(&mut self, program: &Program, badge: Badge, serve: bool) -> Result<()> {
        let names = env::granted::<Cap>(NAMES)?;
        let served = if serve { &program.serves[..] } else { &[] };
        for &name in served.iter().chain(program.uses.iter().filter(|name| !served.contains(name)))
        {
            let mut rights = Rights::PASS;
            rights.set(Rights::SERVE, served.contains(&name));
            rights.set(Rights::CONNECT, program.uses.contains(&name));
            let narrowing = Narrowing {
                badge: Some(badge),
                ..Narrowing::part(Span::new(name.0.into(), 1), rights)
            };
            let label =
                Name::label(self.startup.names.get(name.index()).ok_or(Error::InvalidInput)?);
            self.grant(label, &names, narrowing)?;
        }
        for mount in program.mounts.iter().filter(|mount| !mount.is_whole()) {
            let part = Narrowing::part(Span::new(mount.service.0.into(), 1), Rights::CONNECT);
            let name = Name::from_cap(names.derive(Narrowing { badge: Some(badge), ..part })?)?;
            let directory = fs::directory_for(mount, &name, self.startup.group)
                .map_err(|error| error.about(format_args!("cannot mount {}", mount.path)))?;
            self.grant(fs::mount_label(&mount.path), &directory, Narrowing::NONE)?;
        }

        // A spawner holds whatever it may have to hand on.
        let has = |privilege| {
            program.grants.contains(&privilege)
                || (serve && program.grants.contains(&Privilege::Spawn))
        };
        let mut rights = Rights::empty();
        rights.set(Rights::INSPECT, has(Privilege::Inspect));
        rights.set(Rights::POWER, has(Privilege::Power));
        if !rights.is_empty() {
            self.grant(
                SYSTEM,
                &env::granted::<Cap>(SYSTEM)?,
                Narrowing::rights(rights | Rights::PASS),
            )?;
        }
        Ok(())
    }

    /// Gives the VPE a child of `cap`, which it finds with [`env::granted`]. The VPE keeps `cap`
    /// alive.
    pub fn grant(
        &mut self,
        label: impl Into<String>,
        cap: &impl Capability,
        narrowing: Narrowing,
    ) -> Result<()> {
        let cap = cap.as_cap();
        let form = if cap.kind() == Kind::Session { Form::Active } else { Form::Plain };
        let selector = self.give(cap, narrowing, form)?;
        self.startup.grants.push((label.into(), selector, cap.kind()));
        Ok(())
    }

    /// Connects one of the VPE's standard streams.
    pub fn wire(
        &mut self,
        channel: Channel,
        wiring: Wiring,
        session: Option<&Session>,
    ) -> Result<()> {
        self.startup.stdio[channel as usize] = wiring;
        session.map_or(Ok(()), |session| self.grant(channel.label(), session, Narrowing::NONE))
    }

    /// Has the VPE send an empty message through `gate` for each service that it begins to serve.
    pub fn supervise(&mut self, gate: &SendCap) -> Result<()> {
        self.grant(server::SUPERVISOR, gate, Narrowing::NONE)
    }

    fn give(&mut self, cap: &Cap, narrowing: Narrowing, form: Form) -> Result<Selector> {
        let into = self.selectors.take(cap.kind())?;
        sys::syscall(&Syscall::Give {
            vpe: self.vpe.cap.selector(),
            cap: cap.selector(),
            into,
            narrowing,
            form,
        })?;
        if !self.vpe.held.last().is_some_and(|last| last.is(cap)) {
            self.vpe.held.push(cap.share());
        }
        Ok(into)
    }

    fn map(
        &mut self,
        memory: &MemCap,
        part: Span,
        address: VirtAddr,
        access: Rights,
    ) -> Result<()> {
        self.give(memory.as_cap(), Narrowing::part(part, access), Form::Mapped(address)).map(drop)
    }

    /// Maps the program's text, copies its data, and starts it. `image` has to stay open.
    pub fn start(self, image: &mut dyn Image) -> Result<Vpe> {
        self.lay_out(Plan::of(image)?, |segment, memory, offset| {
            segment.copy(image, memory, offset)
        })
    }

    /// Starts it without a file, as the simulated machine's programs are threads.
    pub(crate) fn start_thread(self) -> Result<Vpe> {
        let entry = VirtAddr(layout::IMAGE.start);
        self.lay_out(Plan { entry, shared: Vec::new(), copied: Vec::new() }, |_, _, _| Ok(()))
    }

    fn lay_out(
        mut self,
        plan: Plan,
        mut copy: impl FnMut(&Segment, &MemCap, u64) -> Result<()>,
    ) -> Result<Vpe> {
        for piece in &plan.shared {
            self.map(&piece.memory, piece.part, piece.address, piece.access)?;
        }

        // One allocation holds the copied segments, then the stack and the start-up block. Their
        // mappings take the last selectors, which the block has to allow for.
        let mut selectors = Selectors::starting_at(self.selectors.first_unused());
        (0..=plan.copied.len()).try_for_each(|_| selectors.take(Kind::Mapping).map(drop))?;
        self.startup.first_free = selectors.first_unused();
        let block = postcard::to_allocvec(&self.startup).map_err(|_| Error::InvalidInput)?;
        let block_bytes = (size_of::<u64>() + block.len()) as u64;
        if block_bytes > layout::STARTUP.len {
            return Err(Error::ArgumentListTooLong);
        }
        let stack_bytes = layout::STACK.len + block_bytes.next_multiple_of(PAGE_SIZE);
        let memory = MemCap::allocate(
            plan.copied.iter().map(|segment| segment.pages.len).sum::<u64>() + stack_bytes,
        )?;

        let mut offset = 0;
        for segment in &plan.copied {
            copy(segment, &memory, offset)?;
            self.map(
                &memory,
                Span::new(offset, segment.pages.len),
                VirtAddr(segment.pages.start),
                segment.access,
            )?;
            offset += segment.pages.len;
        }
        memory.write(offset + layout::STACK.len, &(block.len() as u64).to_le_bytes())?;
        memory.write(offset + layout::STACK.len + size_of::<u64>() as u64, &block)?;
        self.map(
            &memory,
            Span::new(offset, stack_bytes),
            VirtAddr(layout::STACK.start),
            Rights::READ_WRITE,
        )?;

        sys::syscall(&Syscall::Start { vpe: self.vpe.cap.selector(), entry: plan.entry })?;
        Ok(self.vpe)
    }
}

fn create(group: GroupId, name: ProgramName, limits: Limits) -> Result<Vpe> {
    let quota = env::granted::<Cap>(QUOTA)?;
    match Cap::create(Kind::Vpe, |into| Syscall::CreateVpe {
        quota: quota.selector(),
        into,
        group,
        name,
        limits,
    })? {
        (cap, Reply::Created(id)) => Ok(Vpe { id, cap, held: Vec::new() }),
        _ => Err(Error::InvalidData),
    }
}
