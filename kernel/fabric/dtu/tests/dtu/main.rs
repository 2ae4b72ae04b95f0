//! The DTU's rules, one test each. PE 0 receives; the others send to it.

mod direct;

use skerry_abi::control::{Binding, PePages, Slots};
use skerry_abi::dtu::{Arrival, CallSlot, Header, Mailbox::Main, Source, Sources};
use skerry_abi::object::{Channel, Gate};
use skerry_abi::{
    Error, Generation, Label, PeId, PhysAddr, Region, Result, Rights, Selector, Span,
};
use skerry_dtu::Patience::{Block, Fail};
use skerry_dtu::Progress::{Blocked, Done};
use skerry_dtu::model::Model;
use skerry_dtu::{self as dtu, Machine, Patience, Progress, Table, Target};

const SERVER: PeId = PeId(0);
const A: PeId = PeId(1);
const B: PeId = PeId(2);
const C: PeId = PeId(3);
const GATE: Selector = Selector(1);
const INCOMING: Sources = Sources::of(Source::endpoint(1));
const SLOT: CallSlot = CallSlot::new(0);
const REPLY: Sources = Sources::of(Source::call(SLOT));

struct Bench(Model);

impl Bench {
    fn new(slots: u16, credits: u8) -> Self {
        let mut bench = Self(Model::default());
        [SERVER, A, B, C].into_iter().for_each(|pe| bench.boot(pe));
        bench.bind_receiver(Generation(1), slots);
        [A, B, C].into_iter().for_each(|pe| bench.bind_sender(pe, credits));
        bench
    }

    fn boot(&mut self, pe: PeId) {
        dtu::prepare(&mut self.0, pe, PePages(PhysAddr(u64::from(pe.0 + 1) << 20))).unwrap();
        dtu::start(&mut self.0, pe).unwrap();
    }

    fn bind_receiver(&mut self, generation: Generation, count: u16) {
        let slots = Slots { base: PhysAddr(1 << 30), count, max_message_bytes: 8 };
        dtu::configure(&mut self.0, SERVER, GATE, Binding::Receive { generation, slots }).unwrap();
    }

    fn bind_sender(&mut self, pe: PeId, credits: u8) {
        let gate =
            Gate { pe: SERVER, endpoint: 1, generation: Generation(1), max_message_bytes: 8 };
        let channel = Channel { gate, label: Label(u64::from(pe.0) * 100), credits };
        dtu::configure(&mut self.0, pe, GATE, Binding::Send(channel)).unwrap();
    }

    fn send(&mut self, pe: PeId, bytes: &[u8], patience: Patience) -> Result<Progress> {
        let payload = self.0.write(pe, Main, bytes);
        dtu::send(&mut self.0, pe, GATE, payload, patience)
    }

    fn call(&mut self, pe: PeId, then: Sources) -> Result<Progress> {
        let payload = self.0.write(pe, Main, b"ask");
        dtu::call(&mut self.0, pe, GATE, payload, SLOT, then, Block)
    }

    fn reply(&mut self, from: PeId, request: Header) -> Result<()> {
        let payload = self.0.write(from, Main, b"answer");
        dtu::reply(&mut self.0, from, request.ticket, payload)
    }

    fn take(&mut self, pe: PeId, sources: Sources) -> (Header, Vec<u8>) {
        assert_eq!(dtu::wait(&mut self.0, pe, Main, sources, Fail), Ok(Done));
        self.0.read(pe, Main).unwrap()
    }

    fn woken(&mut self) -> Vec<(PeId, Result<()>)> {
        std::mem::take(&mut self.0.woken)
    }
}

#[test]
fn a_waiting_receiver_gets_the_message_with_the_senders_label() {
    let mut bench = Bench::new(1, 1);
    assert_eq!(dtu::wait(&mut bench.0, SERVER, Main, INCOMING, Block), Ok(Blocked));
    assert_eq!(bench.send(B, b"too long!", Fail), Err(Error::MessageTooLong));
    assert_eq!(bench.send(B, b"hi", Fail), Ok(Done));
    assert_eq!(bench.woken(), [(SERVER, Ok(()))]);
    let (header, bytes) = bench.0.read(SERVER, Main).unwrap();
    assert_eq!((header.label, header.sender, &*bytes), (Label(200), B, &b"hi"[..]));
}

#[test]
fn senders_wait_their_turn_and_may_give_it_up() {
    for quitter in [A, B, C] {
        let mut bench = Bench::new(1, 2);
        assert_eq!(bench.send(A, b"first", Block), Ok(Done));
        for pe in [A, B, C] {
            assert_eq!(bench.send(pe, b"more", Block), Ok(Blocked));
        }
        assert!(dtu::end_wait(&mut bench.0, quitter, Error::TimedOut));
        assert_eq!(bench.woken(), [(quitter, Err(Error::NotSent))]);
        assert_eq!(bench.send(quitter, b"again", Block), Ok(Blocked));

        let order = [(); 4].map(|()| bench.take(SERVER, INCOMING).0.sender);
        let stayed = [A, B, C].into_iter().filter(|&pe| pe != quitter);
        assert_eq!(
            order.to_vec(),
            [A].into_iter().chain(stayed).chain([quitter]).collect::<Vec<_>>()
        );
    }
}

#[test]
fn messages_keep_their_order_round_the_ring() {
    let mut bench = Bench::new(3, 3);
    assert_eq!(bench.send(A, &[0], Fail), Ok(Done));
    for number in 1..10 {
        assert_eq!(bench.send(A, &[number], Fail), Ok(Done));
        assert_eq!(bench.take(SERVER, INCOMING).1, [number - 1]);
    }
}

