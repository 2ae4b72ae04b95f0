//! What kernels say to each other. They trust one another, so a message is never checked.

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};
use skerry_abi::inspect::Query;
use skerry_abi::object::{Gate, Limits, Object};
use skerry_abi::syscall::{ExitStatus, Form, Reply};
use skerry_abi::{
    Badge, Error, Key, Label, NameId, Note, ProgramName, Rights, Selector, VirtAddr, VpeId,
};

/// The most keys that fit in one message.
pub const KEYS_PER_MESSAGE: usize = 24;

pub type Keys = ArrayVec<Key, KEYS_PER_MESSAGE>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offer {
    pub parent: Key,
    pub object: Object,
    pub rights: Rights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    use skerry_abi::syscall::MAX_SYSCALL_BYTES;
    use skerry_abi::{Generation, PeId, Span, wire};

    use super::*;

    #[test]
    fn the_longest_messages_fit_a_slot() {
        let key = Key::new(VpeId(u64::MAX), Kind::System, 0);
        let gate = Gate {
            pe: PeId(1023),
            endpoint: 54,
            generation: Generation(u32::MAX),
            max_message_bytes: u16::MAX,
        };
        let object =
            Object::Name { names: Span::new(u64::MAX, u64::MAX), badge: Some(Badge(u32::MAX)) };
        let ask = Ask::Delegate {
            target: Target::Session { gate, label: Label(u64::MAX), rights: Rights::all() },
            offer: Offer { parent: key, object, rights: Rights::all() },
            note: Note::new(&[0; Note::CAPACITY]).unwrap(),
        };
        for message in
            [Message::Request { id: key, ask }, Message::Unlink([key; KEYS_PER_MESSAGE].into())]
        {
            let mut slot = [0; MAX_SYSCALL_BYTES as usize];
            let len = wire::encode(&message, &mut slot).unwrap();
            assert_eq!(wire::decode(&slot[..len]), Ok(message));
        }
    }
}
