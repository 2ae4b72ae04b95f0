//! Workers: processes that serve a protocol to their parent, and need no service name for it.

use alloc::rc::Rc;
use core::cell::Cell;
use core::ops::Deref;

use super::{Child, Command};
use crate::cap::{Capability, Session};
use crate::server::{self, Event};
use crate::time::Instant;
use crate::{Error, Result, env, protocol};

/// The label under which a worker is lent its way back.
const PARENT: &str = "parent";

#[protocol]
trait Parent {
    fn hello(&mut self, worker: Session) -> Result<()>;
}

struct Greeter(Rc<Cell<Option<Session>>>);

impl Parent for Greeter {
    fn hello(&mut self, worker: Session) -> Result<()> {
        self.0.set(Some(worker));
        server::wake_at(Instant::now());
        Ok(())
    }
}

/// A process, and the client of the protocol that it serves. Dropping it ends the process.
#[derive(Debug)]
pub struct Worker<C> {
    client: C,
    pub process: Child,
}

impl<C> Deref for Worker<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.client
    }
}

impl Command {
    /// Starts a program that calls [`serve_parent`], and waits until it has. This program serves
    /// its own clients meanwhile.
    pub fn spawn_worker<C: From<Session>>(&self) -> Result<Worker<C>> {
        let greeting = Rc::new(Cell::new(None));
        let parent = ParentClient::serve(Greeter(greeting.clone()))?;
        let process =
            self.clone().lend(PARENT, parent.session().share()).kill_on_drop(true).spawn()?;
        let ended = process.start_wait()?;
        loop {
            let event = server::wait(&[&ended], None)?;
            match greeting.take() {
                Some(session) => return Ok(Worker { client: session.into(), process }),
                None if event == Event::Ready(0) => {
                    return Err(Error::other(format_args!(
                        "the worker {} before it served",
                        ended.wait()?
                    )));
                }
                None => {}
            }
        }
    }
}

/// Hands `session` to the parent, which started this program with [`Command::spawn_worker`], and
/// serves requests until the parent ends it.
pub fn serve_parent<T>(session: impl Into<Session>) -> Result<T> {
    let session = session.into();
    ParentClient::from(env::granted::<Session>(PARENT)?).hello(&session)?;
    server::run()
}
