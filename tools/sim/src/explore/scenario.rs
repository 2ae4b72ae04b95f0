//! Every small tree of capabilities, with every few operations on it.

use std::fmt;

use anyhow::{Result, ensure};
use skerry_abi::GroupId;

/// How large scenarios get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    pub kernels: u8,
    /// How many operations, kills and deadlines overlap.
    pub operations: usize,
    /// The most capabilities in the tree that they start from.
    pub capabilities: usize,
    /// Whether a service's refusal counts as a kind of operation too.
    pub refusals: bool,
}

/// A capability of the first tree. Each has a VPE of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Node {
    pub parent: Option<usize>,
    pub group: GroupId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Revoke,
    RevokeChildren,
    /// The holder is killed.
    Kill,
    Exchange(Exchange),
}

/// An exchange with a further VPE. Each thing that befalls it counts as one more operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Exchange {
    pub kind: Kind,
    /// The group of the further VPE.
    pub group: GroupId,
    pub partner_killed: bool,
    pub deadline: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Obtain,
    Delegate,
    /// The receiver revokes the capability, perhaps while its selector is still reserved.
    DelegateAndRevoke,
    RefusedObtain,
    RefusedDelegate,
}

impl Operation {
    fn weight(self) -> usize {
        let Self::Exchange(Exchange { kind, partner_killed, deadline, .. }) = self else {
            return 1;
        };
        let extras = [kind == Kind::DelegateAndRevoke, partner_killed, deadline];
        1 + extras.into_iter().filter(|&extra| extra).count()
    }
}

/// A tree, and operations on its capabilities that overlap.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(super) bound: Bound,
    pub(super) tree: Vec<Node>,
    pub(super) operations: Vec<(usize, Operation)>,
}

impl Bound {
    pub fn validate(&self) -> Result<()> {
        for (name, value, most) in [
            ("kernels", self.kernels.into(), 4),
            ("operations", self.operations, 4),
            ("capabilities", self.capabilities, 6),
        ] {
            ensure!((1..=most).contains(&value), "a search takes 1 to {most} {name}, not {value}");
        }
        Ok(())
    }

    /// All scenarios within the bound, those with the same tree together.
    ///
    /// An operation may never start, so each scenario includes those with fewer operations.
    pub fn scenarios(self) -> Vec<Scenario> {
        let mut scenarios = Vec::new();
        for tree in self.trees() {
            let first_unused = tree.iter().map(|node| node.group.0 + 1).max().unwrap_or(0);
            let menu = (0..tree.len()).flat_map(|cap| self.menu().map(move |it| (cap, it)));
            choose(&menu.collect::<Vec<_>>(), self.operations, &mut Vec::new(), &mut |chosen| {
                if self.is_least(chosen, first_unused) {
                    let (tree, operations) = (tree.clone(), chosen.to_vec());
                    scenarios.push(Scenario { bound: self, tree, operations });
                }
            });
        }
        scenarios
    }

    /// Every tree with its children in every order, placed on the groups in every way. Nodes are
    /// numbered depth first, and groups in the order in which they first appear.
    fn trees(self) -> Vec<Vec<Node>> {
        let mut trees = vec![vec![Node { parent: None, group: GroupId(0) }]];
        let mut next = 0;
        while let Some(tree) = trees.get(next).filter(|it| it.len() < self.capabilities).cloned() {
            let groups = tree.iter().map(|node| node.group.0 + 2).max().unwrap_or(0);
            for parent in std::iter::successors(Some(tree.len() - 1), |&node| tree[node].parent) {
                for group in (0..groups.min(self.kernels)).map(GroupId) {
                    trees.push([&tree[..], &[Node { parent: Some(parent), group }]].concat());
                }
            }
            next += 1;
        }
        trees
    }