#[test]
fn a_one_way_credit_returns_with_the_acknowledgement() {
    let mut bench = Bench::new(4, 1);
    assert_eq!(bench.send(A, b"1", Fail), Ok(Done));
    dtu::fetch(&mut bench.0, SERVER, Main, GATE).unwrap();
    assert_eq!(bench.send(A, b"2", Fail), Err(Error::NotSent));
    dtu::acknowledge(&mut bench.0, SERVER, GATE).unwrap();
    assert_eq!(bench.take(A, Sources::of(Source::CREDIT)).0.arrival, Arrival::Signal);
    assert_eq!(bench.send(A, b"2", Fail), Ok(Done));
    assert_eq!(dtu::acknowledge(&mut bench.0, SERVER, GATE), Err(Error::NoMessage));
}

#[test]
fn a_calls_credit_returns_with_the_reply() {
    let mut bench = Bench::new(4, 1);
    assert_eq!(bench.call(A, Sources::NONE), Ok(Done));
    let (request, _) = bench.take(SERVER, INCOMING);
    assert_eq!(bench.send(A, b"next", Block), Ok(Blocked));
    bench.reply(SERVER, request).unwrap();
    assert_eq!(bench.woken(), [(A, Ok(()))]);
    assert_eq!(bench.take(A, REPLY).1, b"answer");
    assert_eq!(bench.take(SERVER, INCOMING).1, b"next");
}

#[test]
fn a_reply_right_works_once_and_only_for_its_receiver() {
    let mut bench = Bench::new(1, 1);
    assert_eq!(bench.call(A, REPLY), Ok(Blocked));
    let (request, _) = bench.take(SERVER, INCOMING);
    assert_eq!(bench.reply(B, request), Err(Error::NoCaller));
    assert_eq!(bench.reply(SERVER, request), Ok(()));
    assert_eq!(bench.call(A, REPLY), Ok(Blocked));
    assert_eq!(bench.reply(SERVER, request), Err(Error::NoCaller));
}

#[test]
fn a_late_reply_misses_the_next_user_of_the_pe() {
    let mut bench = Bench::new(2, 1);
    assert_eq!(bench.call(A, REPLY), Ok(Blocked));
    let (request, _) = bench.take(SERVER, INCOMING);
    dtu::stop(&mut bench.0, A);
    dtu::reset(&mut bench.0, A).unwrap();
    bench.boot(A);
    bench.bind_sender(A, 1);
    assert_eq!(bench.call(A, REPLY), Ok(Blocked));
    assert_eq!(bench.reply(SERVER, request), Err(Error::NoCaller));
}

#[test]
fn a_late_credit_or_message_misses_the_next_user_of_the_endpoint() {
    let mut bench = Bench::new(4, 1);
    assert_eq!(bench.send(A, b"old", Fail), Ok(Done));
    bench.bind_sender(A, 1);
    assert_eq!(bench.send(A, b"new", Fail), Ok(Done));
    bench.take(SERVER, INCOMING);
    assert_eq!(bench.send(A, b"extra", Fail), Err(Error::NotSent));

    bench.bind_receiver(Generation(2), 4);
    assert_eq!(bench.send(B, b"late", Fail), Err(Error::PeerGone));
}

#[test]
fn invalidation_wakes_everyone_who_waits_on_the_endpoint() {
    let mut bench = Bench::new(1, 1);
    assert_eq!(bench.call(A, REPLY), Ok(Blocked));
    assert_eq!(bench.send(B, b"b", Block), Ok(Blocked));
    assert_eq!(bench.send(C, b"c", Block), Ok(Blocked));
    for pe in [A, C, SERVER] {
        dtu::invalidate(&mut bench.0, pe, GATE).unwrap();
    }
    assert_eq!(bench.woken(), [(A, Ok(())), (C, Err(Error::Revoked)), (B, Err(Error::PeerGone))]);
    assert_eq!(bench.0.read(A, Main).unwrap().0.arrival, Arrival::Failed);
    assert_eq!(dtu::wait(&mut bench.0, SERVER, Main, INCOMING, Block), Err(Error::Inactive));
}

#[test]
fn an_armed_source_interrupts_any_wait() {
    let mut bench = Bench::new(1, 1);
    bench.0.dtu(SERVER).set_alerts(INCOMING);
    assert_eq!(dtu::wait(&mut bench.0, SERVER, Main, Sources::NONE, Block), Ok(Blocked));
    assert_eq!(bench.send(A, b"wake", Fail), Ok(Done));
    assert_eq!(bench.woken(), [(SERVER, Err(Error::Interrupted))]);
    assert!(bench.0.dtu(SERVER).is_alerted());
}

#[test]
fn memory_access_is_bounded_and_survives_a_larger_table() {
    let mut bench = Bench::new(1, 1);
    let (endpoint, region) = (Selector(9), Region::dram(Span::new(1000, 10)));
    dtu::configure(&mut bench.0, A, endpoint, Binding::Memory { region, rights: Rights::READ })
        .unwrap();
    dtu::grow(&mut bench.0, A, Table { base: PhysAddr(1 << 31), count: 512 }).unwrap();

    let mut access =
        |start, len, rights| dtu::target(&mut bench.0, A, endpoint, Span::new(start, len), rights);
    assert_eq!(access(4, 6, Rights::READ), Ok(Target::Memory(Region::dram(Span::new(1004, 6)))));
    assert_eq!(access(4, u64::MAX, Rights::READ), Err(Error::OutOfRange));
    assert_eq!(access(0, 1, Rights::WRITE), Err(Error::MissingRight));
}
