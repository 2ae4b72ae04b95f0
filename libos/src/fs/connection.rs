//! This program's own session with a file service.

use alloc::rc::{Rc, Weak};
use alloc::vec::Vec;
use core::cell::{Cell, OnceCell};

use super::protocol::{FilesClient, Opening};
use crate::cap::{MemCap, Session};
use crate::{Result, context};

#[derive(Debug)]
pub struct Connection {
    pub files: FilesClient,
    ledger: OnceCell<MemCap>,
    /// How many of its files have a lease.
    pub leases: Cell<usize>,
}

/// The connections that have a ledger.
pub type Appenders = Vec<Weak<Connection>>;

impl Connection {
    pub fn new(files: FilesClient) -> Rc<Self> {
        Rc::new(Self { files, ledger: OnceCell::new(), leases: Cell::new(0) })
    }

    /// Opens one through a session that others may hold too. It keeps that session's timeout,
    /// because whoever handed it over also chose who serves it.
    pub fn join(shared: &FilesClient) -> Result<(Rc<Self>, Opening)> {
        let (files, opening) = shared.join()?;
        let session = Session::from(files).with_timeout(shared.session().timeout);
        Ok((Self::new(session.into()), opening))
    }

    #[inline]
    pub fn ledger(self: &Rc<Self>) -> Result<&MemCap> {
        self.ledger.get().map_or_else(|| self.obtain_ledger(), Ok)
    }

    #[cold]
    fn obtain_ledger(self: &Rc<Self>) -> Result<&MemCap> {
        let ledger = self.files.ledger()?;
        context::with(|context| {
            let mut appenders = context.appenders.borrow_mut();
            appenders.retain(|connection| connection.strong_count() > 0);
            appenders.push(Rc::downgrade(self));
        });
        Ok(self.ledger.get_or_init(|| ledger))
    }
}

/// Keeps a failure to make appends durable, which a destructor cannot return.
#[inline]
pub fn note_appends(result: Result<()>) {
    if let Err(error) = result {
        context::with(|context| context.unsaved.set(Some(error)));
    }
}

/// Fails if a file that was dropped since the last check may have lost what was appended to it, as
/// when its service was killed. A program that never asks is told when it exits, and then fails.
pub fn check_closed() -> Result<()> {
    let unsaved = context::with(|context| context.unsaved.take());
    unsaved.map_or(Ok(()), |error| Err(error.about("what was appended to a file may be lost")))
}

/// Makes all that this program has appended durable. The service would see to that once the
/// program has gone, but by then its parent may have powered the system off.
pub fn sync_before_exit() -> Result<()> {
    for connection in context::with(|context| context.appenders.take()) {
        if let Some(connection) = connection.upgrade().filter(|it| it.leases.get() > 0) {
            note_appends(connection.files.sync_all());
        }
    }
    check_closed()
}