    /// All that can be done to one capability, sorted.
    fn menu(self) -> impl Iterator<Item = Operation> {
        let mut menu = vec![Operation::Revoke, Operation::RevokeChildren, Operation::Kill];
        let refusals = [Kind::RefusedObtain, Kind::RefusedDelegate].into_iter();
        let kinds = [Kind::Obtain, Kind::Delegate, Kind::DelegateAndRevoke].into_iter();
        for kind in kinds.chain(refusals.filter(|_| self.refusals)) {
            for group in (0..self.kernels).map(GroupId) {
                for [partner_killed, deadline] in
                    [[false; 2], [false, true], [true, false], [true; 2]]
                {
                    menu.push(Operation::Exchange(Exchange {
                        kind,
                        group,
                        partner_killed,
                        deadline,
                    }));
                }
            }
        }
        menu.into_iter()
    }

    /// Whether no swap of two groups that the tree leaves unused gives an earlier scenario.
    fn is_least(self, operations: &[(usize, Operation)], first_unused: u8) -> bool {
        (first_unused + 1..self.kernels).all(|higher| {
            let mut swapped = operations.to_vec();
            for (_, operation) in &mut swapped {
                if let Operation::Exchange(Exchange { group: GroupId(group), .. }) = operation
                    && (higher - 1..=higher).contains(group)
                {
                    *group = 2 * higher - 1 - *group;
                }
            }
            swapped.sort();
            operations <= &swapped[..]
        })
    }
}

/// Calls `found` with each sorted choice from `menu` that has the weight `left`. Repeats are
/// allowed, but a VPE dies only once.
fn choose(
    menu: &[(usize, Operation)],
    left: usize,
    chosen: &mut Vec<(usize, Operation)>,
    found: &mut impl FnMut(&[(usize, Operation)]),
) {
    if left == 0 {
        return found(chosen);
    }
    for (position, &(cap, operation)) in menu.iter().enumerate() {
        if let Some(left) = left.checked_sub(operation.weight()) {
            chosen.push((cap, operation));
            choose(
                &menu[position + usize::from(operation == Operation::Kill)..],
                left,
                chosen,
                found,
            );
            chosen.pop();
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = |cap: usize| char::from(b'A' + cap as u8);
        for (cap, node) in self.tree.iter().enumerate() {
            match node.parent {
                None => write!(f, "A at kernel {}", node.group)?,
                Some(parent) => {
                    write!(f, ", {} under {} at kernel {}", name(cap), name(parent), node.group)?
                }
            }
        }
        for &(cap, operation) in &self.operations {
            let cap = name(cap);
            match operation {
                Operation::Revoke => write!(f, "; revoke {cap}")?,
                Operation::RevokeChildren => write!(f, "; revoke the children of {cap}")?,
                Operation::Kill => write!(f, "; kill the holder of {cap}")?,
                Operation::Exchange(Exchange { kind, group, partner_killed, deadline }) => {
                    let (verb, remark) = match kind {
                        Kind::Obtain => ("obtain", ""),
                        Kind::Delegate => ("delegate", ""),
                        Kind::DelegateAndRevoke => ("delegate", ", revoked there"),
                        Kind::RefusedObtain => ("obtain", ", refused"),
                        Kind::RefusedDelegate => ("delegate", ", refused"),
                    };
                    let killed = if partner_killed { ", whose VPE is killed" } else { "" };
                    let deadline = if deadline { ", with a deadline" } else { "" };
                    write!(f, "; {verb} {cap} into group {group}{killed}{remark}{deadline}")?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ordered_tree_is_placed_in_every_way_once() {
        let bound = Bound { kernels: 3, operations: 1, capabilities: 4, refusals: false };
        let of_size = |size| bound.trees().iter().filter(|tree| tree.len() == size).count();
        // Catalan numbers, times the partitions of the nodes into at most three groups.
        assert_eq!([1, 2, 3, 4].map(of_size), [1, 2, 2 * 5, 5 * 14]);
    }

    #[test]
    fn only_groups_that_the_tree_leaves_unused_are_interchangeable() {
        let count = |capabilities| {
            Bound { kernels: 3, operations: 1, capabilities, refusals: false }.scenarios().len()
        };
        // Three operations alone, and two exchanges with each group that differs.
        let (in_one_group, in_two_groups) = (3 + 2 * 2, 3 + 2 * 3);
        assert_eq!(count(1), in_one_group);
        assert_eq!(count(2) - count(1), 2 * in_one_group + 2 * in_two_groups);
    }
}
