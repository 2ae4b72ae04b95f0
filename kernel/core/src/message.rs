//! What kernels say to each other. They trust one another, so a message is never checked.

use alloc::vec::Vec;
use core::{fmt, iter};

use skerry_abi::inspect::Query;
use skerry_abi::object::{Gate, Limits, Object};
use skerry_abi::packed::{Packed, Reader, Writer};
use skerry_abi::syscall::{ExitStatus, Form, Reply};
use skerry_abi::{
    Badge, Error, Key, Label, NameId, Note, ProgramName, Rights, Selector, VirtAddr, VpeId,
};

/// The most keys that fit in one message.
pub const KEYS_PER_MESSAGE: usize = 24;

/// From one to [`KEYS_PER_MESSAGE`] keys. Most messages have one, which takes no heap.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Keys {
    pub(crate) first: Key,
    pub(crate) rest: Vec<Key>,
}

impl Keys {
    #[inline]
    pub fn one(first: Key) -> Self {
        Self { first, rest: Vec::new() }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Key> + Clone {
        iter::once(&self.first).chain(&self.rest)
    }

    pub fn contains(&self, key: Key) -> bool {
        self.first == key || self.rest.contains(&key)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl Packed for Keys {
    const MOST_BYTES: usize = 1 + KEYS_PER_MESSAGE * Key::MOST_BYTES;
    const BLANK: Self = Self { first: Key::BLANK, rest: Vec::new() };

    #[inline(always)]
    fn write(&self, writer: &mut Writer) {
        self.first.write(writer);
        (self.rest.len() as u8).write(writer);
        self.rest.iter().for_each(|key| key.write(writer));
    }

    #[inline(always)]
    fn read(&mut self, reader: &mut Reader) {
        self.first.read(reader);
        match usize::from(reader.byte()) {
            0 => self.rest.clear(),
            KEYS_PER_MESSAGE.. => reader.refuse(),
            more => {
                self.rest = alloc::vec![Key::BLANK; more];
                self.rest.iter_mut().for_each(|key| key.read(reader));
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Message {
    /// Gets exactly one `Outcome`. `id` is a fresh key of the caller, and becomes the child's key
    /// if the caller is to get one.
    Request {
        id: Key,
        ask: Ask,
    },
    Outcome {
        id: Key,
        outcome: Outcome,
    },
    /// Asks for the outcome now. It is ignored if that has been sent.
    Cancel {
        id: Key,
    },
    /// The reserved child is linked to its parent, and may be used.
    Commit {
        child: Key,
    },
    Abort {
        child: Key,
    },

    /// Asks for these children to be revoked. Each is answered by its own unlink.
    Revoke(Keys),
    /// These children and all their descendants are gone.
    Unlink(Keys),
    /// The unlink of a VPE's life.
    Exited {
        life: Key,
        status: ExitStatus,
    },

    /// To group 0: this kernel has booted.
    Ready,
    /// To group 0: please shut the system down.
    Shutdown {
        code: u8,
    },
    /// From group 0: stop every VPE.
    Halt,
    Halted,
}

/// What one kernel asks of another, or of itself, for one of its VPEs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Ask {
    Obtain {
        target: Target,
        note: Note,
    },
    Delegate {
        target: Target,
        offer: Offer,
        note: Note,
    },
    /// An obtain from the other kernel itself, of fresh memory.
    Borrow {
        bytes: u64,
    },
    /// A delegate that needs no consent, because the giver holds the VPE's capability.
    Give {
        vpe: VpeId,
        into: Selector,
        form: Form,
        offer: Offer,
    },
    /// A delegate whose child is the life of a new VPE.
    CreateVpe {
        parent: Key,
        name: ProgramName,
        limits: Limits,
    },
    Start {
        vpe: VpeId,
        entry: VirtAddr,
    },
    Inspect(Query),
}

/// The service that an exchange is with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Target {
    /// The receiving kernel's instance of a name.
    Name {
        name: NameId,
        badge: Option<Badge>,
    },
    Session {
        gate: Gate,
        label: Label,
        rights: Rights,
    },
}

/// What a child is to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub struct Offer {
    pub parent: Key,
    pub object: Object,
    pub rights: Rights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Packed)]
pub enum Outcome {
    /// The caller's child is linked to its parent.
    Linked {
        offer: Offer,
        note: Note,
    },
    /// A child is reserved, and waits for a commit or an abort.
    Reserved {
        child: Key,
        note: Note,
    },
    /// The same, for the life of this VPE.
    Created {
        life: Key,
        vpe: VpeId,
    },
    /// No capability moves.
    Done(Reply),
    Failed(Error),
    Cancelled,
}

#[cfg(test)]
mod tests {
    use skerry_abi::object::Kind;
    use skerry_abi::packed;

    use super::*;

    #[test]
    fn a_message_has_room_for_its_keys_and_no_more() {
        let key = |object| Key::new(VpeId(7), Kind::Memory, object);
        let rest = (1..KEYS_PER_MESSAGE as u64).map(key).collect();
        let message = Message::Unlink(Keys { first: key(0), rest });
        let mut bytes: Vec<_> = packed::to_bytes(&message).collect();
        assert_eq!(packed::from_bytes(&bytes), Ok(message));

        bytes[1 + Key::MOST_BYTES] += 1;
        bytes.extend(packed::to_bytes(&key(99)));
        assert_eq!(packed::from_bytes::<Message>(&bytes), Err(Error::Malformed));
    }
}
