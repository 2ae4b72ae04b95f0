//! Things with parents, drawn as trees.
//!
//! Programs control the depth, so nothing here recurses and indentation has an end.

use alloc::vec::Vec;
use core::fmt;

/// Below this depth, lines give their depth as a number.
const MAX_INDENT: usize = 16;

pub struct Forest<T> {
    items: Vec<T>,
    /// In depth-first order, so a parent comes before its children.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Node {
    /// A position in `items`.
    item: usize,
    /// A position in `nodes`.
    parent: Option<usize>,
    depth: usize,
    shown: bool,
}

impl<T> Forest<T> {
    /// Siblings are in the order of their keys. An item whose parent is missing is a root.
    pub fn new<K: Ord>(mut items: Vec<T>, key: fn(&T) -> K, parent: fn(&T) -> Option<K>) -> Self {
        items.sort_unstable_by_key(key);
        items.dedup_by_key(|item| key(item));
        let position = |wanted| items.binary_search_by_key(&wanted, key).ok();
        let mut edges: Vec<(Option<usize>, usize)> =
            items.iter().map(|item| parent(item).and_then(position)).zip(0..).collect();
        edges.sort_unstable();
        let children = |parent| {
            let start = edges.partition_point(|edge| edge.0 < parent);
            let own = &edges[start..edges.partition_point(|edge| edge.0 <= parent)];
            own.iter().rev().map(|edge| edge.1)
        };

        let mut nodes: Vec<Node> = Vec::with_capacity(items.len());
        let mut unvisited: Vec<(usize, Option<usize>)> =
            children(None).map(|root| (root, None)).collect();
        while let Some((item, parent)) = unvisited.pop() {
            unvisited.extend(children(Some(item)).map(|child| (child, Some(nodes.len()))));
            let depth = parent.map_or(0, |parent| nodes[parent].depth + 1);
            nodes.push(Node { item, parent, depth, shown: true });
        }
        Self { items, nodes }
    }

    /// Shows only the `wanted` items, their ancestors and their descendants.
    pub fn focus(&mut self, wanted: impl Fn(&T) -> bool) {
        for index in 0..self.nodes.len() {
            let Node { item, parent, .. } = self.nodes[index];
            self.nodes[index].shown =
                wanted(&self.items[item]) || parent.is_some_and(|parent| self.nodes[parent].shown);
        }
        for index in (0..self.nodes.len()).rev() {
            if let Node { shown: true, parent: Some(parent), .. } = self.nodes[index] {
                self.nodes[parent].shown = true;
            }
        }
    }

    /// Parents come before their children.
    pub fn shown(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().filter(|node| node.shown).map(|node| &self.items[node.item])
    }

    /// Draws the branches, and has `line` end each line. It is told whether the item is a root.
    pub fn draw(
        &self,
        f: &mut fmt::Formatter,
        line: impl Fn(&mut fmt::Formatter, &T, bool) -> fmt::Result,
    ) -> fmt::Result {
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
            line(f, &self.items[node.item], node.parent.is_none())?;
        }
        Ok(())
    }
}
