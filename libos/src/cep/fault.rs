//! Why a CEP server refused.

use core::fmt;

use serde::{Deserialize, Serialize};

use super::Permissions;
use crate::Error;

macro_rules! faults {
    ($($name:ident => $text:literal,)*) => {
        /// Why a CEP server refused a call, which then changed nothing. It comes as [`Error::Cep`].
        /// A revoked capability, and a server that has ended, give [`Error::REVOKED`] instead.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Fault {
            /// The capability lacks these permissions.
            Lacks(Permissions),
            $(#[doc = $text] $name,)*
        }

        impl fmt::Display for Fault {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                match self {
                    Self::Lacks(missing) => {
                        write!(f, "the capability lacks the permission {missing}")
                    }
                    $(Self::$name => f.write_str($text),)*
                }
            }
        }
    };
}

// A fault's position is its code: add new ones at the end.
faults! {
    ForgedHandle => "the server never gave out that handle",
    StaleHandle => "the handle has been dropped",
    ForeignHandle => "the handle is another client's",
    WrappingRange => "the range wraps around",
    OutOfBounds => "the range lies outside the capability's bounds",
    Misaligned => "a stored capability must be aligned to 16 bytes",
    Untagged => "no capability is stored there",
    Sealed => "the capability is sealed",
    NotSealed => "the capability is not sealed",
    WrongType => "the capability is sealed with another type",
    NotWhole => "only a capability to a whole allocation can free it",
    TableFull => "the handle table is full",
    NvmFull => "the CEP server's NVM is full",
    RealmFull => "the realm has used up its share of the CEP server's NVM",
    TooManyStored => "the realm has stored too many capabilities",
    ServerFull => "the CEP server is out of memory",
    Confined => "a compartment can only use the handles that it was given",
    TooManyClients => "the realm has too many clients",
    NoSuchClient => "the CEP server has no such client",
    NoConsent => "the receiver has not agreed to the transfer",
    ConsentSpent => "the receiver holds as many of the sender's handles as it agreed to",
    TooManyConsents => "the client accepts transfers from too many senders",
    TooManyWindows => "too many windows are open",
    NoSuchRoot => "no root has that name",
    RootExists => "a root has that name already",
    BadName => "a root's name has 1 to 56 bytes",
    BatchTooLarge => "a batch holds at most 1,024 steps and 64 KiB",
    Unexpected => "the memory does not hold what the batch expects",
    TooDeep => "more than 4,096 handles stand between the capabilities and their stored ancestors",
    Frozen => "the CEP server's records are damaged, so its memory can only be read",
    ExecutableData => "an object's data must not have the permission execute",
    NoCompartment => "nothing runs that object",
    StackFull => "more than 16 invocations are nested",
    Reentered => "the object waits for this very call to return",
    HostAbsent => "the object's host is not among the callers",
    OutOfTurn => "the client is in no call that it could go on with",
    Crashed => "the compartment crashed",
    OverBudget => "the compartment ran out of time",
    Stopped => "the compartment has stopped, and has to be reset",
    ObjectExists => "that data is an object of the class already",
    TooManyObjects => "a client has at most 4,096 objects",
}

impl From<Fault> for Error {
    #[inline]
    fn from(fault: Fault) -> Self {
        Self::Cep(fault)
    }
}
