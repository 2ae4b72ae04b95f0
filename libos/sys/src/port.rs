//! A mailbox, and the commands that send from it and receive into it.

use core::cell::Cell;
use core::marker::PhantomData;
use core::slice;

use arrayvec::ArrayVec;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skerry_abi::control::Control;
use skerry_abi::dtu::{
    CallSlot, Command, HEADER_BYTES, Header, MAX_MESSAGE_BYTES, Mailbox, Payload, Sources, Ticket,
};
use skerry_abi::packed::{self, Packed, Room};
use skerry_abi::syscall::Reply;
use skerry_abi::{Error, Result, Selector, Time, wire};

use crate::platform::{BLOCK_BYTES, copy_blocks, issue, mailboxes};

/// A message outside the mailbox, so that making or reading it may involve other calls.
pub type Buffer = ArrayVec<u8, MAX_MESSAGE_BYTES>;

const _: () = assert!(MAX_MESSAGE_BYTES.is_multiple_of(BLOCK_BYTES));

crate::vpe_local! {
    static OPEN: [Cell<bool>; 2] = [Cell::new(false), Cell::new(false)];
}

/// The sole use of one mailbox. The DTU touches a mailbox only during a command that names it,
/// and those take the port by `&mut`, so its bytes can be borrowed like any others.
pub struct Port {
    mailbox: Mailbox,
    stays_on_this_thread: PhantomData<*const ()>,
}

impl Port {
    /// # Panics
    /// If the mailbox is already open.
    #[inline(always)]
    pub fn open(mailbox: Mailbox) -> Self {
        OPEN.with(|open| {
            assert!(!open[mailbox as usize].get(), "the mailbox is in use");
            open[mailbox as usize].set(true);
        });
        Self { mailbox, stays_on_this_thread: PhantomData }
    }

    #[inline(always)]
    fn place(&self, offset: u64) -> *mut u8 {
        mailboxes().wrapping_add(offset as usize)
    }

    #[inline(always)]
    fn payload_at(&self, offset: u64) -> *mut u8 {
        self.place(offset).wrapping_add(HEADER_BYTES)
    }

    /// The payload of the last arrival, and the room for the next message.
    #[inline(always)]
    pub fn both(&mut self) -> (&[u8], &mut [u8]) {
        let payload = self.payload_at(self.mailbox.outbox_offset());
        // SAFETY: the outbox is a page that lasts as long as the VPE, and only this port reaches it.
        (self.inbox(), unsafe { slice::from_raw_parts_mut(payload, MAX_MESSAGE_BYTES) })
    }

    #[inline(always)]
    fn outbox(&mut self) -> &mut [u8] {
        self.both().1
    }

    /// The header of the last arrival.
    #[inline(always)]
    pub fn header(&self) -> Header {
        // SAFETY: the inbox is page-aligned, and starts with zeros or with a header that the DTU
        // wrote. Both are valid headers.
        unsafe { self.place(self.mailbox.inbox_offset()).cast::<Header>().read() }
    }

    /// The payload of the last arrival.
    #[inline(always)]
    pub fn inbox(&self) -> &[u8] {
        let payload = self.payload_at(self.mailbox.inbox_offset());
        // SAFETY: the DTU delivers no more than fits the page, and only during a command of this port.
        unsafe { slice::from_raw_parts(payload, self.header().len.into()) }
    }

