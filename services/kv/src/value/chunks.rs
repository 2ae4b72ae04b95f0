//! A vector in pieces, so that growing it never copies more than one piece.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

const CHUNK_ITEMS: usize = 512;

#[derive(Clone)]
pub struct Chunks<T> {
    /// All but the last are full, and none is empty.
    chunks: Vec<Vec<T>>,
    len: usize,
}

impl<T> Chunks<T> {
    pub const fn new() -> Self {
        Self { chunks: Vec::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, item: T) {
        if self.len.is_multiple_of(CHUNK_ITEMS) {
            if self.len == 0 {
                self.chunks.reserve_exact(1);
            }
            self.chunks.push(Vec::with_capacity(self.len.clamp(2, CHUNK_ITEMS)));
        }
        self.chunks[self.len / CHUNK_ITEMS].push(item);
        self.len += 1;
    }

    pub fn pop(&mut self) -> Option<T> {
        let item = self.chunks.last_mut()?.pop();
        self.len -= 1;
        if self.len.is_multiple_of(CHUNK_ITEMS) {
            self.chunks.pop();
        }
        item
    }

    /// All items, if they fit in one piece.
    pub fn first_chunk(&mut self) -> &mut [T] {
        self.chunks.first_mut().map_or(&mut [], |chunk| chunk)
    }

    /// Removes an item and keeps the order of the rest, which must fit in one piece.
    pub fn remove_from_short(&mut self, index: usize) -> T {
        self.first_chunk()[index..].rotate_left(1);
        self.pop().expect("the index is below the length")
    }
}

impl<T> Index<usize> for Chunks<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.chunks[index / CHUNK_ITEMS][index % CHUNK_ITEMS]
    }
}

impl<T> IndexMut<usize> for Chunks<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.chunks[index / CHUNK_ITEMS][index % CHUNK_ITEMS]
    }
}
