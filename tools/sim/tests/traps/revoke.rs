use skerry_abi::object::Narrowing;
use skerry_abi::syscall::Scope::{Children, Whole};
use skerry_abi::syscall::Syscall;

use super::*;

fn derive(run: &mut Run, cap: Held) -> Ruling<Held> {
    let (from, narrowing) = (cap.selector, Narrowing::NONE);
    let child = run.create(cap.pe, |into| Syscall::Derive { from, into, narrowing })?;
    run.perform(cap.pe, Syscall::Activate { cap: child.selector })?;
    Ok(child)
}

#[test]
fn revokes_cross_with_both_windows_full() -> Outcome {
    let shape = Shape { keys_per_message: 1, ..Shape::shipped(2) };
    play_on(shape, &[Race::RevokesCross], |run| {
        let [a, b] = services(run, [0, 1])?;
        let roots = [run.allocate(a.vpe)?, run.allocate(b.vpe)?];
        let mut children = Vec::new();
        for _ in 0..2 * shape.window {
            children.extend([run.share(roots[0], b.vpe)?, run.share(roots[1], a.vpe)?]);
        }
        roots.iter().try_for_each(|root| run.begin(root.pe, root.revoke(Whole)))?;
        run.settle()?;
        assert_eq!(roots.map(|root| run.reply(root.pe)), [DONE; 2]);
        assert!(!children.iter().any(|&child| works(run, child)));
        Ok(())
    })
}

#[test]
fn a_local_child_waits_for_both_its_remote_children() -> Outcome {
    play(&[Race::TwoRemoteChildren], |run| {
        let [a, b, c] = services(run, [0, 1, 2])?;
        let root = run.allocate(a.vpe)?;
        let local = derive(run, root)?;
        let remote = [run.share(local, b.vpe)?, run.share(local, c.vpe)?];
        run.begin(root.pe, root.revoke(Whole))?;
        stall(run, 0, 2)?;
        assert_eq!((remote.map(|it| works(run, it)), run.reply(root.pe)), ([false, true], None));
        run.settle()?;
        assert_eq!((works(run, remote[1]), run.reply(root.pe)), (false, DONE));
        Ok(())
    })
}

#[test]
fn two_and_three_revokes_overlap_on_a_chain_in_every_order() -> Outcome {
    let mut threads = Vec::new();
    let run = Run::script(Shape::strict(3), |run| {
        let holders = services(run, [0, 1, 2, 0])?;
        // The last capability gives the third revoke something to wait for.
        let [a, b, c, _] = chain(run, holders)?;
        threads.extend([a, b, c].map(|cap| vec![Step::Call(cap.pe, cap.revoke(Whole))]));
        Ok(())
    })?;
    let races = run.explore(&threads)?.races;
    for race in [Race::RevokeRevoke, Race::ThreeRevokes, Race::ParentAfterChild] {
        assert!(races[race] > 0, "never reached: {}", race.text());
    }
    Ok(())
}

#[test]
fn a_parent_is_revoked_while_its_childs_revoke_waits() -> Outcome {
    play(&[Race::ParentAfterChild], |run| {
        let holders = services(run, [0, 1, 2])?;
        let [a, b, c] = chain(run, holders)?;
        run.begin(b.pe, b.revoke(Whole))?;
        run.begin(a.pe, a.revoke(Whole))?;
        stall(run, 1, 2)?;
        assert_eq!((run.reply(a.pe), run.reply(b.pe), works(run, c)), (None, None, true));
        run.settle()?;
        assert_eq!((run.reply(a.pe), run.reply(b.pe), works(run, c)), (DONE, DONE, false));
        Ok(())
    })
}

#[test]
fn a_late_revoke_spares_the_next_capability_at_its_selector() -> Outcome {
    play(&[Race::LateRevoke], |run| {
        let holders = services(run, [0, 1])?;
        let [a, b] = chain(run, holders)?;
        run.begin(a.pe, a.revoke(Whole))?;
        run.begin(b.pe, b.revoke(Whole))?;
        run.begin(b.pe, Syscall::Allocate { into: b.selector, bytes: 1 })?;
        run.begin(b.pe, Syscall::Activate { cap: b.selector })?;
        run.settle()?;
        assert_eq!((run.reply(a.pe), works(run, b)), (DONE, true));
        Ok(())
    })
}

#[test]
fn a_capability_on_two_endpoints_loses_both() -> Outcome {
    play(&[], |run| {
        let holders = services(run, [0, 1])?;
        let [a, first] = chain(run, holders)?;
        let second = derive(run, first)?;
        run.perform(first.pe, Syscall::Activate { cap: first.selector })?;
        assert_eq!([first, second].map(|cap| works(run, cap)), [true; 2]);
        run.revoke(a, Whole)?;
        assert_eq!([first, second].map(|cap| works(run, cap)), [false; 2]);
        Ok(())
    })
}

#[test]
fn a_root_outlives_its_children_and_can_have_more() -> Outcome {
    play(&[], |run| {
        let [a, b] = services(run, [0, 1])?;
        let root = run.allocate(a.vpe)?;
        for _ in 0..2 {
            let children = [derive(run, root)?, run.share(root, b.vpe)?];
            run.begin(root.pe, root.revoke(Children))?;
            assert_eq!((works(run, root), run.reply(root.pe)), (true, None));
            run.settle()?;
            assert_eq!((works(run, root), run.reply(root.pe)), (true, DONE));
            assert_eq!(children.map(|child| works(run, child)), [false; 2]);
        }
        Ok(())
    })
}

#[test]
fn a_sleeping_client_wakes_when_its_send_gate_is_revoked() -> Outcome {
    play(&[Race::SleeperRevoked], |run| {
        let [server, client] = services(run, [0, 1])?;
        let session = run.connect(client.vpe, server)?;
        run.step(Step::Send(session.pe, session.selector))?;
        assert!(!run.world().is_running(session.pe));
        run.revoke(server.gate, Children)?;
        assert!(run.world().is_running(session.pe));
        Ok(())
    })
}

#[test]
fn a_late_reply_does_not_end_the_next_call_on_its_endpoint() -> Outcome {
    play(&[], |run| {
        let [server, client] = services(run, [0, 1])?;
        let old = run.connect(client.vpe, server)?;
        run.step(Step::Send(old.pe, old.selector))?;
        let parent = run.world().capability(old.pe, old.selector).and_then(|cap| cap.parent);
        let served = run.world().capabilities().find(|cap| Some(cap.key) == parent);
        run.revoke(server.vpe.at(served.and_then(|cap| cap.selector).unwrap()), Whole)?;

        assert_eq!(run.connect(client.vpe, server)?, old);
        run.step(Step::Send(old.pe, old.selector))?;
        for awake in [false, true] {
            assert!(run.step(Step::Reply(server.gate.pe, server.gate.selector))?);
            assert_eq!(run.world().is_running(old.pe), awake);
        }
        Ok(())
    })
}
