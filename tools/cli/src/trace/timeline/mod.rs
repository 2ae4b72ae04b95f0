//! Turns commands and their results into slices, and pairs each arrival with its sending.
//!
//! Programs choose their commands, so any order of them has to give a well-formed trace.

mod lane;
#[cfg(test)]
mod tests;

use skerry_abi::boot::Topology;
use skerry_abi::control::Control;
use skerry_abi::dtu::{CallSlot, Command, Source, Sources, Ticket};
use skerry_abi::trace::{self, Arrived, Record};
use skerry_abi::{Error, PeId, Selector, packed};

use self::lane::{Anchor, Call, Lane, Sent, Slice, TICK_NANOS, title};
use super::json::{Event, Phase, Track};
use super::names::{Caption, Methods, kernel_message};

/// The viewer's number for the set of vCPUs, and that of the first one's track.
const CPU_TRACKS: u32 = 10_000;
const SYSTEM_CALL: &str = "system call";

pub struct Timeline {
    topology: Topology,
    methods: Methods,
    lanes: Vec<Lane>,
    /// What each vCPU runs, once it has run anything.
    cpus: Vec<Option<(PeId, Slice)>>,
    /// Whether each PE has its own clock, so that only its own records are in the order of time.
    is_virtual: bool,
    time: u64,
    arrows: u64,
    /// What is ready to be written.
    pub events: Vec<Event>,
}

impl Timeline {
    pub fn new(topology: Topology, methods: Methods, is_virtual: bool) -> Self {
        let (mut lanes, mut events) = (Vec::new(), Vec::new());
        for group in topology.group_ids() {
            // To a viewer, 0 stands for no process and no thread.
            let track = |pe: PeId| Track { pid: u32::from(group.0) + 1, tid: u32::from(pe.0) + 1 };
            lanes.extend(topology.pes_of(group).map(|pe| Lane::new(pe, track(pe))));
            let kernel = &mut lanes[topology.kernel_pe(group).index()];
            events.push(title(kernel.track, "process_name", format!("group {group}")));
            events.push(kernel.begin("kernel", 0));
        }
        events.extend((!is_virtual).then(|| title(cpu_track(0), "process_name", "vCPUs".into())));
        Self { topology, methods, lanes, cpus: Vec::new(), is_virtual, time: 0, arrows: 0, events }
    }

    pub fn add(&mut self, Record { time, cpu, event }: Record) {
        self.time = if self.is_virtual { time.0 } else { self.time.max(time.0) };
        match event {
            trace::Event::Issued { pe, registers, payload } if pe.index() < self.lanes.len() => {
                if let Ok(command) = Command::from_registers(registers) {
                    self.issued(pe, command, payload);
                }
            }
            trace::Event::Resumed { pe, result, arrived } if pe.index() < self.lanes.len() => {
                self.switch(cpu.into(), Some(pe));
                self.resumed(pe, Error::unpack(result), arrived);
            }
            _ => self.switch(cpu.into(), None),
        }
    }

    /// Ends what is still open.
    pub fn finish(mut self) -> Vec<Event> {
        (0..self.cpus.len()).for_each(|cpu| self.switch(cpu, None));
        self.lanes.iter_mut().for_each(|lane| lane.end(self.time, &mut self.events));
        self.events
    }

    fn switch(&mut self, cpu: usize, next: Option<PeId>) {
        if self.is_virtual {
            return;
        }
        for new in self.cpus.len()..=cpu {
            self.events.push(title(cpu_track(new), "thread_name", format!("vCPU {new}")));
            self.cpus.push(None);
        }
        if self.cpus[cpu].as_ref().map(|(pe, _)| *pe) == next {
            return;
        }
        let next = next.map(|pe| {
            let name = self.lanes[pe.index()].program.as_ref().map_or("", |program| &program.name);
            let group = pe.index() / usize::from(self.topology.pes_per_group);
            let caption = Caption::plain(&format!("{name}@{group}"));
            (pe, Slice::new(&caption, "running", self.time).with("PE", pe.0))
        });
        if let Some((_, slice)) = std::mem::replace(&mut self.cpus[cpu], next) {
            self.events.push(slice.until(cpu_track(cpu), self.time));
        }
    }

    fn is_kernel(&self, pe: PeId) -> bool {
        pe.index().is_multiple_of(self.topology.pes_per_group.into())
    }

