//! One PE's track, and the slices that are open on it.
//!
//! A viewer needs slices to nest. From the outside in they are: the program, the work that an
//! arrival caused, a command, and the marks that arrows start and end in.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};
use skerry_abi::dtu::{CallSlot, Command, Ticket};
use skerry_abi::{PeId, Selector};

use crate::trace::json::{Event, Phase, Track};
use crate::trace::names::Caption;

/// The unit of the room that marks get, far below what any command takes.
pub const TICK_NANOS: u64 = 4;
/// A track's title lists no more programs than this.
const MAX_TITLED: usize = 4;

/// A slice that has begun.
#[derive(Clone, Debug)]
pub struct Slice {
    pub name: String,
    pub category: &'static str,
    pub start: u64,
    pub args: Map<String, Value>,
}

/// A place that an arrow can start from or lead to.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    pub track: Track,
    pub time: u64,
}

/// A message on its way.
#[derive(Clone, Debug)]
pub struct Sent {
    pub caption: Caption,
    pub category: &'static str,
    pub from: Anchor,
}

/// A call in progress.
#[derive(Debug)]
pub struct Call {
    pub request: Sent,
    /// Known once the request has been received.
    pub ticket: Option<Ticket>,
    pub reply: Option<Sent>,
}

#[derive(Debug)]
pub struct Lane {
    pe: PeId,
    pub track: Track,
    /// The time of its last record.
    time: u64,
    titled: Vec<String>,
    pub program: Option<Slice>,
    pub work: Option<Slice>,
    /// The command that it is in, and that one's slice if it gets one.
    pub command: Option<(Command, Option<Slice>)>,
    pub calls: [Option<Call>; CallSlot::COUNT],
    /// One-way messages, by send endpoint and oldest first.
    pub messages: HashMap<Selector, VecDeque<Sent>>,
}

impl Slice {
    pub fn new(caption: &Caption, category: &'static str, start: u64) -> Self {
        let args = caption.detail.iter().map(|detail| ("detail".into(), detail.as_str().into()));
        Self { name: caption.name.clone(), category, start, args: args.collect() }
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.args.insert(key.into(), value.into());
        self
    }

    pub fn until(self, track: Track, end: u64) -> Event {
        let dur = end.saturating_sub(self.start);
        self.into_event(track, Phase::Slice { dur })
    }

    pub fn into_event(self, track: Track, phase: Phase) -> Event {
        let Self { name, category: cat, start: ts, args } = self;
        Event { name, cat, phase, track, ts, args }
    }
}

/// Gives a track its name, or with `"process_name"` the set of tracks that it is in.
pub fn title(track: Track, what: &str, text: String) -> Event {
    let slice = Slice::new(&Caption::plain(what), "__metadata", 0).with("name", text);
    slice.into_event(track, Phase::Metadata)
}

impl Lane {
    pub fn new(pe: PeId, track: Track) -> Self {
        let (titled, program, work, command, calls, messages) = Default::default();
        Self { pe, track, time: 0, titled, program, work, command, calls, messages }
    }

    /// The time of a record, late enough to leave room for the marks on both sides of it.
    pub fn advance(&mut self, time: u64) -> u64 {
        self.time = time.max(self.time + 10 * TICK_NANOS);
        self.time
    }

    /// A program begins on it. Returns the track's new title.
    pub fn begin(&mut self, name: &str, time: u64) -> Event {
        self.program = Some(Slice::new(&Caption::plain(name), "program", self.advance(time)));
        (self.calls, self.messages) = Default::default();
        if self.titled.len() <= MAX_TITLED && !self.titled.iter().any(|titled| titled == name) {
            self.titled.push(if self.titled.len() < MAX_TITLED { name } else { "…" }.into());
        }
        title(self.track, "thread_name", format!("PE {}: {}", self.pe, self.titled.join(", ")))
    }

    /// Ends the program, and whatever it was in the middle of.
    pub fn end(&mut self, time: u64, events: &mut Vec<Event>) {
        let command = self.command.take().and_then(|(_, slice)| slice);
        for slice in [command, self.work.take(), self.program.take()].into_iter().flatten() {
            events.push(slice.until(self.track, self.advance(time)));
        }
    }

    /// Draws a mark around `time`.
    pub fn mark(&self, name: String, time: u64, events: &mut Vec<Event>) -> Anchor {
        let slice = Slice::new(&Caption { name, detail: None }, "mark", time - TICK_NANOS);
        events.push(slice.until(self.track, time + TICK_NANOS));
        Anchor { track: self.track, time }
    }
}
