//! The commands that a program gives its DTU.
//!
//! A command is a `syscall` instruction with [`COMMAND_BASE`] or more in `rax` and operands in
//! `rdi`, `rsi`, `rdx` and `r10`. The result is in `rax` (see [`Error::pack`]). It clobbers the
//! registers that a C call does. Messages travel through the PE's [`Mailbox`]es.

use core::ops::BitOr;

use crate::{Error, Generation, Label, MAX_PES, PAGE_SIZE, PeId, Result, Selector, Time, VirtAddr};

/// Lower numbers are foreign system calls, which enter the program's upcall.
pub const COMMAND_BASE: u64 = 0x5300_0000;
/// The numbers of the commands that both send and wait.
pub const CALL: u64 = COMMAND_BASE + 1;
pub const REPLY_WAIT: u64 = COMMAND_BASE + 3;
pub const SEND_WAIT: u64 = COMMAND_BASE + 19;
/// A message and its header fill at most one page.
pub const MAX_MESSAGE_BYTES: usize = PAGE_SIZE as usize - HEADER_BYTES;
pub const HEADER_BYTES: usize = size_of::<Header>();
/// The most that one read or write moves, which bounds the time between preemptions.
pub const MAX_TRANSFER_BYTES: u64 = 64 << 10;

/// A page to send from and a page to receive into. There are two, so that a program can make a
/// system call while it builds or reads a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mailbox {
    Main,
    Spare,
}

impl Mailbox {
    /// Where its outbox lies among the mailboxes.
    pub const fn outbox_offset(self) -> u64 {
        self as u64 * 2 * PAGE_SIZE
    }

    pub const fn inbox_offset(self) -> u64 {
        self.outbox_offset() + PAGE_SIZE
    }
}

/// One of the calls that a PE can have in progress, each with room for its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSlot(u8);

impl CallSlot {
    pub const COUNT: usize = 8;

    /// Only the low bits of `index` count.
    pub const fn new(index: usize) -> Self {
        Self((index % Self::COUNT) as u8)
    }

    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// Something to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Source(u8);

impl Source {
    /// A credit came back to an endpoint whose last send failed for want of one.
    pub const CREDIT: Self = Self(Selector::WAITABLE as u8);
    const FIRST_CALL: u8 = Self::CREDIT.0 + 1;

    /// A message on a receive endpoint, or an interrupt. `index` is below [`Selector::WAITABLE`].
    pub const fn endpoint(index: u8) -> Self {
        Self(index)
    }

    /// The end of a call.
    pub const fn call(slot: CallSlot) -> Self {
        Self(Self::FIRST_CALL + slot.index() as u8)
    }

    pub const fn as_call(self) -> Option<CallSlot> {
        if self.0 >= Self::FIRST_CALL { Some(CallSlot::new(self.0 as usize)) } else { None }
    }

    pub const fn as_endpoint(self) -> Option<Selector> {
        if self.0 < Self::CREDIT.0 { Some(Selector(self.0 as u32)) } else { None }
    }
}

/// Several [`Source`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sources(pub u64);

impl Sources {
    pub const NONE: Self = Self(0);

    pub const fn of(source: Source) -> Self {
        Self(1 << (source.0 % 64))
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub const fn contains(self, source: Source) -> bool {
        self.0 & Self::of(source).0 != 0
    }

    pub const fn without(self, source: Source) -> Self {
        Self(self.0 & !Self::of(source).0)
    }

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The first member after `last`, going round, so that no source starves the others.
    pub const fn next_after(self, last: Source) -> Option<Source> {
        if self.is_empty() {
            return None;
        }
        let skipped = last.0 as u32 + 1;
        Some(Source(((self.0.rotate_right(skipped).trailing_zeros() + skipped) % 64) as u8))
    }
}

impl BitOr<Source> for Sources {
    type Output = Self;

    fn bitor(self, source: Source) -> Self {
        Self(self.0 | Self::of(source).0)
    }
}

/// Stands for one sent message. For a call it is the reply right, which works once, and only on
/// the PE that received it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Ticket(pub u64);

impl Ticket {
    /// The right to reply to the call that `caller` has in `slot` and has given that number.
    pub const fn for_call(caller: PeId, slot: CallSlot, serial: u64) -> Self {
        Self(serial << 13 | (slot.index() as u64) << 10 | caller.0 as u64)
    }

    pub const fn caller(self) -> PeId {
        PeId((self.0 % MAX_PES as u64) as u16)
    }

    pub const fn slot(self) -> CallSlot {
        CallSlot::new(self.0 as usize >> 10)
    }

    /// Says where the credit of a one-way message belongs.
    pub const fn for_message(endpoint: Selector, generation: Generation) -> Self {
        Self((endpoint.0 as u64) << 32 | generation.0 as u64)
    }

