//! Files. This build has no file service, so every call fails.

use alloc::string::String;
use core::ops::Range;

use crate::cap::{MemCap, Session};
use crate::io::{Read, Write};
use crate::{Error, Result};

#[derive(Debug)]
pub struct File(Session);

pub struct Extent {
    pub file_range: Range<u64>,
    pub memory: MemCap,
}

pub struct Metadata;

impl Metadata {
    pub fn is_dir(&self) -> bool {
        false
    }
}

impl File {
    pub fn open(_path: &str) -> Result<Self> {
        Err(Error::Unsupported)
    }

    pub fn share(&self) -> Result<Session> {
        self.0.duplicate()
    }

    pub fn from_session(session: Session) -> Self {
        Self(session)
    }

    pub fn read_at(&mut self, _offset: u64, _buffer: &mut [u8]) -> Result<usize> {
        Err(Error::Unsupported)
    }

    pub fn extent(&mut self, _offset: u64) -> Result<Option<Extent>> {
        Err(Error::Unsupported)
    }
}

impl Read for File {
    fn read(&mut self, _buffer: &mut [u8]) -> Result<usize> {
        Err(Error::Unsupported)
    }
}

impl Write for File {
    fn write(&mut self, _bytes: &[u8]) -> Result<usize> {
        Err(Error::Unsupported)
    }
}

pub fn canonicalize(_path: &str) -> Result<String> {
    Err(Error::Unsupported)
}

pub fn metadata(_path: &str) -> Result<Metadata> {
    Err(Error::Unsupported)
}
