//! `demo`: one page of memory is passed through a VPE in every group, and one revoke takes it
//! from them all.
//!
//! The command starts a copy of itself in each group, as a *relay*. Each relay serves [`Relay`],
//! and hands the command a session for that through [`Lobby`].

use alloc::collections::BTreeMap;
use alloc::rc::Rc;
use core::cell::RefCell;

use skerry::abi::GroupId;
use skerry::cap::{MemCap, Rights, Session};
use skerry::prelude::*;
use skerry::process::{Child, Command};
use skerry::time::{Duration, Instant};
use skerry::{env, server, system};

use crate::inspect;
use crate::invocation::{Invocation, refuse};

/// The label under which a relay is lent its session with the lobby.
const LOBBY: &str = "lobby";
/// How long the relays have to report.
const PATIENCE: Duration = Duration::from_secs(30);

#[skerry::protocol]
trait Lobby {
    fn join(&mut self, group: GroupId, relay: RelayClient) -> Result<()>;
}

#[skerry::protocol]
trait Relay {
    /// Keeps `memory`. As with any argument, what arrives is a child of the caller's capability.
    fn keep(&mut self, memory: MemCap) -> Result<()>;
    /// Has `next` keep the memory too.
    fn pass_to(&mut self, next: RelayClient) -> Result<()>;
    /// Reads the memory, with no kernel on the path.
    fn read(&mut self) -> Result<String>;
}

pub fn run(invocation: &mut Invocation) -> Result<()> {
    match env::granted::<Session>(LOBBY) {
        Ok(lobby) => relay(&lobby.into()),
        Err(_) => lead(invocation),
    }
}

fn lead(out: &mut Invocation) -> Result<()> {
    step(out, "1. Start a relay VPE in every group.");
    let (processes, relays) = start_relays()?;

    step(out, "2. Write to a page, and pass a read-only capability to it from relay to relay.");
    let text = format!("hello from group {}", env::group());
    let page = MemCap::allocate(4096)?;
    page.write(0, text.as_bytes())?;
    let root = page.derive(0..text.len() as u64, Rights::READ)?;
    let mut previous: Option<&RelayClient> = None;
    for (group, relay) in &relays {
        match previous.replace(relay) {
            None => relay.keep(&root)?,
            Some(previous) => previous.pass_to(relay)?,
        }
        step(out, &format!("   relay@{group} reads \"{}\"", relay.read()?));
    }

    step(out, "\n3. Each kernel holds its own part of the capability tree:");
    let page_key = page.as_cap().describe()?.key;
    let root_key = root.as_cap().describe()?.key;
    inspect::draw(out, |capability| capability.key == root_key)?;

    step(out, &format!("\n4. Revoke [{root_key}], the root of the chain."));
    let start = Instant::now();
    drop(root);
    step(out, &format!("   That took {} µs.", start.elapsed().as_micros()));
    for (group, relay) in &relays {
        match relay.read() {
            Err(error @ Error::REVOKED) => {
                step(out, &format!("   relay@{group} cannot read: {error}"))
            }
            other => return refuse(format_args!("after the revoke, relay@{group} got {other:?}")),
        }
    }

    step(out, "\n5. Only the page itself is left:");
    inspect::draw(out, |capability| capability.key == page_key)?;
    drop(processes);
    Ok(())
}

fn step(out: &mut Invocation, line: &str) {
    out.write(format!("{line}\n").as_bytes());
}

type Relays = BTreeMap<GroupId, RelayClient>;

struct Arrivals(Rc<RefCell<Relays>>);

impl Lobby for Arrivals {
    fn join(&mut self, group: GroupId, relay: RelayClient) -> Result<()> {
        self.0.borrow_mut().insert(group, relay);
        server::wake_at(Instant::now());
        Ok(())
    }
}

/// Starts the relays, and serves the lobby until all have joined. They run until their
/// [`Child`] is dropped.
fn start_relays() -> Result<(Vec<Child>, Relays)> {
    let relays = Rc::<RefCell<Relays>>::default();
    let lobby = LobbyClient::serve(Arrivals(relays.clone()))?;
    let mut command = Command::new("/bin/demo");
    command.arg0("relay").arg("demo").lend(LOBBY, lobby).kill_on_drop(true);

    let mut processes = Vec::new();
    for group in system::topology().group_ids() {
        let started = command.group(group).spawn();
        processes
            .push(started.map_err(|error| error.about(format_args!("a relay in group {group}")))?);
        let deadline = Instant::now() + PATIENCE;
        while !relays.borrow().contains_key(&group) {
            if Instant::now() > deadline {
                return refuse(format_args!("the relay in group {group} did not report"));
            }
            server::wait(&[], Some(deadline))?;
        }
    }
    Ok((processes, relays.take()))
}

#[derive(Default)]
struct Holder(Option<MemCap>);

impl Holder {
    fn memory(&self) -> Result<&MemCap> {
        self.0.as_ref().ok_or(Error::NotFound)
    }
}

impl Relay for Holder {
    fn keep(&mut self, memory: MemCap) -> Result<()> {
        self.0 = Some(memory);
        Ok(())
    }

    fn pass_to(&mut self, next: RelayClient) -> Result<()> {
        next.keep(self.memory()?)
    }

    fn read(&mut self) -> Result<String> {
        let mut bytes = vec![0; self.memory()?.size()? as usize];
        self.memory()?.read(0, &mut bytes)?;
        String::from_utf8(bytes).map_err(|_| Error::InvalidData)
    }
}

fn relay(lobby: &LobbyClient) -> Result<()> {
    let session = RelayClient::serve(Holder::default())?;
    lobby.join(env::group(), &session)?;
    server::run()
}
