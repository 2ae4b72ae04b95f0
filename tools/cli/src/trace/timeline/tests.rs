use skerry_abi::Time;
use skerry_abi::dtu::{Mailbox, Payload};

use super::*;

const CLIENT: PeId = PeId(1);
const SERVER: PeId = PeId(5);
const PAYLOAD: Payload = Payload { mailbox: Mailbox::Main, len: 4 };
const GATE: Sources = Sources::of(Source::endpoint(1));
const SLOT: CallSlot = CallSlot::new(2);
const WAIT: Command =
    Command::Wait { mailbox: Mailbox::Main, sources: GATE, deadline: Time::NEVER };

/// Two groups of four PEs, and a clock that moves on a microsecond with each record.
struct Rig(Timeline);

impl Rig {
    fn new() -> Self {
        let topology = Topology { groups: 2, pes_per_group: 4 };
        Self(Timeline::new(topology, Methods::parse("77 Board::post\n"), false))
    }

    fn add(&mut self, event: trace::Event) {
        self.0.add(Record { time: Time(self.0.time + 1000), cpu: 0, event });
    }

    fn issue(&mut self, pe: PeId, command: Command, payload: &[u8]) {
        self.add(trace::Event::Issued { pe, registers: command.to_registers(), payload });
    }

    fn resume(&mut self, pe: PeId, result: skerry_abi::Result<u64>, arrived: Option<Arrived>) {
        self.add(trace::Event::Resumed { pe, result: Error::pack(result), arrived });
    }

    /// Each arrow's name, and the PE and the microsecond of both its ends.
    fn arrows(&self) -> Vec<(&str, [(u32, u64); 2])> {
        let ends: Vec<_> = self.0.events.iter().filter(|event| event.cat == "arrow").collect();
        let place = |event: &Event| (event.track.tid - 1, (event.ts + 500) / 1000);
        ends.chunks(2).map(|pair| (&*pair[0].name, [place(pair[0]), place(pair[1])])).collect()
    }
}

#[test]
fn a_call_is_a_slice_on_both_sides_with_an_arrow_each_way() {
    let (mut rig, ticket) = (Rig::new(), Ticket::for_call(CLIENT, SLOT, 9));
    let (then, deadline) = (Sources::of(Source::call(SLOT)), Time::NEVER);
    rig.issue(SERVER, WAIT, &[]);
    let call =
        Command::Call { endpoint: Selector(60), payload: PAYLOAD, slot: SLOT, then, deadline };
    rig.issue(CLIENT, call, &77_u32.to_le_bytes());
    rig.resume(SERVER, Ok(0), Some(Arrived::Call { sender: CLIENT, slot: 2, ticket: ticket.0 }));
    rig.issue(SERVER, Command::ReplyWait { ticket, payload: PAYLOAD, then: GATE, deadline }, &[1]);
    rig.resume(CLIENT, Ok(0), Some(Arrived::Reply { slot: 2 }));

    assert_eq!(
        rig.arrows(),
        [("Board::post", [(1, 2), (5, 3)]), ("Board::post", [(5, 4), (1, 5)])]
    );
    let slices: Vec<_> = rig.0.events.iter().filter(|event| event.cat == "method").collect();
    let spans: Vec<_> = slices.iter().map(|it| (it.track.tid - 1, it.ts, it.phase)).collect();
    assert_eq!(
        spans,
        [(5, 3000, Phase::Slice { dur: 1016 }), (1, 2000, Phase::Slice { dur: 3000 })]
    );
    assert_eq!(slices[1].args["reply"], "Err");
}

#[test]
fn a_message_that_was_not_sent_gets_no_arrow() {
    let mut rig = Rig::new();
    let send = Command::Send { endpoint: Selector(60), payload: PAYLOAD, deadline: Time::ZERO };
    for result in [Ok(0), Err(Error::NotSent), Ok(0)] {
        rig.issue(CLIENT, send, &[]);
        rig.resume(CLIENT, result, None);
    }
    for _ in 0..2 {
        rig.issue(SERVER, WAIT, &[]);
        rig.resume(SERVER, Ok(0), Some(Arrived::Message { sender: CLIENT, endpoint: 60 }));
    }
    assert_eq!(rig.arrows(), [("message", [(1, 1), (5, 8)]), ("message", [(1, 5), (5, 10)])]);
}

#[test]
fn only_a_kernel_names_a_track_and_made_up_tickets_lead_nowhere() {
    let mut rig = Rig::new();
    let name = skerry_abi::ProgramName::new("board");
    let prepare = Control::Prepare { pe: SERVER, pages: Default::default(), name };
    let prepare: Vec<_> = skerry_abi::packed::to_bytes(&prepare).collect();
    let is_titled = |rig: &Rig| {
        rig.0.events.iter().any(|it| it.args.get("name").is_some_and(|name| name == "PE 5: board"))
    };

    rig.issue(CLIENT, Command::Control { payload: PAYLOAD }, &prepare);
    rig.issue(CLIENT, Command::Reply { ticket: Ticket(u64::MAX), payload: PAYLOAD }, &[]);
    assert!(!is_titled(&rig) && rig.arrows().is_empty());
    rig.issue(PeId(4), Command::Control { payload: PAYLOAD }, &prepare);
    assert!(is_titled(&rig));
}
