use skerry_abi::syscall::Scope::Whole;
use skerry_abi::syscall::Syscall;
use skerry_sim::Tree;

use super::*;

const SIZE: u32 = 100_000;
/// How many of the revoke's events pass between the bystanders' calls.
const EVENTS_PER_CALL: u64 = 50;

/// Revokes a tree while a VPE in each group goes on making calls, and returns how many events
/// the revoke took.
fn events_to_revoke(tree: Tree, kernels: u8, size: u32) -> Result<u64, Failure> {
    let shape = Tree::room(Shape::shipped(kernels), size);
    let deleted = |run: &Run| run.world().kernels().map(|it| it.traffic.revoked).sum::<u64>();
    let mut events = 0;
    Run::script(shape, |run| {
        let mut bystanders = Vec::new();
        for group in (0..kernels).map(GroupId) {
            let vpe = run.spawn(group, Limits::NONE)?;
            bystanders.push(run.allocate(vpe)?);
        }
        let caps = tree.build(run, size)?;
        assert!(works(run, caps[caps.len() - 1]));
        let (first, mut answered) = (deleted(run), 0);

        run.begin(caps[0].pe, caps[0].revoke(Whole))?;
        while let Some(step) = { run.world().kernel_steps().next() } {
            let before = deleted(run);
            run.step(step)?;
            let most = u64::from(shape.nodes_per_step) + shape.keys_per_message as u64;
            assert!(deleted(run) - before <= most, "one event does unbounded work");
            events += 1;
            for cap in bystanders.iter().filter(|_| events % EVENTS_PER_CALL == 1) {
                run.begin(cap.pe, Syscall::Activate { cap: cap.selector })?;
                assert_eq!(run.reply(cap.pe), DONE);
                answered += u32::from(run.reply(caps[0].pe).is_none());
            }
        }
        assert_eq!((run.reply(caps[0].pe), deleted(run) - first), (DONE, u64::from(size) + 1));
        assert!(answered > 0, "no call was answered during the revoke");
        assert!(!caps.iter().step_by(1000).any(|&cap| works(run, cap)));
        Ok(())
    })?;
    Ok(events)
}

fn check_linear(tree: Tree, kernels: u8) -> Outcome {
    let tenth = events_to_revoke(tree, kernels, SIZE / 10)?;
    let whole = events_to_revoke(tree, kernels, SIZE)?;
    assert!(whole <= 11 * tenth, "{tenth} events for a tenth, but {whole} for the whole");
    Ok(())
}

#[test]
fn a_chain_that_alternates_between_two_kernels_is_revoked_in_linear_steps() -> Outcome {
    check_linear(Tree::Chain, 2)
}

#[test]
fn a_fan_of_remote_children_is_revoked_in_linear_steps() -> Outcome {
    check_linear(Tree::Fan, 2)
}

#[test]
fn a_chain_and_a_fan_in_one_kernel_are_revoked_in_linear_steps() -> Outcome {
    check_linear(Tree::Chain, 1)?;
    check_linear(Tree::Fan, 1)
}
