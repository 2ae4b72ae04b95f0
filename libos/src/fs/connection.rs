//! This program's own session with a file service.

use alloc::rc::{Rc, Weak};
use alloc::vec::Vec;
use core::cell::{Cell, OnceCell};
use core::ops::Range;

use super::protocol::{At, FilesClient, Handle, MAX_WRITE_BYTES, Opening, TRAY_BYTES};
use crate::cap::{MemCap, Session};
use crate::{Error, Result, context};

/// A tray costs about as much as this many more messages.
const MESSAGES_BEFORE_TRAY: u8 = 4;

#[derive(Debug)]
pub struct Connection {
    pub files: FilesClient,
    ledger: OnceCell<MemCap>,
    tray: OnceCell<MemCap>,
    /// How many requests have been too long for one message.
    long_requests: Cell<u8>,
    /// A file whose closing the service will hear of with the next open or removal.
    pub closed: Cell<Option<Handle>>,
    /// How many of its files have a lease.
    pub leases: Cell<usize>,
}

/// The connections that have a ledger.
pub type Appenders = Vec<Weak<Connection>>;

impl Connection {
    pub fn new(files: FilesClient) -> Rc<Self> {
        let (ledger, tray, long_requests, closed, leases) = Default::default();
        Rc::new(Self { files, ledger, tray, long_requests, closed, leases })
    }

    /// Opens one through a session that others may hold too. It keeps that session's timeout,
    /// because whoever handed it over also chose who serves it.
    pub fn join(shared: &FilesClient) -> Result<(Rc<Self>, Opening)> {
        let (files, opening) = shared.join()?;
        let session = Session::from(files).with_timeout(shared.session().timeout);
        Ok((Self::new(session.into()), opening))
    }

    /// The tray, if `len` bytes are better sent through that.
    fn tray_for(&self, len: usize) -> Option<&MemCap> {
        /// Below this, the copies that a message takes cost less than two more DTU commands.
        const LEAST_BYTES: usize = 1024;
        if self.tray.get().is_none() && len > MAX_WRITE_BYTES {
            self.long_requests.update(|count| count.saturating_add(1));
            if self.long_requests.get() > MESSAGES_BEFORE_TRAY {
                // Without memory for one, messages still work.
                _ = self.files.tray().map(|tray| self.tray.set(tray));
            }
        }
        self.tray.get().filter(|_| len >= LEAST_BYTES)
    }

    /// Has the service fill the start of `buffer`, of which the file is `expected` to have some.
    /// Returns how much it filled, and the file's length.
    pub fn read(
        &self,
        handle: Handle,
        offset: u64,
        buffer: &mut [u8],
        expected: usize,
    ) -> Result<(usize, u64)> {
        let most = buffer.len().min(TRAY_BYTES) as u32;
        if let Some(tray) = self.tray_for(expected) {
            let (count, len) = self.files.read_to_tray(handle, offset, most)?;
            tray.read(0, buffer.get_mut(..count as usize).ok_or(Error::InvalidData)?)?;
            return Ok((count as usize, len));
        }
        let (bytes, len) = self.files.read(handle, offset, most)?;
        buffer.get_mut(..bytes.len()).ok_or(Error::InvalidData)?.copy_from_slice(&bytes);
        Ok((bytes.len(), len))
    }

    /// Has the service write the start of `bytes`, and says which bytes of the file that was.
    pub fn write(&self, handle: Handle, at: At, bytes: &[u8]) -> Result<Range<u64>> {
        let Some(tray) = self.tray_for(bytes.len()) else {
            return self.files.write(handle, at, &bytes[..bytes.len().min(MAX_WRITE_BYTES)]);
        };
        let bytes = &bytes[..bytes.len().min(TRAY_BYTES)];
        tray.write(0, bytes)?;
        self.files.write_from_tray(handle, at, bytes.len() as u32)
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