    fn issued(&mut self, pe: PeId, command: Command, payload: &[u8]) {
        let time = self.lanes[pe.index()].advance(self.time);
        let plain = |name, category| Some(Slice::new(&Caption::plain(name), category, time));
        let mut slice = match command {
            Command::Send { endpoint, .. } | Command::SendWait { endpoint, .. } => {
                let sent = self.send(pe, "send", self.caption(pe, None, payload), time);
                self.lanes[pe.index()].messages.entry(endpoint).or_default().push_back(sent);
                None
            }
            Command::Call { endpoint, slot, .. } => {
                let request =
                    self.send(pe, "call", self.caption(pe, Some(endpoint), payload), time);
                let slice = Slice::new(&request.caption, request.category, time);
                let call = Call { request, ticket: None, reply: None };
                self.lanes[pe.index()].calls[slot.index()] = Some(call);
                Some(slice)
            }
            Command::Reply { ticket, .. } | Command::ReplyWait { ticket, .. } => {
                self.reply(pe, ticket, payload, time);
                None
            }
            Command::Wait { sources: Sources::NONE, .. } => plain("sleep", "wait"),
            Command::Wait { .. } => plain("wait for a reply", "wait"),
            Command::Read { .. } => plain("read", "memory"),
            Command::Write { .. } => plain("write", "memory"),
            Command::Clear { .. } => plain("clear", "memory"),
            Command::Control { .. } if self.is_kernel(pe) => self.control(payload, time),
            Command::Log { .. } | Command::Panic { .. } => {
                let note = Slice::new(&Caption::plain(&Caption::of(&command).name), "log", time);
                let note = note.with("text", String::from_utf8_lossy(payload));
                self.events.push(note.into_event(self.lanes[pe.index()].track, Phase::Instant));
                None
            }
            _ => None,
        };
        let lane = &mut self.lanes[pe.index()];
        if awaits_work(lane, command) {
            slice = None;
            let end = time + 4 * TICK_NANOS;
            self.events.extend(lane.work.take().map(|work| work.until(lane.track, end)));
        }
        lane.command = Some((command, slice));
    }

    /// What `pe` sends: one way, or as a call through `endpoint`.
    fn caption(
        &self,
        pe: PeId,
        endpoint: Option<Selector>,
        bytes: &[u8],
    ) -> (Caption, &'static str) {
        match (endpoint, self.methods.name(bytes)) {
            _ if self.is_kernel(pe) => (kernel_message(bytes), "between kernels"),
            (Some(Selector::SYSCALL), _) => (self.methods.system_call(bytes), SYSTEM_CALL),
            (Some(_), Some(method)) => (Caption::plain(method), "method"),
            _ => (Caption::plain("message"), "message"),
        }
    }

