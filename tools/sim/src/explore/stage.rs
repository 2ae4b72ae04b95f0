//! Sets a scenario up on real kernels, with ordinary system calls.

use skerry_abi::object::{Limits, Narrowing};
use skerry_abi::syscall::{Form, Scope, Syscall, Verdict};
use skerry_abi::{GroupId, Note, Selector, Time};

use super::scenario::{Exchange, Kind, Node, Operation};
use super::{Coverage, Scenario};
use crate::{Failure, Held, Ruling, Run, Service, Shape, Step, Vpe};

/// Where an exchange's further VPE gets its capability. Setting the scene uses lower selectors.
const RECEIVED: Selector = Selector(5);

/// A scenario's tree, built. Scenarios with the same tree can share one.
pub struct Stage {
    run: Run,
    tree: Vec<Node>,
    /// Each group's VPEs have a creator in that group, so that no group is special.
    quotas: Vec<Held>,
    holders: Vec<(Service, Held)>,
}

impl Stage {
    pub fn new(scenario: &Scenario) -> Result<Self, Failure> {
        let (tree, kernels) = (scenario.tree.clone(), scenario.bound.kernels);
        let in_group = |group| tree.iter().filter(|node| node.group == GroupId(group)).count();
        // Beside the scenario's VPEs, a group has its kernel, a creator and perhaps init.
        let vpes = (0..kernels).map(in_group).max().unwrap_or(0) + scenario.bound.operations;
        let shape = Shape { pes_per_group: vpes as u8 + 3, ..Shape::strict(kernels) };

        let (mut quotas, mut holders) = (Vec::new(), Vec::<(Service, Held)>::new());
        let run = Run::script(shape, |run| {
            for group in (0..kernels).map(GroupId) {
                let creator = run.spawn(group, Limits::NONE)?;
                for Held { pe, selector: cap } in [Held::QUOTA, Held::NAMES] {
                    let (vpe, narrowing) = (creator.handle.selector, Narrowing::NONE);
                    let form = Form::Plain;
                    run.perform(pe, Syscall::Give { vpe, cap, into: cap, narrowing, form })?;
                }
                quotas.push(creator.at(Held::QUOTA.selector));
            }
            for &Node { parent, group } in &tree {
                let vpe = run.spawn_from(quotas[group.index()], group, Limits::NONE)?;
                let cap = match parent {
                    None => run.allocate(vpe)?,
                    Some(parent) => run.share(holders[parent].1, vpe)?,
                };
                let service = run.serve(vpe)?;
                run.revoke(service.name, Scope::Whole)?;
                holders.push((service, cap));
            }
            Ok(())
        })?;
        Ok(Self { run, tree, quotas, holders })
    }

    pub fn fits(&self, scenario: &Scenario) -> bool {
        self.tree == scenario.tree
    }

    /// Visits every state of a scenario that [fits](Stage::fits).
    pub fn explore(&self, scenario: &Scenario) -> Result<Coverage, Failure> {
        let (mut run, mut threads) = (self.run.clone(), Vec::new());
        match self.cast(scenario, &mut run, &mut threads) {
            Ok(()) => run.explore(&threads),
            Err(violation) => Err(Failure::new(violation, run.trace, &[])),
        }
    }

    fn cast(&self, scenario: &Scenario, run: &mut Run, threads: &mut Vec<Vec<Step>>) -> Ruling {
        let mut needless: Vec<_> = self.holders.iter().map(|(service, _)| service.gate).collect();
        for &(cap, operation) in &scenario.operations {
            let (service, cap) = self.holders[cap];
            let step = match operation {
                Operation::Revoke => Step::Call(cap.pe, cap.revoke(Scope::Whole)),
                Operation::RevokeChildren => Step::Call(cap.pe, cap.revoke(Scope::Children)),
                Operation::Kill => Step::Crash(cap.pe),
                Operation::Exchange(exchange @ Exchange { kind, group, .. }) => {
                    let partner =
                        run.spawn_from(self.quotas[group.index()], group, Limits::NONE)?;
                    threads.extend(exchange.partner_killed.then(|| vec![Step::Crash(partner.pe)]));
                    threads.push(if let Kind::Obtain | Kind::RefusedObtain = kind {
                        needless.retain(|&gate| gate != service.gate);
                        obtain(run, exchange, cap, partner)?
                    } else {
                        delegate(run, exchange, service.vpe, cap, partner)?
                    });
                    continue;
                }
            };
            threads.push(vec![step]);
        }
        needless.into_iter().try_for_each(|gate| run.revoke(gate, Scope::Whole))
    }
}

fn obtain(run: &mut Run, exchange: Exchange, cap: Held, partner: Vpe) -> Ruling<Vec<Step>> {
    let call = Syscall::Obtain {
        via: run.introduce(partner, cap.pe)?.selector,
        group: Some(run.world().group_of(cap.pe)),
        into: RECEIVED,
        activate: true,
        note: Note::EMPTY,
        deadline: exchange.deadline.then_some(Time::ZERO),
    };
    let verdict = if exchange.kind == Kind::Obtain { cap.give() } else { Verdict::Decline };
    Ok(vec![Step::Call(partner.pe, call), Step::answer(cap.pe, partner.pe, verdict)])
}

fn delegate(
    run: &mut Run,
    exchange: Exchange,
    holder: Vpe,
    cap: Held,
    partner: Vpe,
) -> Ruling<Vec<Step>> {
    let service = run.serve(partner)?;
    let session = run.connect(holder, service)?;
    run.revoke(service.name, Scope::Whole)?;
    run.revoke(service.instance, Scope::Whole)?;

    let call = session.delegate(cap.selector, exchange.deadline.then_some(Time::ZERO));
    let verdict = match exchange.kind {
        Kind::RefusedDelegate => Verdict::Decline,
        _ => Verdict::Accept { into: RECEIVED },
    };
    let mut steps = vec![Step::Call(cap.pe, call), Step::answer(partner.pe, cap.pe, verdict)];
    if exchange.kind == Kind::DelegateAndRevoke {
        steps.push(Step::Call(partner.pe, partner.at(RECEIVED).revoke(Scope::Whole)));
    }
    Ok(steps)
}
