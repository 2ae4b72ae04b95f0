//! `--trace`: from the fabric's records to a file that Perfetto opens.

mod json;
mod names;
mod ring;
mod timeline;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use skerry_abi::PhysAddr;
use skerry_abi::boot::NvmDevices;
use skerry_abi::trace::FILE_BYTES;

use self::json::Output;
use self::names::Methods;
use self::ring::Ring;
use self::timeline::Timeline;
use crate::machine::Frames;
use crate::shape::Shape;
use crate::tell;

/// How long the ring is left alone once it is empty.
const REST: Duration = Duration::from_millis(10);

/// A trace that has no events yet.
pub struct Trace {
    path: PathBuf,
    output: Output,
}

/// A trace that is being written.
pub struct Recording {
    /// The file that QEMU has to map, and where.
    pub ring: File,
    pub address: PhysAddr,
    /// Dropped once QEMU has gone.
    running: Sender<()>,
    writer: JoinHandle<Result<()>>,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self> {
        let output = Output::create(path).with_context(|| cannot_write(path))?;
        Ok(Self { path: path.to_owned(), output })
    }

    /// `programs` are the files whose protocols it can name.
    pub fn record<'a>(
        self,
        shape: Shape,
        nvm: Option<NvmDevices>,
        is_virtual: bool,
        programs: impl Iterator<Item = &'a Path>,
    ) -> Result<Recording> {
        let after_nvm = |nvm: NvmDevices| PhysAddr(nvm.image.end().next_multiple_of(FILE_BYTES));
        let address = nvm.map_or(shape.above_memory(), after_nvm);
        let timeline = Timeline::new(shape.topology, Methods::read(programs)?, is_virtual);
        let mut ring = Ring::create().context("cannot create the trace's buffer")?;
        let shared = ring.share()?;
        let (running, ended) = mpsc::channel();
        let writer = thread::spawn(move || {
            let path = self.path.clone();
            let written = self.follow(&mut ring, timeline, &ended);
            if let Err(error) = &written {
                tell(format_args!("skerry: the trace ends here: {error:#}"));
                // The fabric waits for room, so the rest has to be taken all the same.
                while is_running(&ended) && ring.take().is_ok() {}
            }
            written.with_context(|| cannot_write(&path))
        });
        Ok(Recording { ring: shared, address, running, writer })
    }

    fn follow(
        mut self,
        ring: &mut Ring,
        mut timeline: Timeline,
        ended: &Receiver<()>,
    ) -> Result<()> {
        let mut running = true;
        loop {
            let bytes = ring.take()?;
            let mut records = Frames::new(&bytes[..]);
            while let Some(record) = records.next() {
                timeline.add(record.context("the fabric wrote a damaged record")?);
                self.output.add(timeline.events.drain(..))?;
            }
            if !running {
                self.output.add(timeline.finish())?;
                return Ok(self.output.finish()?);
            }
            self.output.flush()?;
            running = is_running(ended);
        }
    }
}

impl Recording {
    /// Call this once QEMU has gone.
    pub fn finish(self) -> Result<()> {
        drop(self.running);
        self.writer.join().expect("the trace's writer does not panic")
    }
}

/// Takes a rest, unless the run is over.
fn is_running(ended: &Receiver<()>) -> bool {
    ended.recv_timeout(REST) == Err(RecvTimeoutError::Timeout)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the trace to {}", path.display())
}