    fn send(&mut self, pe: PeId, verb: &str, what: (Caption, &'static str), time: u64) -> Sent {
        let (lane, (caption, category)) = (&self.lanes[pe.index()], what);
        let name = format!("{verb} {}", caption.name);
        Sent { caption, category, from: lane.mark(name, time + 2 * TICK_NANOS, &mut self.events) }
    }

    fn call(&mut self, pe: PeId, slot: CallSlot) -> Option<&mut Call> {
        self.lanes.get_mut(pe.index())?.calls[slot.index()].as_mut()
    }

    fn reply(&mut self, pe: PeId, ticket: Ticket, bytes: &[u8], time: u64) {
        let (caller, slot) = (ticket.caller(), ticket.slot());
        let call = self.call(caller, slot).filter(|call| call.ticket == Some(ticket));
        let Some(request) = call.map(|call| call.request.clone()) else { return };
        let (work, detail) = match request.category {
            SYSTEM_CALL => self.methods.kernel_reply(bytes),
            // A method's reply is an encoded `Result`.
            "method" => {
                (None, bytes.first().map(|&tag| if tag == 0 { "Ok" } else { "Err" }.into()))
            }
            _ => (None, None),
        };
        let category = if work.is_some() { "notice" } else { "reply" };
        let caption = Caption { name: work.map_or(request.caption.name, Into::into), detail };
        let reply = self.send(pe, category, (caption, category), time);
        if let Some(call) = self.call(caller, slot) {
            call.reply = Some(reply);
        }
    }

    fn control(&mut self, bytes: &[u8], time: u64) -> Option<Slice> {
        let control = packed::from_bytes(bytes).ok()?;
        match control {
            Control::Prepare { pe, name, .. } => {
                self.events.push(self.lanes.get_mut(pe.index())?.begin(name.as_str(), time));
            }
            Control::Stop { pe } => self.lanes.get_mut(pe.index())?.end(time, &mut self.events),
            // What the old endpoint sent to a receiver that has gone will never arrive.
            Control::Configure { pe, endpoint, .. } => {
                self.lanes.get_mut(pe.index())?.messages.remove(&endpoint);
            }
            _ => {}
        }
        Some(Slice::new(&Caption::of(&control), "control", time))
    }

    fn resumed(&mut self, pe: PeId, result: skerry_abi::Result<u64>, arrived: Option<Arrived>) {
        let lane = &mut self.lanes[pe.index()];
        let Some((command, slice)) = lane.command.take() else { return };
        let (track, time) = (lane.track, lane.advance(self.time));
        if let (Command::Send { endpoint, .. }, Err(_))
        | (Command::SendWait { endpoint, .. }, Err(skerry_abi::Error::NotSent)) =
            (command, result)
        {
            lane.messages.get_mut(&endpoint).and_then(|queue| queue.pop_back());
        }
        let sent = arrived.and_then(|arrived| self.take_sent(pe, arrived));

        let lane = &mut self.lanes[pe.index()];
        let end = if let Some(mut slice) = slice {
            slice = match (result, &sent) {
                (Err(error), _) => slice.with("error", error.to_string()),
                (_, Some(Sent { caption: Caption { detail: Some(reply), .. }, .. })) => {
                    slice.with("reply", reply.as_str())
                }
                _ if matches!(arrived, Some(Arrived::Failed { .. })) => {
                    slice.with("error", Error::Revoked.to_string())
                }
                (Ok(bytes), _) if slice.category == "memory" => slice.with("bytes", bytes),
                _ => slice,
            };
            self.events.push(slice.until(track, time));
            let Some(sent) = &sent else { return };
            let name = format!("receive {}", sent.caption.name);
            lane.mark(name, time - 2 * TICK_NANOS, &mut self.events)
        } else {
            let Some(arrived) = arrived else { return };
            let earlier = lane.work.replace(match &sent {
                Some(sent) => Slice::new(&sent.caption, sent.category, time),
                None => Slice::new(&Caption::of(&arrived), "arrival", time),
            });
            self.events.extend(earlier.map(|work| work.until(track, time - TICK_NANOS)));
            Anchor { track, time: time + TICK_NANOS }
        };
        if let Some(sent) = sent {
            self.arrow(&sent, end);
        }
    }

    /// The sending of what has arrived at `pe`.
    fn take_sent(&mut self, pe: PeId, arrived: Arrived) -> Option<Sent> {
        let slot = |index: u8| CallSlot::new(index.into());
        match arrived {
            Arrived::Message { sender, endpoint } => self
                .lanes
                .get_mut(sender.index())?
                .messages
                .get_mut(&Selector(endpoint))?
                .pop_front(),
            Arrived::Call { sender, slot: index, ticket } => {
                let call = self.call(sender, slot(index))?;
                call.ticket = Some(Ticket(ticket));
                Some(call.request.clone())
            }
            Arrived::Reply { slot: index } => {
                self.lanes[pe.index()].calls[slot(index).index()].take()?.reply
            }
            _ => None,
        }
    }

    fn arrow(&mut self, sent: &Sent, end: Anchor) {
        self.arrows += 1;
        let id = self.arrows;
        let ends = [(sent.from, Phase::ArrowStart { id }), (end, Phase::ArrowEnd { id, bp: 'e' })];
        for (Anchor { track, time }, phase) in ends {
            let point = Slice::new(&Caption::plain(&sent.caption.name), "arrow", time);
            self.events.push(point.into_event(track, phase));
        }
    }
}

/// Whether a command waits for something new to do, and not for what the work in hand needs.
fn awaits_work(lane: &Lane, command: Command) -> bool {
    let (Command::Call { then: sources, .. }
    | Command::SendWait { then: sources, .. }
    | Command::ReplyWait { then: sources, .. }
    | Command::Wait { sources, .. }) = command
    else {
        return false;
    };
    let is_listening = |call: &Call| call.request.caption.name == "Listen";
    let own_calls =
        lane.calls.iter().enumerate().filter(|(_, call)| !call.as_ref().is_some_and(is_listening));
    let others =
        own_calls.fold(sources, |rest, (slot, _)| rest.without(Source::call(CallSlot::new(slot))));
    !others.is_empty()
}

fn cpu_track(cpu: usize) -> Track {
    Track { pid: CPU_TRACKS, tid: CPU_TRACKS + cpu as u32 }
}
