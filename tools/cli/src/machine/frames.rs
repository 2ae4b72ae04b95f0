//! What travels on a link to or from the guest: values, each after its length as a little-endian `u16`.

use std::io::{self, BufReader, Read, Write};

use serde::{Deserialize, Serialize};
use skerry_abi::wire;

pub fn write(mut link: impl Write, value: &impl Serialize) -> anyhow::Result<()> {
    let encoded = postcard::to_stdvec(value)?;
    let length = u16::try_from(encoded.len())?.to_le_bytes();
    Ok(link.write_all(&[&length, &encoded[..]].concat())?)
}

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
