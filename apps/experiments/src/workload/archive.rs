//! tar and untar: five files of 128 to 2,048 KiB. The archive is a real one, so busybox can take
//! the place of either.

use core::ops::Range;

use skerry::fs::{self, File};
use skerry::io::{Read as _, Write as _};
use skerry::prelude::*;

use super::content::Content;
use super::trace::Call::{List, Open, Read, Stat, Unlink, Write};
use super::trace::{Shape, Trace, fails};
use super::{Workload, provide, shared};
use crate::ensure;

/// Each file is named after its size.
const SIZES_KIB: [usize; 5] = [128, 256, 512, 1024, 2048];
const FOLDER: &str = "files";
const ARCHIVE: &str = "files.tar";

const BUFFER_BYTES: usize = 8 << 10;
/// How many buffers the five files fill.
const BUFFERS: u32 = 496;

pub const TAR: Workload = Workload {
    name: "tar",
    shape: Shape {
        calls: &[(Open, 9), (Stat, 8), (List, 1), (Read, BUFFERS), (Write, BUFFERS + 6)],
        instructions: 761_000,
    },
    prepare: || provide(FOLDER, make_files),
    run: pack,
    check: check_archive,
};

pub const UNTAR: Workload = Workload {
    name: "untar",
    shape: Shape {
        calls: &[(Open, 6), (Unlink, 5), (Read, BUFFERS + 6), (Write, BUFFERS)],
        instructions: 553_000,
    },
    prepare: || provide(ARCHIVE, make_archive),
    run: unpack,
    check: check_files,
};

/// Where a file's bytes are in the stream.
fn part(kib: usize) -> Range<usize> {
    kib..kib + (kib << 10)
}

fn pack(trace: &mut Trace) -> Result<()> {
    let folder = shared(FOLDER);
    let mut archive = trace.create(ARCHIVE)?;
    trace.stat_open(&archive)?;
    for _ in 0..2 {
        trace.stat(&folder)?;
    }
    for _ in 0..3 {
        trace.open_bystander()?;
    }
    for entry in trace.list(&folder)? {
        let len = trace.stat(&entry.path())?.len() as usize;
        let mut file = trace.open(&entry.path())?;
        trace.write(&mut archive, &Header::new(entry.file_name(), len).0)?;
        copy(trace, &mut file, &mut archive, len)?;
    }
    trace.write(&mut archive, &END)
}

fn unpack(trace: &mut Trace) -> Result<()> {
    let mut archive = trace.open(&shared(ARCHIVE))?;
    loop {
        let mut header = Header::BLANK;
        trace.read(&mut archive, &mut header.0)?;
        let Some((name, len)) = header.member()? else { return Ok(()) };
        fails(trace.unlink(name), Error::NotFound)?;
        let mut file = trace.create(name)?;
        copy(trace, &mut archive, &mut file, len)?;
    }
}

fn copy(trace: &mut Trace, from: &mut File, to: &mut File, len: usize) -> Result<()> {
    let mut buffer = [0; BUFFER_BYTES];
    (0..len / BUFFER_BYTES).try_for_each(|_| {
        let bytes = trace.read(from, &mut buffer)?;
        trace.write(to, bytes)
    })
}

fn make_files(folder: &str) -> Result<()> {
    fs::create_dir(folder)?;
    let content = Content::new();
    let make = |kib| content.write(&mut File::create(&format!("{folder}/{kib}"))?, part(kib));
    SIZES_KIB.into_iter().try_for_each(make)
}

fn make_archive(path: &str) -> Result<()> {
    let (mut archive, content) = (File::create(path)?, Content::new());
    for kib in SIZES_KIB {
        archive.write_all(&Header::new(&kib.to_string(), kib << 10).0)?;
        content.write(&mut archive, part(kib))?;
    }
    archive.write_all(&END)
}

fn check_files() -> Result<()> {
    let content = Content::new();
    SIZES_KIB.into_iter().try_for_each(|kib| content.expect_file(&kib.to_string(), part(kib)))
}

/// Members without bytes, such as the folder, may come between the files.
fn check_archive() -> Result<()> {
    let (mut archive, content, mut found) = (File::open(ARCHIVE)?, Content::new(), Vec::new());
    loop {
        let mut header = Header::BLANK;
        archive.read_exact(&mut header.0)?;
        let Some((_, len)) = header.member()? else { break };
        content.expect(&mut archive, part(len >> 10))?;
        found.extend((len > 0).then_some(len >> 10));
    }
    found.sort_unstable();
    ensure(found == SIZES_KIB, "the archive has the wrong files")
}

/// What comes before each member of a ustar archive.
struct Header([u8; 512]);

const END: [u8; 2 * size_of::<Header>()] = [0; _];

impl Header {
    const BLANK: Self = Self([0; _]);
    const NAME: usize = 0;
    const MODE: usize = 100;
    const SIZE: usize = 124;
    const CHECKSUM: usize = 148;
    const TYPE: usize = 156;
    const MAGIC: usize = 257;

    fn new(name: &str, len: usize) -> Self {
        let mut header = Self::BLANK;
        header.set(Self::NAME, name);
        header.set(Self::MODE, "0000644");
        header.set(Self::SIZE, &format!("{len:011o}"));
        header.set(Self::CHECKSUM, "        ");
        header.set(Self::TYPE, "0");
        header.set(Self::MAGIC, "ustar\x0000");
        let sum: u32 = header.0.iter().copied().map(u32::from).sum();
        header.set(Self::CHECKSUM, &format!("{sum:06o}\0"));
        header
    }

    fn set(&mut self, field: usize, text: &str) {
        self.0[field..][..text.len()].copy_from_slice(text.as_bytes());
    }

    fn get(&self, field: usize) -> Result<&str> {
        let bytes = self.0[field..].split(|&byte| byte == 0).next().unwrap_or_default();
        str::from_utf8(bytes).map_err(|_| Error::InvalidData)
    }

    /// Its name and length, or `None` at the end of the archive.
    fn member(&self) -> Result<Option<(&str, usize)>> {
        let len = usize::from_str_radix(self.get(Self::SIZE)?, 8);
        match self.get(Self::NAME)? {
            "" => Ok(None),
            name => Ok(Some((name, len.map_err(|_| Error::InvalidData)?))),
        }
    }
}
