//! Moving an open file's bytes, through the windows and the lease that the
//! [`protocol`](super::protocol) describes.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::Cell;
use core::mem::discriminant;
use core::ops::Range;

use super::connection::{self, Connection};
use super::protocol::{At, Handle, MAX_WRITE_BYTES, Opening, TRAY_BYTES, Target, WINDOWS};
use crate::abi::PAGE_SIZE;
use crate::cap::MemCap;
use crate::{Error, Result};

/// How many windows in a row may be revoked before they are used.
const ATTEMPTS: usize = 100;
/// A small file's first bytes go in this many messages, which together cost what a lease would.
const FIRST_MESSAGES: u8 = 4;

#[derive(Debug)]
struct Window {
    range: Range<u64>,
    memory: MemCap,
    writable: bool,
}

impl Window {
    /// Where `offset` is in it, and how many of `len` bytes from there it holds.
    #[inline]
    fn part(&self, offset: u64, len: usize) -> (u64, usize) {
        (offset - self.range.start, (self.range.end - offset).min(len as u64) as usize)
    }
}

#[derive(Debug)]
struct Lease {
    window: Window,
    /// The end of what has been written to it.
    filled_to: u64,
    /// It serves only writes that say where they go in the same way.
    asked: At,
}

impl Lease {
    /// Where a write of `len` bytes starts, if it can go here.
    #[inline]
    fn start_of(&self, at: At, len: usize) -> Option<u64> {
        let (offset, least) = match at {
            At::Offset(offset) => (offset, 1),
            _ => (self.filled_to, if len <= MAX_WRITE_BYTES { len } else { 1 }),
        };
        let Range { start, end } = self.window.range;
        let fits = offset >= start && end.saturating_sub(offset) >= least as u64;
        (fits && discriminant(&at) == discriminant(&self.asked)).then_some(offset)
    }
}

/// A handle, with the capabilities that it has been given. Dropping it closes the handle.
#[derive(Debug)]
pub struct Transfer {
    pub connection: Rc<Connection>,
    pub handle: Handle,
    pub opening: Opening,
    /// How long the file was when this last learnt of it.
    pub known_len: u64,
    /// Whether the service has yet to hear of a write through a window.
    pub overwritten: Cell<bool>,
    /// How many more messages may carry its bytes, before it asks for capabilities.
    pub messages: u8,
    /// Whether nothing but the space of a removed file depends on when it is closed.
    pub closes_lazily: Cell<bool>,
    /// The oldest comes first.
    windows: Vec<Window>,
    lease: Option<Lease>,
}

impl Transfer {
    #[inline]
    pub fn new(
        connection: Rc<Connection>,
        handle: Handle,
        opening: Opening,
        known_len: u64,
    ) -> Self {
        let (overwritten, windows) = (Cell::new(false), Vec::new());
        Self {
            connection,
            handle,
            opening,
            known_len,
            overwritten,
            messages: if known_len <= TRAY_BYTES as u64 { FIRST_MESSAGES } else { 0 },
            closes_lazily: Cell::new(false),
            windows,
            lease: None,
        }
    }

    /// Reads until `buffer` is full or the file ends. After some bytes, an error waits for the
    /// next read.
    #[inline]
    pub fn read(&mut self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        if !self.opening.read {
            return Err(Error::NotReadable);
        }
        let mut done = 0;
        while self.messages > 0 && done < buffer.len() {
            let (offset, rest) = (offset + done as u64, &mut buffer[done..]);
            let expected = rest.len().min(self.known_len.saturating_sub(offset) as usize);
            if !self.spend_message(expected) {
                break;
            }
            let (count, len) = self.connection.read(self.handle, offset, rest, expected)?;
            (done, self.known_len) = (done + count, len);
            if count == 0 || offset + count as u64 >= len {
                return Ok(done);
            }
        }
        while done < buffer.len() {
            match self.read_some(offset + done as u64, &mut buffer[done..]) {
                Ok(count @ 1..) => done += count,
                Err(error) if done == 0 => return Err(error),
                _ => break,
            }
        }
        Ok(done)
    }

    /// Whether the next of `len` bytes go by message. Once there are many, none do.
    fn spend_message(&mut self, len: usize) -> bool {
        // Whoever has not asked for messages is taken to be streaming, if it moves more than a page.
        let most = if self.closes_lazily.get() { TRAY_BYTES } else { PAGE_SIZE as usize };
        let fits = self.messages > 0 && len <= most;
        self.messages = if fits { self.messages - 1 } else { 0 };
        fits
    }

    #[inline]
    fn read_some(&mut self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        for _ in 0..ATTEMPTS {
            if let Some(index) = self.windows.iter().rposition(|it| it.range.contains(&offset)) {
                let window = &self.windows[index];
                let (within, len) = window.part(offset, buffer.len());
                match window.memory.read(within, &mut buffer[..len]) {
                    Ok(()) => return Ok(len),
                    Err(error) => self.lose_window(index, error)?,
                }
            } else if let Some(zeros) = self.find_for_reading(offset)? {
                let len = buffer.len().min(zeros as usize);
                buffer[..len].fill(0);
                return Ok(len);
            }
        }
        Err(Error::Busy)
    }

