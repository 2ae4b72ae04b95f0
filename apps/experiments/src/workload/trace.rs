//! File calls that are counted, with an equal share of a workload's computation before each.

use core::hint::black_box;

use skerry::fs::{self, File, Metadata, OpenOptions};
use skerry::io::SeekFrom;
use skerry::prelude::*;

use super::content::Content;
use super::{provide, shared};
use crate::ensure;

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Open,
    Stat,
    /// A whole listing. A Linux program reads a directory twice for that: the end takes a call.
    List,
    Seek,
    Read,
    Write,
    Unlink,
    Rename,
    Mkdir,
    Rmdir,
    Send,
}

const KINDS: usize = Call::Send as usize + 1;

/// What one run does.
pub struct Shape {
    pub calls: &'static [(Call, u32)],
    pub instructions: u32,
}

/// An empty file, for the opens that move no data.
const BYSTANDER: &str = "bystander";

pub struct Trace {
    pub content: Content,
    shape: &'static Shape,
    made: [u32; KINDS],
    instructions_per_call: u32,
    /// Less than a block, which is carried to the next call.
    instructions_due: u32,
    digest: u64,
    bystander: String,
}

impl Trace {
    pub fn new(shape: &'static Shape) -> Result<Self> {
        provide(BYSTANDER, |path| fs::write(path, ""))?;
        let calls: u32 = shape.calls.iter().map(|(_, count)| count).sum();
        Ok(Self {
            content: Content::new(),
            shape,
            made: [0; KINDS],
            instructions_per_call: shape.instructions / calls,
            instructions_due: 0,
            digest: 1,
            bystander: shared(BYSTANDER),
        })
    }

    /// Fails unless the calls so far are exactly those of so many runs.
    pub fn check(&self, runs: u32) -> Result<()> {
        let mut expected = [0; KINDS];
        self.shape.calls.iter().for_each(|&(call, count)| expected[call as usize] = runs * count);
        ensure(self.made == expected, &format!("it made {:?} calls, not {expected:?}", self.made))
    }

    /// Computes what is due before `call`.
    pub fn before(&mut self, call: Call) {
        self.made[call as usize] += 1;
        self.instructions_due += self.instructions_per_call;
        self.digest = black_box(compute(self.digest, self.instructions_due / BLOCK_INSTRUCTIONS));
        self.instructions_due %= BLOCK_INSTRUCTIONS;
    }

    pub fn open_with(&mut self, options: &OpenOptions, path: &str) -> Result<File> {
        self.before(Call::Open);
        options.open(path).map_err(|error| error.about(path))
    }

    pub fn open(&mut self, path: &str) -> Result<File> {
        self.open_with(File::options().read(true), path)
    }

    pub fn create(&mut self, path: &str) -> Result<File> {
        self.open_with(File::options().read(true).write(true).create(true).truncate(true), path)
    }

    /// An open and a close, where the original opens a directory, a device or its settings.
    pub fn open_bystander(&mut self) -> Result<()> {
        self.before(Call::Open);
        File::open(&self.bystander).map(drop)
    }

    pub fn stat(&mut self, path: &str) -> Result<Metadata> {
        self.before(Call::Stat);
        fs::metadata(path)
    }

    pub fn stat_open(&mut self, file: &File) -> Result<Metadata> {
        self.before(Call::Stat);
        file.metadata()
    }

    pub fn list(&mut self, path: &str) -> Result<Vec<fs::DirEntry>> {
        self.before(Call::List);
        fs::read_dir(path)?.collect()
    }

    pub fn seek(&mut self, file: &mut File, offset: usize) -> Result<()> {
        self.before(Call::Seek);
        file.seek(SeekFrom::Start(offset as u64)).map(drop)
    }

    /// Reads until `buffer` is full or the file ends.
    pub fn read<'a>(&mut self, file: &mut File, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        self.before(Call::Read);
        let len = file.read(buffer)?;
        Ok(&buffer[..len])
    }

    pub fn write(&mut self, file: &mut File, bytes: &[u8]) -> Result<()> {
        self.before(Call::Write);
        file.write_all(bytes)
    }

    pub fn unlink(&mut self, path: &str) -> Result<()> {
        self.before(Call::Unlink);
        fs::remove_file(path)
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        self.before(Call::Rename);
        fs::rename(from, to)
    }

    pub fn mkdir(&mut self, path: &str) -> Result<()> {
        self.before(Call::Mkdir);
        fs::create_dir(path)
    }

    pub fn rmdir(&mut self, path: &str) -> Result<()> {
        self.before(Call::Rmdir);
        fs::remove_dir(path)
    }
}

/// For a call that has to fail, and with this error.
pub fn fails<T>(result: Result<T>, expected: Error) -> Result<()> {
    match result {
        Err(error) if error == expected => Ok(()),
        Err(error) => Err(error),
        Ok(_) => Err(Error::other(format_args!("a call did not fail with `{expected}`"))),
    }
}

/// 128 steps of two instructions, and two for the loop.
const BLOCK_INSTRUCTIONS: u32 = 258;

/// Each step needs the last one's result, so none can be left out. A block has no branch, which
/// QEMU runs fastest.
#[inline(never)]
fn compute(mut digest: u64, blocks: u32) -> u64 {
    macro_rules! twice {
        ($step:expr) => {{
            $step;
            $step
        }};
    }
    for _ in 0..blocks {
        twice!(twice!(twice!(twice!(twice!(twice!(twice!(
            digest = digest.wrapping_mul(0x2545_f491).swap_bytes()
        )))))));
    }
    digest
}
