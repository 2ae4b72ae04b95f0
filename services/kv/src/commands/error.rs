//! Error replies. Clients match on these texts, so they are Redis's.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::keyspace::Full;
use crate::resp::Args;

/// How much of a client's word an error repeats.
const QUOTED_BYTES: usize = 128;

/// A code in capitals, a space and a message.
pub struct Error(Cow<'static, [u8]>);

pub const SYNTAX: Error = Error::new("ERR syntax error");
pub const WRONG_TYPE: Error =
    Error::new("WRONGTYPE Operation against a key holding the wrong kind of value");
pub const NOT_INTEGER: Error = Error::new("ERR value is not an integer or out of range");
pub const NOT_FLOAT: Error = Error::new("ERR value is not a valid float");
pub const NOT_POSITIVE: Error = Error::new("ERR value is out of range, must be positive");
pub const OVERFLOW: Error = Error::new("ERR increment or decrement would overflow");
pub const NOT_FINITE: Error = Error::new("ERR increment would produce NaN or Infinity");
pub const NO_SUCH_KEY: Error = Error::new("ERR no such key");
pub const OUT_OF_MEMORY: Error =
    Error::new("OOM command not allowed when used memory > 'maxmemory'.");
pub const REPLY_TOO_LARGE: Error =
    Error::new("OOM the reply is larger than 1 GiB, or than the free memory");

impl Error {
    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// With a client's word between two texts.
    pub fn quoting(before: &str, word: &[u8], after: &str) -> Self {
        Self([before.as_bytes(), quote(word, QUOTED_BYTES), after.as_bytes()].concat().into())
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }

    /// What `EXEC` says when this stops it.
    pub fn aborting(&self) -> Self {
        let reason = self.0.strip_prefix(b"ERR ").unwrap_or(&self.0);
        Self([b"EXECABORT Transaction discarded because of: ", reason].concat().into())
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        Self(text.into_bytes().into())
    }
}

impl From<Full> for Error {
    fn from(_: Full) -> Self {
        OUT_OF_MEMORY
    }
}

fn quote(word: &[u8], most: usize) -> &[u8] {
    &word[..word.iter().take(most).take_while(|&&byte| byte != 0).count()]
}

#[cold]
pub fn arity(name: &str) -> Error {
    format!("ERR wrong number of arguments for '{name}' command").into()
}

#[cold]
pub fn while_subscribed(name: &str) -> Error {
    let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
    format!("ERR Can't execute '{name}': only {allowed} are allowed in this context").into()
}

pub fn unknown_command(args: Args) -> Error {
    let mut quoted = Vec::new();
    for word in &args[1..] {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(quoted.len()) else { break };
        quoted.extend([b"'", quote(word, room), b"' "].concat());
    }
    let start = Error::quoting("ERR unknown command '", args[0], "', with args beginning with: ");
    Error([start.text(), &quoted].concat().into())
}

pub fn unknown_subcommand(args: Args) -> Error {
    pointing_to_help("ERR unknown subcommand '", args)
}

pub fn subcommand_syntax(args: Args) -> Error {
    pointing_to_help("ERR unknown subcommand or wrong number of arguments for '", args)
}

fn pointing_to_help(start: &str, args: Args) -> Error {
    let parent = String::from_utf8_lossy(args[0]).to_ascii_uppercase();
    Error::quoting(start, args[1], &format!("'. Try {parent} HELP."))
}