    /// Gets a window on `offset`, or else says how many zeros are there: none at the end.
    #[inline(never)]
    fn find_for_reading(&mut self, offset: u64) -> Result<Option<u64>> {
        let files = &self.connection.files;
        // A plain call finds the end more cheaply than an exchange does.
        if offset >= self.known_len {
            self.known_len = files.file_len(self.handle)?;
            if offset >= self.known_len {
                return Ok(Some(0));
            }
        }
        Ok(match files.for_reading(self.handle, offset)? {
            None => Some(0),
            Some((hole, None)) => Some(hole.end.saturating_sub(offset)),
            Some((range, Some(memory))) => {
                self.keep(Window { range, memory, writable: false });
                None
            }
        })
    }

    fn keep(&mut self, window: Window) {
        if self.windows.len() == WINDOWS {
            self.windows.remove(0);
        }
        self.known_len = self.known_len.max(window.range.end);
        self.windows.push(window);
    }

    /// Forgets a window if `error` says that it was revoked.
    #[cold]
    fn lose_window(&mut self, index: usize, error: Error) -> Result<()> {
        was_revoked(Err(error))?;
        self.windows.remove(index);
        Ok(())
    }

    /// Writes as much of `bytes` as lies together, and says which bytes of the file that was.
    #[inline]
    pub fn write(&mut self, at: At, bytes: &[u8]) -> Result<Range<u64>> {
        if !self.opening.write {
            return Err(Error::NotWritable);
        } else if bytes.is_empty() {
            return Ok(0..0);
        }
        let cached = self.write_through_cached(at, bytes)?;
        let written = cached.map_or_else(|| self.write_afresh(at, bytes), Ok)?;
        self.known_len = self.known_len.max(written.end);
        Ok(written)
    }

    #[inline]
    fn write_through_cached(&mut self, at: At, bytes: &[u8]) -> Result<Option<Range<u64>>> {
        if let Some(offset) = self.lease.as_ref().and_then(|it| it.start_of(at, bytes.len())) {
            return self.write_through_lease(offset, bytes);
        }
        match at {
            At::Offset(offset) => self.write_through_window(offset, bytes),
            _ => Ok(None),
        }
    }

    #[inline(never)]
    fn write_afresh(&mut self, at: At, bytes: &[u8]) -> Result<Range<u64>> {
        let len = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        let target = match self.spend_message(bytes.len()) {
            true => None,
            false => self.connection.files.for_writing(self.handle, at, len)?,
        };
        let written = match target {
            Some((Target::Window { range, offset }, memory)) => {
                self.keep(Window { range, memory, writable: true });
                self.write_through_window(offset, bytes)?
            }
            Some((Target::Lease(range), memory)) => {
                let (start, window) = (range.start, Window { range, memory, writable: true });
                self.set_lease(Some(Lease { window, filled_to: start, asked: at }));
                self.write_through_lease(start, bytes)?
            }
            None => None,
        };
        // Writers who contend for a file could take it from each other for ever.
        written.map_or_else(|| self.connection.write(self.handle, at, bytes), Ok)
    }

    /// `None` if no window would take it.
    fn write_through_window(&mut self, offset: u64, bytes: &[u8]) -> Result<Option<Range<u64>>> {
        let fits = |window: &Window| window.writable && window.range.contains(&offset);
        let Some(index) = self.windows.iter().rposition(fits) else { return Ok(None) };
        let (within, len) = self.windows[index].part(offset, bytes.len());
        self.overwritten.set(true);
        match self.windows[index].memory.write(within, &bytes[..len]) {
            Ok(()) => Ok(Some(offset..offset + len as u64)),
            Err(error) => self.lose_window(index, error).map(|()| None),
        }
    }

    /// `None` if the lease ended before the write counted.
    #[inline]
    fn write_through_lease(&mut self, offset: u64, bytes: &[u8]) -> Result<Option<Range<u64>>> {
        let Some(Lease { window, filled_to, .. }) = &mut self.lease else { return Ok(None) };
        let (within, len) = window.part(offset, bytes.len());
        let written = offset..offset + len as u64;
        let ledger = self.connection.ledger()?;
        if was_revoked(window.memory.write(within, &bytes[..len]))? {
            self.set_lease(None);
            return Ok(None);
        }
        if written.end <= *filled_to {
            self.overwritten.set(true);
            return Ok(Some(written));
        }
        *filled_to = written.end;
        let filled = (within + len as u64) as u32;
        let entered = ledger.write(self.handle.ledger_offset(), &filled.to_le_bytes());
        if was_revoked(entered.and_then(|()| window.memory.write(0, &[])))? {
            self.set_lease(None);
            let counted = self.connection.files.end_lease(self.handle)?;
            return Ok((counted >= filled).then_some(written));
        }
        Ok(Some(written))
    }

    fn set_lease(&mut self, lease: Option<Lease>) {
        let (gone, come) = (usize::from(self.lease.is_some()), usize::from(lease.is_some()));
        self.connection.leases.update(|leases| leases + come - gone);
        self.lease = lease;
    }
}

impl Drop for Transfer {
    #[inline]
    fn drop(&mut self) {
        let is_small = self.messages > 0 && self.known_len <= TRAY_BYTES as u64;
        if is_small && self.closes_lazily.get() {
            let Some(earlier) = self.connection.closed.replace(Some(self.handle)) else { return };
            self.handle = earlier;
        }
        let closed = self.connection.files.close(self.handle, self.overwritten.get());
        if self.lease.is_some() {
            connection::note_appends(closed);
        }
        self.set_lease(None);
    }
}

/// Tells a revoked capability from other failures, which it passes on.
#[inline]
fn was_revoked(result: Result<()>) -> Result<bool> {
    match result {
        Ok(()) => Ok(false),
        Err(error) if error == Error::REVOKED => Ok(true),
        Err(error) => Err(error),
    }
}
