//! One script for each way in which capability protocols are known to go wrong.
//!
//! The checkers watch every step. A script adds what the programs should see, and proves that it
//! reached the race that it is about.

mod exchange;
mod input;
mod life;
mod revoke;
mod scale;

use skerry_abi::object::{Kind, Limits};
use skerry_abi::syscall::Reply;
use skerry_abi::{GroupId, Note, Result as Replied, Selector};
use skerry_sim::{Failure, Held, Race, Ruling, Run, Service, Shape, Step};

type Outcome = Result<(), Failure>;

/// A selector that setting a scene leaves free.
const SPARE: Selector = Selector(20);
const DONE: Option<Replied<Reply>> = Some(Ok(Reply::Done));
const MOVED: Option<Replied<Reply>> =
    Some(Ok(Reply::Exchanged { moved: Some(Kind::Memory), note: Note::EMPTY }));

/// Plays a script on three kernels with the bounds that boot.
fn play(reaches: &[Race], script: impl FnOnce(&mut Run) -> Ruling) -> Outcome {
    play_on(Shape::shipped(3), reaches, script)
}

fn play_on(shape: Shape, reaches: &[Race], script: impl FnOnce(&mut Run) -> Ruling) -> Outcome {
    let races = Run::script(shape, script)?.tally().races;
    for &race in reaches {
        assert!(races[race] > 0, "never reached: {}", race.text());
    }
    Ok(())
}

/// Starts a service in each of `groups`.
fn services<const N: usize>(run: &mut Run, groups: [u8; N]) -> Ruling<[Service; N]> {
    let mut started = Vec::new();
    for group in groups {
        let vpe = run.spawn(GroupId(group), Limits::NONE)?;
        started.push(run.serve(vpe)?);
    }
    Ok(std::array::from_fn(|position| started[position]))
}

/// A page that the first service allocates, and that each passes on to the next.
fn chain<const N: usize>(run: &mut Run, services: [Service; N]) -> Ruling<[Held; N]> {
    let mut chain = [run.allocate(services[0].vpe)?; N];
    for position in 1..N {
        chain[position] = run.share(chain[position - 1], services[position].vpe)?;
    }
    Ok(chain)
}

fn deliver(run: &mut Run, from: u8, to: u8) -> Ruling {
    let delivered = run.step(Step::Deliver { from: GroupId(from), to: GroupId(to) })?;
    assert!(delivered, "nothing is in flight from kernel {from} to kernel {to}");
    Ok(())
}

/// Runs the kernels until they rest, but for one link.
fn stall(run: &mut Run, from: u8, to: u8) -> Ruling {
    let held = Step::Deliver { from: GroupId(from), to: GroupId(to) };
    while let Some(step) = { run.world().kernel_steps().find(|step| *step != held) } {
        run.step(step)?;
    }
    Ok(())
}

fn works(run: &Run, cap: Held) -> bool {
    run.world().endpoint_works(cap.pe, cap.selector)
}
