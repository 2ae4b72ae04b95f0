//! The spawner starts processes in its group, and owns them.
//!
//! A process gets what the program that asked for it is granted in the system description, and
//! duplicates of the sessions that it inherits. So nothing of it depends on its parent.

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

mod kin;

use alloc::collections::BTreeMap;
use alloc::rc::Rc;
use core::cell::{Cell, RefCell};

use skerry::abi::object::Narrowing;
use skerry::abi::system::System;
use skerry::abi::{Badge, wire};
use skerry::cap::{MemCap, Session};
use skerry::env;
use skerry::fs::File;
use skerry::io::Channel;
use skerry::loader::{self, Loader, Vpe};
use skerry::prelude::*;
use skerry::process::{ExitStatus, Launch, Process, ProcessClient, Spawner, SpawnerClient, VpeId};
use skerry::server::{self, Event, Reply};
use skerry::time::{Duration, Instant};

/// How long a service that a client names may keep the spawner, and so its other clients, waiting.
const PATIENCE: Duration = Duration::from_secs(20);
/// The most waits for one process that are kept at once.
const MAX_WAITERS: usize = 64;

struct Shared {
    system: System,
    running: RefCell<BTreeMap<VpeId, Running>>,
    families: RefCell<kin::Families>,
}

struct Running {
    /// Dropped first, so that the process never runs without its file.
    vpe: Vpe,
    _image: File,
    badge: Badge,
    fate: Rc<Fate>,
}

#[derive(Default)]
struct Fate {
    status: Cell<Option<ExitStatus>>,
    ended_at: Cell<Option<Instant>>,
    waiters: RefCell<Vec<Reply<ExitStatus>>>,
}

#[skerry::main]
fn main() -> Result<()> {
    let description: MemCap = env::granted(loader::DESCRIPTION)?;
    let mut encoded = vec![0; description.size()? as usize];
    description.read(0, &mut encoded)?;
    let shared = Rc::new(Shared {
        system: wire::decode(&encoded)?,
        running: RefCell::default(),
        families: RefCell::default(),
    });

    let for_clients = shared.clone();
    server::listen("spawner", move |client| {
        SpawnerClient::serve(Parent {
            shared: for_clients.clone(),
            badge: client.badge.ok_or(Error::PermissionDenied)?,
            enrolled: None,
        })
    })?;
    loop {
        if let Event::Exited(id, status) = server::wait(&[], None)? {
            // Its streams and memory go first, so that whoever waited finds them closed.
            let ended = shared.running.borrow_mut().remove(&id);
            if let Some((fate, badge)) = ended.map(|running| (running.fate, running.badge)) {
                shared.families.borrow_mut().remove(badge, id, status);
                fate.status.set(Some(status));
                fate.ended_at.set(Some(Instant::now()));
                fate.waiters.take().into_iter().for_each(|waiter| _ = waiter.send(Ok(status)));
            }
        }
    }
}

/// A client's session.
struct Parent {
    shared: Rc<Shared>,
    badge: Badge,
    /// The process that the client says it is.
    enrolled: Option<VpeId>,
}

fn duplicate(lent: &Session) -> Result<Session> {
    lent.share().with_timeout(Some(PATIENCE)).duplicate()
}

impl Spawner for Parent {
    fn spawn(&mut self, launch: &Launch) -> Result<(ProcessClient, VpeId)> {
        let Self { shared, badge, .. } = self;
        let program = shared.system.programs.get(badge.index()).ok_or(Error::PermissionDenied)?;
        let (system, invocation) = (&shared.system, launch.invocation.unpack()?);
        let mut loader;
        if let Some(limits) = launch.bare {
            loader =
                Loader::bare(system, env::group(), limits.min(program.limits), invocation.args)?;
        } else {
            loader = Loader::new(system, *badge, env::group(), invocation)?;
            loader.grant_rights(program, *badge, false)?;
        }
        for (channel, (wiring, lent)) in Channel::ALL.into_iter().zip(&launch.stdio) {
            loader.wire(channel, *wiring, lent.as_ref().map(duplicate).transpose()?.as_ref())?;
        }
        for (label, session) in &launch.lent {
            loader.grant(label, session, Narrowing::NONE)?;
        }
        for (label, session) in &launch.bequeathed {
            loader.grant(label, &duplicate(session)?, Narrowing::NONE)?;
        }
        let mut image = File::from_session(duplicate(&launch.image)?);
        // Its headers and its data are usually short.
        image.start_with_messages(2)?;
        let vpe = loader.start(&mut image)?;

        let (id, fate) = (vpe.id(), Rc::<Fate>::default());
        let process = ProcessClient::serve(Child {
            shared: shared.clone(),
            id,
            fate: fate.clone(),
            kill_on_drop: launch.kill_on_drop,
        })?;
        shared.running.borrow_mut().insert(id, Running { vpe, _image: image, badge: *badge, fate });
        Ok((process, id))
    }

    fn kill(&mut self, id: VpeId) -> Result<()> {
        match self.shared.running.borrow().get(&id) {
            Some(running) if running.badge == self.badge => running.vpe.kill(),
            Some(_) => Err(Error::PermissionDenied),
            None => Err(Error::NoSuchProcess),
        }
    }
}

/// A parent's handle on one process.
struct Child {
    shared: Rc<Shared>,
    id: VpeId,
    fate: Rc<Fate>,
    kill_on_drop: bool,
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.kill_on_drop {
            _ = self.kill();
        }
    }
}

impl Process for Child {
    fn wait(&mut self) -> Result<ExitStatus> {
        if let Some(status) = self.fate.status.get() {
            return Ok(status);
        }
        let mut waiters = self.fate.waiters.borrow_mut();
        waiters.retain(Reply::is_wanted);
        if waiters.len() == MAX_WAITERS {
            return Err(Error::TooManyCalls);
        }
        server::defer(|reply| waiters.push(reply))
    }

    fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.fate.status.get())
    }

    fn kill(&mut self) -> Result<()> {
        self.shared.running.borrow().get(&self.id).map_or(Ok(()), |running| running.vpe.kill())
    }

    fn ended_at(&mut self) -> Result<Option<Instant>> {
        Ok(self.fate.ended_at.get())
    }
}