    /// Copies `bytes` to the outbox, and returns their length.
    #[inline(always)]
    pub fn stage(&mut self, bytes: &[u8]) -> Result<usize> {
        if !bytes.is_empty() {
            let room = self.outbox().get_mut(..bytes.len()).ok_or(Error::MessageTooLong)?;
            room.copy_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    /// The same for a whole message, which always fits.
    #[inline(always)]
    pub fn stage_buffer(&mut self, message: &Buffer) -> usize {
        // SAFETY: both have room for a whole number of blocks that holds the message.
        unsafe {
            core::hint::assert_unchecked(message.len() <= message.capacity());
            copy_blocks(message.as_ptr(), self.outbox().as_mut_ptr(), message.len());
        }
        message.len()
    }

    /// Replaces `message` with the payload of the last arrival.
    #[inline(always)]
    pub fn copy_inbox(&self, message: &mut Buffer) {
        let len = self.inbox().len();
        // SAFETY: as above, and the copy initialises that many bytes.
        unsafe {
            copy_blocks(self.payload_at(self.mailbox.inbox_offset()), message.as_mut_ptr(), len);
            message.set_len(len);
        }
    }

    /// Encodes `value` in the outbox, and returns its length.
    #[inline(always)]
    pub fn encode(&mut self, value: &impl Serialize) -> Result<usize> {
        wire::encode(value, self.outbox())
    }

    #[inline(always)]
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        wire::decode(self.inbox())
    }

    /// Packs `value` in the outbox, and returns its length.
    #[inline(always)]
    pub fn pack(&mut self, value: &impl Packed) -> usize {
        packed::pack(value, self.outbox().first_chunk_mut().expect("an outbox has the room"))
    }

    #[inline(always)]
    pub fn unpack<T: Packed>(&self) -> Result<T> {
        packed::unpack(self.room(), self.header().len.into())
    }

    /// See [`packed::unpack_over`].
    #[inline(always)]
    pub fn unpack_over(&self, value: &mut impl Packed) -> Result<()> {
        packed::unpack_over(value, self.room(), self.header().len.into())
    }

    #[inline(always)]
    fn room(&self) -> &Room {
        const { assert!(size_of::<Room>() <= MAX_MESSAGE_BYTES) };
        // SAFETY: the room lies within the inbox, which changes only during a command of this port.
        unsafe { &*self.payload_at(self.mailbox.inbox_offset()).cast() }
    }

    /// Whether the inbox holds a kernel's reply that [begins like](packed::begins_like) `Ok(sample)`.
    #[inline(always)]
    pub fn holds_variant_of<const DEPTH: usize>(&self, sample: &Reply) -> bool {
        packed::begins_like::<DEPTH>(self.room(), &Ok::<_, Error>(*sample))
    }

    #[inline(always)]
    fn payload(&self, len: usize) -> Payload {
        Payload { mailbox: self.mailbox, len: len.min(u16::MAX.into()) as u16 }
    }

    /// See [`Command::Send`].
    #[inline(always)]
    pub fn send(&mut self, endpoint: Selector, len: usize, deadline: Time) -> Result<()> {
        issue(Command::Send { endpoint, payload: self.payload(len), deadline }).map(drop)
    }

    /// See [`Command::SendWait`].
    #[inline(always)]
    pub fn send_wait(
        &mut self,
        endpoint: Selector,
        len: usize,
        then: Sources,
        deadline: Time,
    ) -> Result<()> {
        issue(Command::SendWait { endpoint, payload: self.payload(len), then, deadline }).map(drop)
    }

    /// See [`Command::Call`].
    #[inline(always)]
    pub fn call(
        &mut self,
        endpoint: Selector,
        len: usize,
        slot: CallSlot,
        then: Sources,
        deadline: Time,
    ) -> Result<()> {
        issue(Command::Call { endpoint, payload: self.payload(len), slot, then, deadline })
            .map(drop)
    }

    /// See [`Command::Reply`].
    #[inline(always)]
    pub fn reply(&mut self, ticket: Ticket, len: usize) -> Result<()> {
        issue(Command::Reply { ticket, payload: self.payload(len) }).map(drop)
    }

    /// See [`Command::ReplyWait`].
    #[inline(always)]
    pub fn reply_wait(
        &mut self,
        ticket: Ticket,
        len: usize,
        then: Sources,
        deadline: Time,
    ) -> Result<()> {
        issue(Command::ReplyWait { ticket, payload: self.payload(len), then, deadline }).map(drop)
    }

    /// See [`Command::Wait`].
    #[inline(always)]
    pub fn wait(&mut self, sources: Sources, deadline: Time) -> Result<()> {
        issue(Command::Wait { mailbox: self.mailbox, sources, deadline }).map(drop)
    }

    /// See [`Command::Fetch`].
    pub fn fetch(&mut self, endpoint: Selector) -> Result<()> {
        issue(Command::Fetch { mailbox: self.mailbox, endpoint }).map(drop)
    }

    /// See [`Command::Acknowledge`].
    pub fn acknowledge(&mut self, endpoint: Selector) -> Result<()> {
        issue(Command::Acknowledge { endpoint }).map(drop)
    }

    /// Writes text to the system log, in as many pieces as it takes.
    pub fn log(&mut self, text: &[u8]) -> Result<()> {
        text.chunks(MAX_MESSAGE_BYTES).try_for_each(|piece| {
            let len = self.stage(piece)?;
            issue(Command::Log { payload: self.payload(len) }).map(drop)
        })
    }

    /// See [`Command::Control`].
    #[inline(always)]
    pub fn control(&mut self, control: &Control) -> Result<()> {
        let len = self.pack(control);
        issue(Command::Control { payload: self.payload(len) }).map(drop)
    }
}

impl Drop for Port {
    #[inline(always)]
    fn drop(&mut self) {
        OPEN.with(|open| open[self.mailbox as usize].set(false));
    }
}
