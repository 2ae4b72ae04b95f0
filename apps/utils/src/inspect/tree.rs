//! Draws capabilities as the forest that their parent links make, across kernels.
//!
//! Programs control its depth, so nothing here recurses and indentation has an end. Listings are
//! not atomic, so a capability whose parent is missing is drawn as a root that says so.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display};

use skerry::abi::inspect::CapabilityInfo;
use skerry::abi::object::Object;
use skerry::abi::{Key, Space, Span};

use super::census::Census;
use crate::table::Size;

/// Below this depth, lines give their depth as a number.
const MAX_INDENT: usize = 16;

pub struct Tree<'a> {
    pub census: &'a Census,
    /// By [`NameId`](skerry::abi::NameId).
    service_names: &'a [String],
    /// In depth-first order, so a parent comes before its children.
    nodes: Vec<Node>,
}

struct Node {
    capability: CapabilityInfo,
    /// A position in `nodes`.
    parent: Option<usize>,
    depth: usize,
    shown: bool,
}

impl<'a> Tree<'a> {
    pub fn new(
        census: &'a Census,
        service_names: &'a [String],
        mut capabilities: Vec<CapabilityInfo>,
    ) -> Self {
        let order = |key: Key| (key.pe(), key.object());
        capabilities.sort_unstable_by_key(|capability| order(capability.key));
        capabilities.dedup_by_key(|capability| capability.key);
        let position =
            |key| capabilities.binary_search_by_key(&order(key), |other| order(other.key)).ok();
        let mut edges: Vec<(Option<usize>, usize)> = capabilities
            .iter()
            .map(|capability| capability.parent.and_then(position))
            .zip(0..)
            .collect();
        edges.sort_unstable();
        let children = |parent| {
            let start = edges.partition_point(|edge| edge.0 < parent);
            edges[start..edges.partition_point(|edge| edge.0 <= parent)]
                .iter()
                .rev()
                .map(|edge| edge.1)
        };

        let mut nodes: Vec<Node> = Vec::with_capacity(capabilities.len());
        let mut unvisited: Vec<(usize, Option<usize>)> =
            children(None).map(|root| (root, None)).collect();
        while let Some((next, parent)) = unvisited.pop() {
            unvisited.extend(children(Some(next)).map(|child| (child, Some(nodes.len()))));
            let depth = parent.map_or(0, |parent| nodes[parent].depth + 1);
            nodes.push(Node { capability: capabilities[next], parent, depth, shown: true });
        }
        Self { census, service_names, nodes }
    }

    /// Shows only the `wanted` capabilities, their ancestors and their descendants.
    pub fn focus(&mut self, wanted: impl Fn(&CapabilityInfo) -> bool) {
        for index in 0..self.nodes.len() {
            let Node { capability, parent, .. } = &self.nodes[index];
            self.nodes[index].shown =
                wanted(capability) || parent.is_some_and(|parent| self.nodes[parent].shown);
        }
        for index in (0..self.nodes.len()).rev() {
            if let Node { shown: true, parent: Some(parent), .. } = self.nodes[index] {
                self.nodes[parent].shown = true;
            }
        }
    }

    /// Parents come before their children.
    pub fn shown(&self) -> impl Iterator<Item = &CapabilityInfo> {
        self.nodes.iter().filter(|node| node.shown).map(|node| &node.capability)
    }

    fn line(&self, f: &mut fmt::Formatter, node: &Node) -> fmt::Result {
        let CapabilityInfo { key, parent, holder, object, rights, revoking, .. } = node.capability;
        write!(f, "{}  {}", self.census.name_of(holder), object.kind())?;
        self.object(f, object)?;
        write!(f, "  {rights}  [{key}]")?;
        if let Some(parent) = parent {
            let (from, to) = (self.census.group_of(parent.pe()), self.census.group_of(key.pe()));
            if from != to {
                write!(f, "  kernel {from} → {to}")?;
            }
            if node.parent.is_none() {
                write!(f, "  (its parent [{parent}] was not listed)")?;
            }
        }
        f.write_str(if revoking { "  (being revoked)\n" } else { "\n" })
    }

    /// What tells an object from others of its kind, after a space.
    pub fn object(&self, f: &mut dyn fmt::Write, object: Object) -> fmt::Result {
        let last = |span: Span| span.start.saturating_add(span.len.saturating_sub(1));
        match object {
            Object::Vpe(id) => write!(f, " {}", self.census.name_of(id)),
            Object::Memory(region) if region.space != Space::Dram => {
                let space = format!("{:?}", region.space).to_ascii_lowercase();
                write!(f, " {} at {:#x} in {space}", Size(region.span.len), region.span.start)
            }
            Object::Memory(skerry::abi::Region { span, .. }) | Object::Mapping(span) => {
                write!(f, " {} at {:#x}", Size(span.len), span.start)
            }
            Object::ReceiveGate(gate) => write!(f, " on endpoint {}", gate.endpoint),
            Object::SendGate(channel) | Object::Session(channel) => {
                write!(f, " to {}", self.census.occupant(channel.gate.pe))
            }
            Object::Name { names, .. } if names.len == 1 => self.service(f, names.start as usize),
            Object::Name { names, .. } => write!(f, " of {} services", names.len),
            Object::Service { name, .. } => self.service(f, name.index()),
            Object::Quota { first, count: 1, .. } => write!(f, " for group {first}"),
            Object::Quota { first, count, .. } => {
                write!(f, " for groups {first}-{}", last(Span::new(first.into(), count.into())))
            }
            Object::Ports(span) => write!(f, " {:#x}-{:#x}", span.start, last(span)),
            Object::Interrupt(span) if span.len == 1 => write!(f, " {}", span.start),
            Object::Interrupt(span) => write!(f, " {}-{}", span.start, last(span)),
            Object::System => Ok(()),
        }
    }

    fn service(&self, f: &mut dyn fmt::Write, number: usize) -> fmt::Result {
        match self.service_names.get(number) {
            Some(name) => write!(f, " \"{name}\""),
            None => write!(f, " #{number}"),
        }
    }
}

impl Display for Tree<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown = || self.nodes.iter().enumerate().filter(|(_, node)| node.shown);
        let mut last_child = alloc::vec![0; self.nodes.len()];
        for (index, node) in shown() {
            node.parent.inspect(|&parent| last_child[parent] = index);
        }
        // For each level of indentation, whether more children follow there.
        let mut continues = [false; MAX_INDENT];
        for (index, node) in shown() {
            if let Some(parent) = node.parent {
                let level = node.depth - 1;
                for &more in &continues[..level.min(MAX_INDENT)] {
                    f.write_str(if more { "│  " } else { "   " })?;
                }
                match continues.get_mut(level) {
                    Some(more) => {
                        *more = last_child[parent] != index;
                        f.write_str(if *more { "├─ " } else { "└─ " })?;
                    }
                    None => write!(f, "(depth {}) ", node.depth)?,
                }
            }
            self.line(f, node)?;
        }
        Ok(())
    }
}