    pub const fn endpoint(self) -> Selector {
        Selector((self.0 >> 32) as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Arrival {
    /// A one-way message.
    Message,
    /// A message whose sender waits for a reply.
    Call,
    Reply,
    /// A call ended without a reply, because its endpoint was invalidated.
    Failed,
    /// An interrupt or a credit. It has no payload.
    Signal,
    /// The sender has stopped. The payload is a [`Fault`](crate::log::Fault).
    Fault,
}

/// What the DTU writes in front of each message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(32))]
pub struct Header {
    pub label: Label,
    pub ticket: Ticket,
    pub len: u16,
    pub sender: PeId,
    pub source: Source,
    pub arrival: Arrival,
}

/// The first `len` payload bytes of an outbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Payload {
    pub mailbox: Mailbox,
    pub len: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Sends a one-way message. Until `deadline` it waits for a credit and a slot; then, or on an
    /// upcall, it fails with [`Error::NotSent`].
    Send { endpoint: Selector, payload: Payload, deadline: Time },
    /// Sends like `Send`, then waits for `then` unless that is empty.
    Call { endpoint: Selector, payload: Payload, slot: CallSlot, then: Sources, deadline: Time },
    /// Sends a one-way message if it can go at once, then waits. Else it fails with
    /// [`Error::NotSent`].
    SendWait { endpoint: Selector, payload: Payload, then: Sources, deadline: Time },
    /// Replies to a call. It never waits.
    Reply { ticket: Ticket, payload: Payload },
    /// Replies, whether or not the caller is still there, then waits.
    ReplyWait { ticket: Ticket, payload: Payload, then: Sources, deadline: Time },
    /// Waits for one of `sources`, puts it in the inbox and acknowledges it.
    Wait { mailbox: Mailbox, sources: Sources, deadline: Time },
    /// Copies the next message to the inbox. It keeps its slot until it is acknowledged.
    Fetch { mailbox: Mailbox, endpoint: Selector },
    /// Frees the slot of the oldest fetched message, and returns a one-way message's credit.
    Acknowledge { endpoint: Selector },
    /// Reads from memory or ports, and returns how many bytes it moved.
    Read { endpoint: Selector, offset: u64, buffer: VirtAddr, len: u64 },
    /// Writes to memory or ports, and returns how many bytes it moved.
    Write { endpoint: Selector, offset: u64, buffer: VirtAddr, len: u64 },
    /// Writes zeros to memory, and returns how many. Whole pages of NVM need no encryption.
    Clear { endpoint: Selector, offset: u64, len: u64 },
    /// Returns the [`Time`].
    Now,
    /// Lets the other PEs of this vCPU run.
    Yield,
    /// Writes text to the system log.
    Log { payload: Payload },
    /// Stops the PE as a fault does, with the payload as the cause.
    Panic { payload: Payload },
    /// Registers the upcall, masked. Its [`Frame`](crate::upcall::Frame) goes below `stack`.
    SetUpcall { entry: VirtAddr, stack: VirtAddr },
    /// Chooses which arrivals, and what time, enter the upcall.
    ArmUpcall { sources: Sources, timer: Time },
    /// Masks or unmasks the upcall, and returns 1 if it was masked.
    MaskUpcall { masked: bool },
    /// Unmasks the upcall and continues with the registers of the frame at this address, which
    /// is aligned and lies within one page.
    Resume { frame: VirtAddr },
    /// Carries out the [`Control`](crate::control::Control) in the payload. Only kernels may.
    Control { payload: Payload },
}

impl Payload {
    const fn pack(self, slot: CallSlot) -> u64 {
        self.len as u64 | (self.mailbox as u64) << 16 | (slot.0 as u64) << 24
    }

    const fn unpack(word: u64) -> Self {
        let mailbox = if word & 1 << 16 == 0 { Mailbox::Main } else { Mailbox::Spare };
        Self { mailbox, len: word as u16 }
    }
}

impl Command {
    /// Their numbers count up from [`COMMAND_BASE`] without a gap.
    pub const COUNT: usize = 20;

    /// The mailbox that it uses, if any, and how much it sends from there.
    pub const fn payload(self) -> Option<Payload> {
        match self {
            Self::Send { payload, .. }
            | Self::SendWait { payload, .. }
            | Self::Call { payload, .. }
            | Self::Reply { payload, .. }
            | Self::ReplyWait { payload, .. }
            | Self::Log { payload }
            | Self::Panic { payload }
            | Self::Control { payload } => Some(payload),
            Self::Wait { mailbox, .. } | Self::Fetch { mailbox, .. } => {
                Some(Payload { mailbox, len: 0 })
            }
            _ => None,
        }
    }

    /// The values of `rax`, `rdi`, `rsi`, `rdx` and `r10`.
    #[inline(always)]
    pub fn to_registers(self) -> [u64; 5] {
        let plain = |payload: Payload| payload.pack(CallSlot(0));
        let empty = |mailbox| plain(Payload { mailbox, len: 0 });
        let [number, a, b, c, d] = match self {
            Self::Send { endpoint, payload, deadline } => {
                [0, endpoint.0.into(), plain(payload), 0, deadline.0]
            }
            Self::Call { endpoint, payload, slot, then, deadline } => {
                [1, endpoint.0.into(), payload.pack(slot), then.0, deadline.0]
            }
            Self::Reply { ticket, payload } => [2, ticket.0, plain(payload), 0, 0],
            Self::ReplyWait { ticket, payload, then, deadline } => {
                [3, ticket.0, plain(payload), then.0, deadline.0]
            }
            Self::Wait { mailbox, sources, deadline } => {
                [4, 0, empty(mailbox), sources.0, deadline.0]
            }
            Self::Fetch { mailbox, endpoint } => [5, endpoint.0.into(), empty(mailbox), 0, 0],
            Self::Acknowledge { endpoint } => [6, endpoint.0.into(), 0, 0, 0],
            Self::Read { endpoint, offset, buffer, len } => {
                [7, endpoint.0.into(), offset, buffer.0, len]
            }
            Self::Write { endpoint, offset, buffer, len } => {
                [8, endpoint.0.into(), offset, buffer.0, len]
            }
            Self::Now => [9, 0, 0, 0, 0],
            Self::Yield => [10, 0, 0, 0, 0],
            Self::Log { payload } => [11, 0, plain(payload), 0, 0],
            Self::Panic { payload } => [12, 0, plain(payload), 0, 0],
            Self::SetUpcall { entry, stack } => [13, entry.0, stack.0, 0, 0],
            Self::ArmUpcall { sources, timer } => [14, 0, 0, sources.0, timer.0],
            Self::MaskUpcall { masked } => [15, masked.into(), 0, 0, 0],
            Self::Resume { frame } => [16, frame.0, 0, 0, 0],
            Self::Control { payload } => [17, 0, plain(payload), 0, 0],
            Self::Clear { endpoint, offset, len } => [18, endpoint.0.into(), offset, 0, len],
            Self::SendWait { endpoint, payload, then, deadline } => {
                [19, endpoint.0.into(), plain(payload), then.0, deadline.0]
            }
        };
        [COMMAND_BASE + number, a, b, c, d]
    }

    /// The reverse of [`Command::to_registers`]. Bits that a command has no use for are ignored.
    #[inline(always)]
    pub fn from_registers([number, a, b, c, d]: [u64; 5]) -> Result<Self> {
        let (endpoint, ticket, payload) = (Selector(a as u32), Ticket(a), Payload::unpack(b));
        let (mailbox, then, deadline) = (payload.mailbox, Sources(c), Time(d));
        Ok(match number.wrapping_sub(COMMAND_BASE) {
            0 => Self::Send { endpoint, payload, deadline },
            1 => Self::Call {
                endpoint,
                payload,
                slot: CallSlot::new(b as usize >> 24),
                then,
                deadline,
            },
            2 => Self::Reply { ticket, payload },
            3 => Self::ReplyWait { ticket, payload, then, deadline },
            4 => Self::Wait { mailbox, sources: then, deadline },
            5 => Self::Fetch { mailbox, endpoint },
            6 => Self::Acknowledge { endpoint },
            7 => Self::Read { endpoint, offset: b, buffer: VirtAddr(c), len: d },
            8 => Self::Write { endpoint, offset: b, buffer: VirtAddr(c), len: d },
            9 => Self::Now,
            10 => Self::Yield,
            11 => Self::Log { payload },
            12 => Self::Panic { payload },
            13 => Self::SetUpcall { entry: VirtAddr(a), stack: VirtAddr(b) },
            14 => Self::ArmUpcall { sources: then, timer: deadline },
            15 => Self::MaskUpcall { masked: a != 0 },
            16 => Self::Resume { frame: VirtAddr(a) },
            17 => Self::Control { payload },
            18 => Self::Clear { endpoint, offset: b, len: d },
            19 => Self::SendWait { endpoint, payload, then, deadline },
            _ => return Err(Error::Malformed),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_survives_the_registers() {
        let decode =
            |number| Command::from_registers([COMMAND_BASE + number, 7, 0x0301_0040, 9, 11]);
        let commands: Vec<_> = (0..).map_while(|number| decode(number).ok()).collect();
        assert_eq!(commands.len(), Command::COUNT);
        for command in commands {
            assert_eq!(Command::from_registers(command.to_registers()), Ok(command));
        }
    }

    #[test]
    fn sources_take_turns() {
        let (low, high) = (Source::endpoint(2), Source::call(CallSlot::new(7)));
        let both = Sources::of(low) | high;
        assert_eq!(both.next_after(low), Some(high));
        assert_eq!(both.next_after(high), Some(low));
        assert_eq!(high.as_call(), Some(CallSlot::new(7)));
    }
}
