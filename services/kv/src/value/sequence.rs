//! A sequence in a B-tree that counts its items, so that any position is reached in logarithmic
//! time. Clones share their nodes until one of them changes, which makes a clone a cheap snapshot.

use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;
use core::ops::Range;

/// A node that reaches this many items or children is split.
const WIDTH: usize = 32;

#[derive(Clone)]
enum Node<T> {
    Leaf(Vec<T>),
    Inner(Vec<Sequence<T>>),
}

/// Items at positions from zero. Each subtree is a sequence too.
#[derive(Clone)]
pub struct Sequence<T> {
    len: usize,
    node: Rc<Node<T>>,
}

impl<T> Default for Sequence<T> {
    fn default() -> Self {
        Self::of(Node::Leaf(Vec::new()))
    }
}

impl<T> Sequence<T> {
    fn of(node: Node<T>) -> Self {
        let len = match &node {
            Node::Leaf(items) => items.len(),
            Node::Inner(children) => children.iter().map(Self::len).sum(),
        };
        Self { len, node: Rc::new(node) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.range(index..self.len).next()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        self.range(0..self.len)
    }

    /// The items at those of the positions that exist.
    pub fn range(
        &self,
        positions: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        let positions = positions.start..positions.end.min(self.len);
        Items { sequence: self, positions, front: &[], back: &[] }
    }

    /// The number of items that are `before`, given that they all precede those that are not.
    pub fn partition_point(&self, before: impl Fn(&T) -> bool) -> usize {
        let (mut tree, mut skipped) = (self, 0);
        loop {
            match &*tree.node {
                Node::Leaf(items) => return skipped + items.partition_point(before),
                Node::Inner(children) => {
                    let child = children[1..].partition_point(|child| before(child.first()));
                    skipped += children[..child].iter().map(Self::len).sum::<usize>();
                    tree = &children[child];
                }
            }
        }
    }

    /// Only the root can be empty.
    fn first(&self) -> &T {
        match &*self.node {
            Node::Leaf(items) => &items[0],
            Node::Inner(children) => children[0].first(),
        }
    }

    /// The leaf that holds a position, and the position within it.
    fn leaf(&self, index: usize) -> (&[T], usize) {
        match &*self.node {
            Node::Leaf(items) => (items, index),
            Node::Inner(children) => {
                let (child, index) = locate(children, self.len, index);
                children[child].leaf(index)
            }
        }
    }

    fn width(&self) -> usize {
        match &*self.node {
            Node::Leaf(items) => items.len(),
            Node::Inner(children) => children.len(),
        }
    }
}

impl<T: Clone> Sequence<T> {
    /// Replaces the item at a position below [`len`](Self::len), and returns it.
    pub fn set(&mut self, index: usize, item: T) -> T {
        match Rc::make_mut(&mut self.node) {
            Node::Leaf(items) => mem::replace(&mut items[index], item),
            Node::Inner(children) => {
                let (child, index) = locate(children, self.len, index);
                children[child].set(index, item)
            }
        }
    }

    /// Puts an item at a position up to [`len`](Self::len).
    pub fn insert(&mut self, index: usize, item: T) {
        self.insert_below(index, item);
        if let Some(right) = self.split_if_full() {
            *self = Self::of(Node::Inner(vec![self.clone(), right]));
        }
    }

    pub fn push(&mut self, item: T) {
        self.insert(self.len, item);
    }

    /// Removes the items at those of the positions that exist.
    pub fn remove(&mut self, positions: Range<usize>) {
        let mut left = positions.end.min(self.len).saturating_sub(positions.start);
        while left > 0 {
            left -= self.remove_from_leaf(positions.start, left);
            if let Node::Inner(children) = &*self.node
                && let [only] = &children[..]
            {
                *self = only.clone();
            }
        }
    }

    fn insert_below(&mut self, index: usize, item: T) {
        match Rc::make_mut(&mut self.node) {
            Node::Leaf(items) => items.insert(index, item),
            Node::Inner(children) => {
                let (child, index) = locate(children, self.len, index);
                children[child].insert_below(index, item);
                if let Some(right) = children[child].split_if_full() {
                    children.insert(child + 1, right);
                }
            }
        }
        self.len += 1;
    }

    /// Removes up to `most` items, as far as the end of their leaf, and returns how many.
    fn remove_from_leaf(&mut self, index: usize, most: usize) -> usize {
        let removed = match Rc::make_mut(&mut self.node) {
            Node::Leaf(items) => items.drain(index..items.len().min(index + most)).len(),
            Node::Inner(children) => {
                let (child, index) = locate(children, self.len, index);
                let removed = children[child].remove_from_leaf(index, most);
                if children[child].width() < WIDTH / 4 {
                    let left = child.saturating_sub(1);
                    let right = children.remove(left + 1);
                    children[left].append(right);
                    if let Some(right) = children[left].split_if_full() {
                        children.insert(left + 1, right);
                    }
                }
                removed
            }
        };
        self.len -= removed;
        removed
    }

    fn append(&mut self, sibling: Self) {
        self.len += sibling.len;
        match (Rc::make_mut(&mut self.node), Rc::unwrap_or_clone(sibling.node)) {
            (Node::Leaf(items), Node::Leaf(more)) => items.extend(more),
            (Node::Inner(children), Node::Inner(more)) => children.extend(more),
            _ => unreachable!("siblings have the same height"),
        }
    }

    fn split_if_full(&mut self) -> Option<Self> {
        fn halve<T>(all: &mut Vec<T>) -> Vec<T> {
            let right = all.split_off(all.len() / 2);
            all.shrink_to_fit();
            right
        }
        if self.width() < WIDTH {
            return None;
        }
        let right = Self::of(match Rc::make_mut(&mut self.node) {
            Node::Leaf(items) => Node::Leaf(halve(items)),
            Node::Inner(children) => Node::Inner(halve(children)),
        });
        self.len -= right.len;
        Some(right)
    }
}

impl<T: Clone> FromIterator<T> for Sequence<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut sequence = Self::default();
        items.into_iter().for_each(|item| sequence.push(item));
        sequence
    }
}

/// The child that holds a position, and the position within it. The end belongs to the last child.
fn locate<T>(children: &[Sequence<T>], len: usize, index: usize) -> (usize, usize) {
    let (mut child, mut start) = (0, 0);
    if index < len / 2 {
        while start + children[child].len <= index {
            start += children[child].len;
            child += 1;
        }
    } else {
        child = children.len() - 1;
        start = len - children[child].len;
        while start > index {
            child -= 1;
            start -= children[child].len;
        }
    }
    (child, index - start)
}

struct Items<'a, T> {
    sequence: &'a Sequence<T>,
    positions: Range<usize>,
    /// What is left of the leaf at each end.
    front: &'a [T],
    back: &'a [T],
}

impl<T> Clone for Items<'_, T> {
    fn clone(&self) -> Self {
        Self { positions: self.positions.clone(), ..*self }
    }
}

impl<'a, T> Iterator for Items<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        let index = self.positions.next()?;
        if self.front.is_empty() {
            let (leaf, index) = self.sequence.leaf(index);
            self.front = &leaf[index..];
        }
        self.front.split_off_first()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl<T> DoubleEndedIterator for Items<'_, T> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let index = self.positions.next_back()?;
        if self.back.is_empty() {
            let (leaf, index) = self.sequence.leaf(index);
            self.back = &leaf[..=index];
        }
        self.back.split_off_last()
    }
}

impl<T> ExactSizeIterator for Items<'_, T> {}
