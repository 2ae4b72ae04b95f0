//! Chrome's trace event format.
//!
//! Each batch of events is written together with the end of the document, over the previous end.
//! So the file is whole at any time, and says whether the run has been recorded to its end.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

/// How much is gathered, at most, before it is written.
const BATCH_BYTES: usize = 1 << 20;
const START: &str = r#"{"displayTimeUnit":"ns","traceEvents":["#;
/// The same length, so that one covers the other.
const UNFINISHED: &str = "\n],\"otherData\":{\"complete\":false}}\n";
const FINISHED: &str = "\n],\"otherData\":{\"complete\": true}}\n";

/// A row of the viewer: a thread, in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Debug, Serialize)]
pub struct Event {
    pub name: String,
    pub cat: &'static str,
    #[serde(flatten)]
    pub phase: Phase,
    #[serde(flatten)]
    pub track: Track,
    #[serde(serialize_with = "micros")]
    pub ts: u64,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub args: Map<String, Value>,
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "ph")]
pub enum Phase {
    #[serde(rename = "X")]
    Slice {
        #[serde(serialize_with = "micros")]
        dur: u64,
    },
    #[serde(rename = "i")]
    Instant,
    /// An arrow starts in the slice that encloses this.
    #[serde(rename = "s")]
    ArrowStart { id: u64 },
    /// It ends in the slice that encloses this, if `bp` is `'e'`.
    #[serde(rename = "f")]
    ArrowEnd { id: u64, bp: char },
    #[serde(rename = "M")]
    Metadata,
}

fn micros<S: serde::Serializer>(nanos: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(*nanos as f64 / 1000.0)
}

pub struct Output {
    file: File,
    /// Where the end of the document starts.
    len: u64,
    batch: Vec<u8>,
    is_empty: bool,
}

impl Output {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut output =
            Self { file: File::create(path)?, len: 0, batch: START.into(), is_empty: true };
        output.flush().map(|()| output)
    }

    pub fn add(&mut self, events: impl IntoIterator<Item = Event>) -> io::Result<()> {
        for event in events {
            self.batch.extend(if self.is_empty { &b"\n"[..] } else { b",\n" });
            serde_json::to_writer(&mut self.batch, &event).expect("an event has text for keys");
            self.is_empty = false;
        }
        if self.batch.len() < BATCH_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.batch.is_empty() { Ok(()) } else { self.write(UNFINISHED) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write(FINISHED)
    }

    fn write(&mut self, end: &str) -> io::Result<()> {
        let added = self.batch.len() as u64;
        self.batch.extend(end.as_bytes());
        if let Err(error) = self.file.write_all_at(&self.batch, self.len) {
            // The old end had its room, even on a disk that is now full.
            let _ = self.file.write_all_at(UNFINISHED.as_bytes(), self.len);
            let _ = self.file.set_len(self.len + UNFINISHED.len() as u64);
            return Err(error);
        }
        self.len += added;
        self.batch.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_file_is_whole_after_every_batch_and_text_stays_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = || serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()).unwrap();
        let name = "\"}]\\\n";
        let event = || Event {
            name: name.into(),
            cat: "call",
            phase: Phase::Slice { dur: 8 },
            track: Track { pid: 1, tid: 2 },
            ts: 1_234_567,
            args: Map::new(),
        };
        let written = json!({
            "name": name, "cat": "call", "ph": "X", "dur": 0.008, "pid": 1, "tid": 2, "ts": 1234.567
        });

        let mut output = Output::create(file.path()).unwrap();
        assert_eq!(read()["traceEvents"], json!([]));
        output.add([event()]).unwrap();
        output.flush().unwrap();
        assert_eq!(read()["otherData"]["complete"], false);
        output.add([event()]).unwrap();
        output.finish().unwrap();
        assert_eq!(read()["traceEvents"], json!([written, written]));
        assert_eq!(read()["otherData"]["complete"], true);
    }
}
