//! Queues of `N` buffers of one size. Each buffer is either the driver's or the device's.

#![expect(unsafe_code, reason = "the device reads and writes memory behind the compiler's back")]

use alloc::vec::Vec;
use core::mem;
use core::ptr::NonNull;
use core::sync::atomic::{Ordering, fence};

use skerry::{Error, Result};
use virtio_drivers::queue::VirtQueue;
use virtio_drivers::transport::Transport;

use crate::Virtio;
use crate::memory::{self, Memory};

struct Queue<const N: usize> {
    ring: VirtQueue<Memory, N>,
    index: u16,
    buffer_bytes: usize,
    /// The driver's buffers.
    free: Vec<NonNull<u8>>,
    /// The device's, by their tokens, with the length that it was given.
    lent: [Option<NonNull<[u8]>>; N],
}

impl<const N: usize> Queue<N> {
    fn new(virtio: &mut Virtio, index: u16, buffer_bytes: usize) -> Result<Self> {
        let ring = VirtQueue::new(&mut virtio.transport, index, false, virtio.has_event_index);
        let free =
            (0..N).map(|_| Ok(memory::buffer(buffer_bytes)?.cast())).collect::<Result<_>>()?;
        Ok(Self { ring: ring.map_err(Error::other)?, index, buffer_bytes, free, lent: [None; N] })
    }

    /// The next buffer that the device has finished with, and its token.
    #[inline]
    fn used(&mut self) -> Option<(u16, NonNull<[u8]>)> {
        // If there is none, the device has to have seen that it should interrupt for the next.
        let token = self.ring.peek_used().or_else(|| {
            fence(Ordering::SeqCst);
            self.ring.peek_used()
        })?;
        Some((token, self.lent.get_mut(usize::from(token))?.take()?))
    }
}

/// A queue on which the device takes bytes.
pub struct Transmitter<const N: usize> {
    queue: Queue<N>,
    /// Whether the device has yet to be told of a buffer.
    is_untold: bool,
}

impl<const N: usize> Transmitter<N> {
    pub fn new(virtio: &mut Virtio, index: u16, buffer_bytes: usize) -> Result<Self> {
        Ok(Self { queue: Queue::new(virtio, index, buffer_bytes)?, is_untold: false })
    }

    /// Whether a buffer is free. If none is, the queue's interrupt tells when one is.
    #[inline]
    pub fn has_room(&mut self) -> bool {
        let queue = &mut self.queue;
        // Buffers come back only when all are gone, because each time invites an interrupt.
        if queue.free.is_empty() {
            while let Some((token, buffer)) = queue.used() {
                // SAFETY: It is the buffer that was added under `token`.
                if unsafe { queue.ring.pop_used(token, &[buffer.as_ref()], &mut []) }.is_ok() {
                    queue.free.push(buffer.cast());
                }
            }
        }
        !queue.free.is_empty()
    }

    /// Queues `len` bytes, which `fill` writes, for the next [`flush`](Self::flush).
    #[inline]
    pub fn send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        if !(1..=self.queue.buffer_bytes).contains(&len) {
            return Err(Error::InvalidInput);
        }
        let free = self.has_room().then(|| self.queue.free.pop());
        let Some(start) = free.flatten() else { return Err(Error::WouldBlock) };
        let mut buffer = NonNull::slice_from_raw_parts(start, len);
        // SAFETY: A free buffer is the driver's alone, and has at least `len` bytes. It is mapped
        // for good, and is not touched again until it is popped.
        let token = unsafe {
            fill(buffer.as_mut());
            self.queue.ring.add(&[buffer.as_ref()], &mut [])
        };
        self.queue.lent[usize::from(token.map_err(Error::other)?)] = Some(buffer);
        self.is_untold = true;
        Ok(())
    }

    /// Tells the device of what has been queued.
    #[inline]
    pub fn flush(&mut self, virtio: &mut Virtio) {
        if mem::take(&mut self.is_untold) {
            virtio.transport.notify(self.queue.index);
        }
    }
}

/// A queue on which the device gives bytes.
pub struct Receiver<const N: usize> {
    queue: Queue<N>,
    /// How many buffers the device has got since it was last told.
    untold: usize,
}

impl<const N: usize> Receiver<N> {
    pub fn new(virtio: &mut Virtio, index: u16, buffer_bytes: usize) -> Result<Self> {
        Ok(Self { queue: Queue::new(virtio, index, buffer_bytes)?, untold: 0 })
    }

    /// Shows `consume` the next buffer that has arrived, and returns whether there was one. If not,
    /// the queue's interrupt tells when there is. Nothing arrives before the first call.
    #[inline]
    pub fn receive(&mut self, virtio: &mut Virtio, consume: impl FnOnce(&[u8])) -> Result<bool> {
        let queue = &mut self.queue;
        let used = queue.used();
        if let Some((token, mut buffer)) = used {
            // SAFETY: The device has finished with the buffer, which is the one that was added
            // under `token`, and no other reference to it exists.
            let (len, bytes) = unsafe {
                let len = queue.ring.pop_used(token, &[], &mut [buffer.as_mut()]);
                (len.map_err(Error::other)?, buffer.as_ref())
            };
            consume(&bytes[..bytes.len().min(len as usize)]);
            queue.free.push(buffer.cast());
        }
        while let Some(start) = queue.free.pop() {
            let mut buffer = NonNull::slice_from_raw_parts(start, queue.buffer_bytes);
            // SAFETY: The buffer is mapped for good, and is not touched again until it is popped.
            let token = unsafe { queue.ring.add(&[], &mut [buffer.as_mut()]) };
            queue.lent[usize::from(token.map_err(Error::other)?)] = Some(buffer);
            self.untold += 1;
        }
        // The device waits to be told only after it has filled every buffer, so half of them at
        // least come by here afterwards.
        if self.untold >= N.div_ceil(2) {
            self.untold = 0;
            virtio.transport.notify(queue.index);
        }
        Ok(used.is_some())
    }
}
