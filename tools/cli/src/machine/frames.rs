//! Reads what the guest sends on a link: values, each after its length as a little-endian `u16`.

use std::io::{self, BufReader, Read};

use serde::Deserialize;
use skerry_abi::wire;

pub struct Frames<R> {
    link: BufReader<R>,
    frame: Vec<u8>,
}

impl<R: Read> Frames<R> {
    pub fn new(link: R) -> Self {
        Self { link: BufReader::with_capacity(1 << 16, link), frame: Vec::new() }
    }

    /// The next value, or `None` once QEMU has gone, even if that was in the middle of one.
    pub fn next<'a, T: Deserialize<'a>>(&'a mut self) -> Option<skerry_abi::Result<T>> {
        self.fill().ok()?;
        Some(wire::decode(&self.frame))
    }

    fn fill(&mut self) -> io::Result<()> {
        let mut length = [0; 2];
        self.link.read_exact(&mut length)?;
        self.frame.resize(u16::from_le_bytes(length).into(), 0);
        self.link.read_exact(&mut self.frame)
    }
}
