//! Where the parser's lines come from.

use alloc::vec::Vec;

use super::Problem;

/// Whether a line would begin a command or go on with one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompt {
    First,
    Continuation,
}

pub trait Source {
    /// The next line, without its line feed, or `None` at the end.
    fn line(&mut self, prompt: Prompt) -> Result<Option<Vec<u8>>, Problem>;
}

/// A script in memory.
pub struct Text<'a>(pub &'a [u8]);

impl Source for Text<'_> {
    fn line(&mut self, _: Prompt) -> Result<Option<Vec<u8>>, Problem> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let mut halves = self.0.splitn(2, |&byte| byte == b'\n');
        let line = halves.next().map(<[u8]>::to_vec);
        self.0 = halves.next().unwrap_or_default();
        Ok(line)
    }
}
