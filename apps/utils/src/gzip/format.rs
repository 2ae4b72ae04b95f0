//! The gzip format of RFC 1952, around DEFLATE from `miniz_oxide`. All of this runs in the
//! compartment.
//!
//! Work is done in steps of bounded length, so that a time budget suits input of any size.

use crc32fast::Hasher;
use miniz_oxide::deflate::core::{CompressorOxide, TDEFLFlush, TDEFLStatus, compress};
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};
use skerry::prelude::*;
use skerry::serde::{Deserialize, Serialize};

use crate::invocation::refuse;

const MAGIC: [u8; 2] = [0x1f, 0x8b];
const DEFLATE: u8 = 8;
const UNIX: u8 = 3;
const HAS_HEADER_SUM: u8 = 1 << 1;
const HAS_EXTRA: u8 = 1 << 2;
const HAS_NAME: u8 = 1 << 3;
const HAS_COMMENT: u8 = 1 << 4;
const RESERVED_FLAGS: u8 = 0xe0;

const BUFFER_BYTES: usize = 32 << 10;
/// How many buffers of input or output one step handles at most.
const STEP_BUFFERS: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
#[serde(crate = "skerry::serde")]
pub enum Task {
    /// `level` is from 1 to 9. The header records `name` and `modified`, unless they are empty and 0.
    Compress { level: u8, name: String, modified_unix_seconds: u32 },
    /// With `copy_other`, input that is not gzip is passed on as it is.
    Decompress { copy_other: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(crate = "skerry::serde")]
pub enum Progress {
    More,
    Done,
    /// The archive was whole, and something else followed it.
    TrailingGarbage,
}

/// One file on its way through the codec.
pub struct Job {
    stage: Stage,
    input: Input,
    output: Vec<u8>,
    /// Of the plain bytes of this member: their checksum, and their number modulo 2³².
    sum: Hasher,
    len: u32,
}

enum Stage {
    Start(Task),
    Deflating(Box<CompressorOxide>),
    Inflating(Box<InflateState>),
    /// After a member, and after zeros that pad it, as on a tape.
    Between,
    Padding,
    Copying,
}

struct Input {
    buffer: Vec<u8>,
    unread: core::ops::Range<usize>,
    has_ended: bool,
}

impl Input {
    /// The unread bytes: at least `least` of them, unless the input ends first.
    fn peek(&mut self, reader: &mut dyn Read, least: usize) -> Result<&[u8]> {
        while self.unread.len() < least && !self.has_ended {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            let count = reader.read(&mut self.buffer[self.unread.end..])?;
            self.unread.end += count;
            self.has_ended = count == 0;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn take<const N: usize>(&mut self, reader: &mut dyn Read) -> Result<[u8; N]> {
        let bytes = *self.peek(reader, N)?.first_chunk().ok_or_else(cut_short)?;
        self.unread.start += N;
        Ok(bytes)
    }
}

fn cut_short() -> Error {
    Error::other("unexpected end of file")
}

/// It takes half the stack until it has moved to the heap.
#[inline(never)]
fn compressor(level: u8) -> Box<CompressorOxide> {
    let mut compressor = Box::<CompressorOxide>::default();
    compressor.set_format_and_level(DataFormat::Raw, level);
    compressor
}

#[inline(never)]
fn inflating() -> Stage {
    Stage::Inflating(InflateState::new_boxed(DataFormat::Raw))
}

impl Job {
    pub fn new(task: Task) -> Self {
        let input = Input { buffer: vec![0; BUFFER_BYTES], unread: 0..0, has_ended: false };
        let output = vec![0; BUFFER_BYTES];
        Self { stage: Stage::Start(task), input, output, sum: Hasher::new(), len: 0 }
    }

    pub fn step(&mut self, reader: &mut dyn Read, writer: &mut dyn Write) -> Result<Progress> {
        let mut turns = (0..STEP_BUFFERS).map(|_| self.turn(reader, writer));
        turns.find(|progress| *progress != Ok(Progress::More)).unwrap_or(Ok(Progress::More))
    }

    fn turn(&mut self, reader: &mut dyn Read, writer: &mut dyn Write) -> Result<Progress> {
        let in_member = matches!(self.stage, Stage::Deflating(_) | Stage::Inflating(_));
        let bytes = self.input.peek(reader, if in_member { 1 } else { MAGIC.len() })?;
        match &mut self.stage {
            Stage::Start(Task::Compress { level, name, modified_unix_seconds }) => {
                writer.write_all(&header(*level, name, *modified_unix_seconds))?;
                self.stage = Stage::Deflating(compressor(*level));
            }
            Stage::Deflating(compressor) => {
                let flush = if bytes.is_empty() { TDEFLFlush::Finish } else { TDEFLFlush::None };
                let (status, taken, made) = compress(compressor, bytes, &mut self.output, flush);
                self.sum.update(&bytes[..taken]);
                self.len = self.len.wrapping_add(taken as u32);
                self.input.unread.start += taken;
                writer.write_all(&self.output[..made])?;
                match status {
                    TDEFLStatus::Okay => {}
                    TDEFLStatus::Done => {
                        writer.write_all(self.trailer().as_flattened())?;
                        return Ok(Progress::Done);
                    }
                    _ => return refuse("the compressor failed"),
                }
            }

            Stage::Start(_) | Stage::Between if bytes.starts_with(&MAGIC) => {
                self.skip_header(reader)?;
                self.stage = inflating();
            }
            Stage::Start(Task::Decompress { copy_other: true }) => self.stage = Stage::Copying,
            Stage::Start(_) if MAGIC.starts_with(bytes) => return Err(cut_short()),
            Stage::Start(_) => return refuse("not in gzip format"),
            Stage::Inflating(state) => {
                let result = inflate(state, bytes, &mut self.output, MZFlush::None);
                let plain = &self.output[..result.bytes_written];
                self.sum.update(plain);
                self.len = self.len.wrapping_add(plain.len() as u32);
                self.input.unread.start += result.bytes_consumed;
                writer.write_all(plain)?;
                match result.status {
                    Ok(MZStatus::StreamEnd) => self.check_trailer(reader)?,
                    Ok(_) => {}
                    Err(MZError::Buf) => return Err(cut_short()),
                    Err(_) => return refuse("invalid compressed data"),
                }
            }

            _ if bytes.is_empty() => return Ok(Progress::Done),
            Stage::Between if MAGIC.starts_with(bytes) => return Err(cut_short()),
            Stage::Between | Stage::Padding if bytes.iter().all(|&byte| byte == 0) => {
                self.input.unread = 0..0;
                self.stage = Stage::Padding;
            }
            Stage::Between | Stage::Padding => return Ok(Progress::TrailingGarbage),
            Stage::Copying => {
                writer.write_all(bytes)?;
                self.input.unread = 0..0;
            }
        }
        Ok(Progress::More)
    }

    /// The end of this member. It starts the counts afresh.
    fn trailer(&mut self) -> [[u8; 4]; 2] {
        let sum = core::mem::take(&mut self.sum).finalize();
        [sum, core::mem::take(&mut self.len)].map(u32::to_le_bytes)
    }

    fn check_trailer(&mut self, reader: &mut dyn Read) -> Result<()> {
        let [sum, len] = self.trailer();
        if self.input.take(reader)? != sum {
            return refuse("invalid compressed data: the checksum does not match");
        }
        if self.input.take(reader)? != len {
            return refuse("invalid compressed data: the length does not match");
        }
        self.stage = Stage::Between;
        Ok(())
    }

    fn skip_header(&mut self, reader: &mut dyn Read) -> Result<()> {
        let fixed @ [_, _, method, flags, ..] = self.input.take::<10>(reader)?;
        if method != DEFLATE {
            return refuse(format_args!("unknown compression method {method}"));
        }
        if flags & RESERVED_FLAGS != 0 {
            return refuse(format_args!("unknown flags {flags:#04x} in the header"));
        }
        let mut sum = Hasher::new();
        sum.update(&fixed);
        let mut byte =
            || self.input.take::<1>(reader).inspect(|byte| sum.update(byte)).map(|[byte]| byte);
        if flags & HAS_EXTRA != 0 {
            (0..u16::from_le_bytes([byte()?, byte()?])).try_for_each(|_| byte().map(drop))?;
        }
        for text in [HAS_NAME, HAS_COMMENT] {
            while flags & text != 0 && byte()? != 0 {}
        }
        if flags & HAS_HEADER_SUM != 0
            && self.input.take(reader)? != (sum.finalize() as u16).to_le_bytes()
        {
            return refuse("the header's checksum does not match");
        }
        Ok(())
    }
}

fn header(level: u8, name: &str, modified_unix_seconds: u32) -> Vec<u8> {
    let flags = if name.is_empty() { 0 } else { HAS_NAME };
    let effort = match level {
        1 => 4,
        9 => 2,
        _ => 0,
    };
    let time = modified_unix_seconds.to_le_bytes();
    let mut header =
        [&MAGIC[..], &[DEFLATE, flags], &time, &[effort, UNIX], name.as_bytes()].concat();
    header.extend((!name.is_empty()).then_some(0));
    header
}
