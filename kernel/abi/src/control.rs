//! What only a kernel may ask of the fabric, and only for the other PEs of its own group.

use crate::dtu::CallSlot;
use crate::object::Channel;
use crate::packed::Packed;
use crate::{
    Generation, GroupId, PAGE_SIZE, PeId, PhysAddr, ProgramName, Region, Rights, Selector, Span,
    VirtAddr, layout,
};

/// The size of one entry of an endpoint table.
pub const ENDPOINT_BYTES: u64 = 32;
/// How many message-signalled interrupt lines there are.
pub const INTERRUPT_LINES: u64 = 64;
/// A device raises line `n` by writing `MSI_DATA_BASE + n` to [`MSI_ADDRESS`].
pub const MSI_DATA_BASE: u32 = 0x40;
pub const MSI_ADDRESS: u64 = 0xfee0_0000;
/// The most that one [`Control::Zero`] clears, which bounds the time between preemptions.
pub const MAX_ZERO_BYTES: u64 = 256 << 10;

/// A kernel's receive endpoint for the system calls and faults of its VPEs.
pub const SYSCALL_ENDPOINT: u8 = 1;
/// A kernel's receive endpoint for the other kernels. The label is the sender's group.
pub const LINK_ENDPOINT: u8 = 2;
/// The generation of both. They last as long as the system.
pub const KERNEL_GENERATION: Generation = Generation(0);
/// The most messages in flight from one kernel to another.
pub const LINK_WINDOW: u8 = 4;

/// A kernel's send endpoint to the kernel of `group`.
pub const fn link_to(group: GroupId) -> Selector {
    Selector(LINK_ENDPOINT as u32 + 1 + group.0 as u32)
}

/// The pages that every PE needs, in one block that its kernel supplies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Packed)]
pub struct PePages(pub PhysAddr);

impl PePages {
    const MAILBOXES: u64 = 4 * PAGE_SIZE;
    const ENDPOINTS: u64 = Self::MAILBOXES + layout::MAILBOXES.len;
    const REPLIES: u64 = Self::ENDPOINTS + PAGE_SIZE;
    pub const BYTES: u64 = Self::REPLIES + CallSlot::COUNT as u64 * PAGE_SIZE;
    /// How many endpoints a PE has until its table grows.
    pub const FIRST_ENDPOINTS: u32 = (PAGE_SIZE / ENDPOINT_BYTES) as u32;

    /// The four page tables that lead to the mailboxes, root first.
    pub const fn page_tables(self) -> Span {
        Span::new(self.0.0, Self::MAILBOXES)
    }

    #[inline]
    pub fn mailboxes(self) -> PhysAddr {
        self.0 + Self::MAILBOXES
    }

    pub fn endpoints(self) -> PhysAddr {
        self.0 + Self::ENDPOINTS
    }

    /// The room that a call reserves for its reply.
    #[inline]
    pub fn reply_room(self, slot: CallSlot) -> PhysAddr {
        self.0 + Self::REPLIES + slot.index() as u64 * PAGE_SIZE
    }
}

/// The slots of a receive endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub struct Slots {
    pub base: PhysAddr,
    pub count: u16,
    pub max_message_bytes: u16,
}

impl Slots {
    /// The size of a slot for messages of up to this length.
    pub const fn stride(max_message_bytes: u16) -> u64 {
        let header = crate::dtu::HEADER_BYTES as u64;
        header + (max_message_bytes as u64).next_multiple_of(header)
    }

    /// The memory that `count` such slots take, in whole pages.
    pub const fn bytes(count: u16, max_message_bytes: u16) -> u64 {
        (count as u64 * Self::stride(max_message_bytes)).next_multiple_of(PAGE_SIZE)
    }
}

/// What an endpoint is to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Binding {
    Send(Channel),
    Receive { generation: Generation, slots: Slots },
    Memory { region: Region, rights: Rights },
    Ports { ports: Span, rights: Rights },
    Interrupt { line: u8 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Control {
    /// Gives a PE that is off its pages: an address space with only the mailboxes in it, and
    /// inactive endpoints.
    Prepare {
        pe: PeId,
        pages: PePages,
        name: ProgramName,
    },
    Start {
        pe: PeId,
        entry: VirtAddr,
    },
    /// Stops a PE wherever it is. Its calls are forgotten.
    Stop {
        pe: PeId,
    },
    /// Turns off a stopped PE whose other endpoints are invalid. The fabric then no longer uses
    /// any page that it was given for it.
    Reset {
        pe: PeId,
    },
    /// Moves the endpoints to a larger table.
    GrowEndpoints {
        pe: PeId,
        table: PhysAddr,
        count: u32,
    },
    /// Replaces an endpoint, as `Invalidate` would, with `binding`.
    Configure {
        pe: PeId,
        endpoint: Selector,
        binding: Binding,
    },
    /// No byte moves through the endpoint afterwards, and whoever waits on it gets an error.
    Invalidate {
        pe: PeId,
        endpoint: Selector,
    },
    /// Maps whole pages. `tables` has one page for each page table that is missing.
    Map {
        pe: PeId,
        address: VirtAddr,
        memory: Region,
        access: Rights,
        tables: Span,
    },
    Protect {
        pe: PeId,
        addresses: Span,
        access: Rights,
    },
    Unmap {
        pe: PeId,
        addresses: Span,
    },
    /// Clears up to [`MAX_ZERO_BYTES`] of DRAM, in whole pages.
    Zero {
        pages: Span,
    },
    /// Writes the PE's [`Usage`](crate::inspect::Usage) to the inbox. A kernel may also ask about
    /// its own.
    Activity {
        pe: PeId,
    },
    PowerOff {
        code: u8,
    },
}
