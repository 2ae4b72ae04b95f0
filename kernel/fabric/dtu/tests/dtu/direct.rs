//! Wherever a direct command applies it does what the general one does, and elsewhere nothing.

use fastrand::Rng;
use skerry_abi::dtu::{Mailbox, Ticket};
use skerry_dtu::direct;

use super::*;

const PES: [PeId; 4] = [SERVER, A, B, C];

#[derive(Clone, Copy)]
enum Kind {
    Call,
    SendWait,
    ReplyWait,
}

/// Issues a random command of `kind` both ways, and returns whether the direct one applied.
fn compare(model: &mut Model, rng: &mut Rng, pe: PeId, kind: Kind, tickets: &[Ticket]) -> bool {
    let mailbox = if rng.bool() { Main } else { Mailbox::Spare };
    let payload = model.write(pe, mailbox, &b"up to ten."[..rng.usize(..=10)]);
    let (slot, then) = (CallSlot::new(rng.usize(..2)), sources(rng, pe));
    let endpoint = if rng.u8(..20) == 0 { Selector(rng.u32(..200)) } else { GATE };
    let ticket = *rng.choice(tickets.iter().rev().take(4)).unwrap_or(&Ticket(0));

    let mut twin = model.clone();
    let receiver = match kind {
        Kind::Call => direct::call(&mut twin, pe, endpoint, payload, slot, then),
        Kind::SendWait => direct::send_wait(&mut twin, pe, endpoint, payload, then),
        Kind::ReplyWait => direct::reply_wait(&mut twin, pe, ticket, payload, then),
    };
    if receiver.is_none() {
        assert_eq!(twin, *model);
    }
    let progress = match kind {
        Kind::Call => dtu::call(model, pe, endpoint, payload, slot, then, Block),
        Kind::SendWait => dtu::send_wait(model, pe, endpoint, payload, then, Block),
        Kind::ReplyWait => dtu::reply_wait(model, pe, ticket, payload, then, Block),
    };
    let Some(receiver) = receiver else { return false };
    twin.wake(receiver, Ok(()));
    assert_eq!((progress, &twin), (Ok(Blocked), &*model));
    true
}

fn sources(rng: &mut Rng, pe: PeId) -> Sources {
    let replies = REPLY | Source::call(CallSlot::new(1));
    let odd = [Sources::NONE, REPLY, INCOMING, Sources::of(Source::CREDIT)];
    match rng.u8(..4) {
        0 => odd[rng.usize(..odd.len())],
        _ if pe == SERVER => INCOMING,
        _ => replies,
    }
}

#[test]
fn direct_commands_agree_with_the_general_ones() {
    let mut applied = [0; 3];
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let (mut bench, mut tickets) = (Bench::new(rng.u16(1..3), rng.u8(1..3)), Vec::new());
        for _ in 0..200 {
            let (model, pe) = (&mut bench.0, PES[rng.usize(..PES.len())]);
            model.woken.clear();
            let arrived = [Main, Mailbox::Spare].map(|mailbox| model.read(SERVER, mailbox));
            let calls = arrived.into_iter().flatten().filter(|(it, _)| it.arrival == Arrival::Call);
            tickets.extend(calls.map(|(header, _)| header.ticket));
            match rng.u8(..24) {
                0 => _ = dtu::end_wait(model, pe, Error::TimedOut),
                1 if pe != SERVER => bench.bind_sender(pe, rng.u8(1..3)),
                2 if seed % 4 == 0 => bench.bind_receiver(Generation(rng.u32(1..3)), 2),
                _ if !model.dtu(pe).is_running() => {}
                3 => model.dtu(pe).set_alerts(sources(rng, pe)),
                4 => _ = dtu::fetch(model, pe, Main, GATE),
                5 | 6 => _ = dtu::acknowledge(model, pe, GATE),
                7 => _ = bench.send(pe, b"", Fail),
                8..12 => _ = dtu::wait(model, pe, Main, sources(rng, pe), Block),
                other => {
                    let kind = match other {
                        12 | 13 => Kind::SendWait,
                        _ if pe == SERVER || other == 14 => Kind::ReplyWait,
                        _ => Kind::Call,
                    };
                    applied[kind as usize] += u32::from(compare(model, rng, pe, kind, &tickets));
                }
            }
        }
    }
    assert!(applied.iter().all(|&count| count >= 20), "too few were direct: {applied:?}");
}
