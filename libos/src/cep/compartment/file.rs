//! A file or a stream as a sealed object: CHERI's `cheri_fd`.

use alloc::boxed::Box;
use alloc::vec;

use super::{Hosted, MAX_PAYLOAD_BYTES};
use crate::cep::{Cep, Permissions};
use crate::io::{Bytes, Read, Seek, SeekFrom, Write};
use crate::{Error, Result, class, fs};

/// The most that one call moves.
const CHUNK_BYTES: usize = MAX_PAYLOAD_BYTES - 8;

/// What a compartment can do with a file. A `&`[`FileObject`] is [`Read`], [`Write`] and [`Seek`].
///
/// ```no_run
/// # use skerry::{cep::{*, compartment::*}, io, prelude::*};
/// # fn example(mut input: &FileObject, mut output: &FileObject) -> Result<()> {
/// io::copy(&mut input, &mut output)?;
/// # Ok(()) }
/// ```
#[class]
pub trait File {
    /// Up to `most` bytes, or none at the end.
    #[requires(FileObject::READ)]
    fn read_some(&mut self, most: u32) -> Result<Bytes>;
    /// Returns how many bytes were taken.
    #[requires(FileObject::WRITE)]
    fn write_some(&mut self, bytes: &[u8]) -> Result<u32>;
    /// Moves the position, and returns it.
    #[requires(FileObject::SEEK)]
    fn seek_to(&mut self, to: SeekFrom) -> Result<u64>;
}

impl FileObject {
    /// The permission to read.
    ///
    /// ```no_run
    /// # use skerry::prelude::*;
    /// # use skerry::cep::compartment;
    /// # fn example(hosted: compartment::Hosted<compartment::FileObject>) -> Result<()> {
    /// let read_only = hosted.restrict(compartment::FileObject::READ)?;
    /// # Ok(()) }
    /// ```
    pub const READ: Permissions = Permissions::software(0);
    /// The permission to write.
    ///
    /// ```no_run
    /// # use skerry::prelude::*;
    /// # use skerry::cep::compartment;
    /// # fn example(hosted: compartment::Hosted<compartment::FileObject>) -> Result<()> {
    /// let write_only = hosted.restrict(compartment::FileObject::WRITE)?;
    /// # Ok(()) }
    /// ```
    pub const WRITE: Permissions = Permissions::software(1);
    /// The permission to seek.
    ///
    /// ```no_run
    /// # use skerry::prelude::*;
    /// # use skerry::cep::compartment;
    /// # fn example(hosted: compartment::Hosted<compartment::FileObject>) -> Result<()> {
    /// let reader = hosted.restrict(compartment::FileObject::READ | compartment::FileObject::SEEK)?;
    /// # Ok(()) }
    /// ```
    pub const SEEK: Permissions = Permissions::software(2);

    /// Hosts an open file.
    ///
    /// ```no_run
    /// # use skerry::{cep::Cep, fs, prelude::*};
    /// # use skerry::cep::compartment;
    /// # fn example(cep: Cep) -> Result<()> {
    /// let hosted = compartment::FileObject::file(&cep, fs::File::open("/data/input")?)?;
    /// # Ok(()) }
    /// ```
    pub fn file(cep: &Cep, file: fs::File) -> Result<Hosted<Self>> {
        Self::host(cep, Target::File(Box::new(file)))
    }

    /// Hosts something that can only be read, such as standard input.
    ///
    /// ```no_run
    /// # use skerry::{cep::Cep, io, prelude::*};
    /// # use skerry::cep::compartment;
    /// # fn example(cep: Cep) -> Result<()> {
    /// let hosted = compartment::FileObject::reader(&cep, io::stdin())?;
    /// # Ok(()) }
    /// ```
    pub fn reader(cep: &Cep, reader: impl Read + 'static) -> Result<Hosted<Self>> {
        Self::host(cep, Target::Reader(Box::new(reader)))
    }

    /// Hosts something that can only be written.
    ///
    /// ```no_run
    /// # use skerry::{cep::Cep, io, prelude::*};
    /// # use skerry::cep::compartment;
    /// # fn example(cep: Cep) -> Result<()> {
    /// let hosted = compartment::FileObject::writer(&cep, io::stdout())?;
    /// # Ok(()) }
    /// ```
    pub fn writer(cep: &Cep, writer: impl Write + 'static) -> Result<Hosted<Self>> {
        Self::host(cep, Target::Writer(Box::new(writer)))
    }
}

enum Target {
    File(Box<fs::File>),
    Reader(Box<dyn Read>),
    Writer(Box<dyn Write>),
}

impl File for Target {
    fn read_some(&mut self, most: u32) -> Result<Bytes> {
        let mut bytes = vec![0; CHUNK_BYTES.min(most as usize)];
        let count = match self {
            Self::File(file) => file.read(&mut bytes)?,
            Self::Reader(reader) => reader.read(&mut bytes)?,
            Self::Writer(_) => return Err(Error::NotReadable),
        };
        bytes.truncate(count);
        Ok(bytes.into())
    }

    fn write_some(&mut self, bytes: &[u8]) -> Result<u32> {
        let count = match self {
            Self::File(file) => file.write(bytes)?,
            Self::Writer(writer) => writer.write(bytes)?,
            Self::Reader(_) => return Err(Error::NotWritable),
        };
        Ok(count as u32)
    }

    fn seek_to(&mut self, to: SeekFrom) -> Result<u64> {
        let Self::File(file) = self else { return Err(Error::Unsupported) };
        file.seek(to)
    }
}

impl Read for &FileObject {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let bytes = self.read_some(buffer.len().min(CHUNK_BYTES) as u32)?;
        buffer.get_mut(..bytes.len()).ok_or(Error::InvalidData)?.copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}

impl Write for &FileObject {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        Ok(self.write_some(&bytes[..bytes.len().min(CHUNK_BYTES)])? as usize)
    }
}

impl Seek for &FileObject {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        self.seek_to(to)
    }
}
