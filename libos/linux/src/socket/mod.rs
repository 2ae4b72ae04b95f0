//! Sockets.

use crate::errno::{Errno, Result};
use crate::process::Process;

impl Process {
    pub fn socket(&mut self, _family: i32, _kind: u32, _protocol: i32) -> Result<()> {
        Err(Errno::EAFNOSUPPORT)
    }
}
