//! The heap. It starts with one small chunk, and grows by asking the kernel for memory.
//!
//! Small blocks are kept on a free list for each size, so that they cost the same however full
//! the heap is. Large ones come from a first-fit list.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::{Cell, RefCell};
use core::ptr::{self, NonNull};

use linked_list_allocator::Heap;
use skerry_abi::syscall::{Scope, Syscall};
use skerry_abi::{Error, PAGE_SIZE, Result, Rights, Selector, Span, layout};

use super::VpeLocal;
use crate::{HEAP_SELECTORS, syscall};

const GRAIN: usize = 16;
const LARGEST_SMALL_BYTES: usize = 512;
/// Small blocks are cut from chunks of this size.
const CHUNK_BYTES: usize = 8 << 10;
const LEAST_GROWTH_BYTES: u64 = 28 << 10;
const FIRST_CHUNK_BYTES: usize = 6 << 10;

/// A program that needs no more than this never asks its kernel for a heap.
static mut FIRST_CHUNK: [u128; FIRST_CHUNK_BYTES / GRAIN] = [0; _];

struct Allocator {
    /// Each free block starts with a pointer to the next.
    free: [Cell<*mut u8>; LARGEST_SMALL_BYTES / GRAIN],
    /// What is left of the current chunk: its start and length.
    chunk: Cell<(*mut u8, usize)>,
    large: RefCell<Heap>,
    /// `None` for a heap that cannot grow.
    next_selector: Cell<Option<u32>>,
    failure: Cell<Option<Error>>,
}

#[global_allocator]
static HEAP: VpeLocal<Allocator> = VpeLocal(Allocator {
    free: [const { Cell::new(ptr::null_mut()) }; _],
    chunk: Cell::new(((&raw mut FIRST_CHUNK).cast(), FIRST_CHUNK_BYTES)),
    large: RefCell::new(Heap::empty()),
    next_selector: Cell::new(Some(HEAP_SELECTORS.start)),
    failure: Cell::new(None),
});

/// For a kernel, which has nobody to ask: the heap is the `bytes` that the fabric has mapped.
pub fn fix_size(bytes: u64) {
    HEAP.0.next_selector.set(None);
    HEAP.0.extend(bytes);
}

/// How much of the heap is handed out. A small block stays so when it is freed.
pub fn used_bytes() -> u64 {
    (FIRST_CHUNK_BYTES + HEAP.0.large.borrow().used() - HEAP.0.chunk.get().1) as u64
}

/// Why the last large allocation failed, if it did.
pub(super) fn failure() -> Option<Error> {
    HEAP.0.failure.get()
}

/// The free list for blocks of this layout, if they are small.
#[inline(always)]
fn class(layout: Layout) -> Option<usize> {
    let class = layout.size().wrapping_sub(1) / GRAIN;
    (class < LARGEST_SMALL_BYTES / GRAIN && layout.align() <= GRAIN).then_some(class)
}

impl Allocator {
    fn extend(&self, bytes: u64) {
        let mut large = self.large.borrow_mut();
        // SAFETY: the heap's addresses serve nothing else, and these are the next of them. If
        // they were not mapped, the PE would stop at the first access.
        unsafe {
            match large.size() {
                0 => large.init(
                    ptr::with_exposed_provenance_mut(layout::HEAP.start as usize),
                    bytes as usize,
                ),
                _ => large.extend(bytes as usize),
            }
        }
    }

    /// Grows by half, or by as little as `needed` when memory is short.
    fn grow(&self, needed: u64) -> Result<()> {
        let first = self.next_selector.get().filter(|first| HEAP_SELECTORS.contains(first));
        let first = first.ok_or(Error::OutOfMemory)?;
        let (memory, mapping) = (Selector(first), Selector(first + 1));
        let size = self.large.borrow().size() as u64;
        let mut wish = (size / 2).max(LEAST_GROWTH_BYTES);
        let bytes = loop {
            let bytes = wish.max(needed).next_multiple_of(PAGE_SIZE);
            match syscall(&Syscall::Allocate { into: memory, bytes }) {
                Ok(_) => break bytes,
                Err(error) if wish <= needed => return Err(error),
                Err(_) => wish /= 2,
            }
        };
        layout::HEAP
            .narrow(Span::new(size, bytes))
            .and_then(|addresses| {
                let access = Rights::READ_WRITE;
                syscall(&Syscall::Map {
                    memory: Some(memory),
                    offset: 0,
                    into: mapping,
                    addresses,
                    access,
                })
            })
            .inspect_err(|_| _ = syscall(&Syscall::Revoke { cap: memory, scope: Scope::Whole }))?;
        self.next_selector.set(Some(first + 2));
        self.extend(bytes);
        Ok(())
    }

    #[inline(never)]
    fn allocate_large(&self, layout: Layout) -> *mut u8 {
        self.failure.set(None);
        loop {
            if let Ok(block) = self.large.borrow_mut().allocate_first_fit(layout) {
                return block.as_ptr();
            }
            if let Err(error) = self.grow((layout.size() + layout.align() + 2 * GRAIN) as u64) {
                self.failure.set(Some(error));
                return ptr::null_mut();
            }
        }
    }

    #[inline(never)]
    fn cut(&self, bytes: usize) -> *mut u8 {
        const CHUNK: Layout = Layout::new::<[u128; CHUNK_BYTES / GRAIN]>();
        let (start, len) = match self.chunk.get() {
            (start, len) if len >= bytes => (start, len),
            _ => (self.allocate_large(CHUNK), CHUNK_BYTES),
        };
        if !start.is_null() {
            self.chunk.set((start.wrapping_add(bytes), len - bytes));
        }
        start
    }
}

// SAFETY: a block comes from the first-fit list or is cut from a chunk that serves nothing else, and
// it is on a free list only between its `dealloc` and its next `alloc`.
unsafe impl GlobalAlloc for VpeLocal<Allocator> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class(layout) else { return self.0.allocate_large(layout) };
        let block = self.0.free[class].get();
        if block.is_null() {
            return self.0.cut((class + 1) * GRAIN);
        }
        // SAFETY: a free block starts with the pointer that `dealloc` wrote.
        self.0.free[class].set(unsafe { block.cast::<*mut u8>().read() });
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block that `alloc` returned for this layout, so it is not
        // null, and a small one has room for an aligned pointer.
        unsafe {
            match class(layout) {
                Some(class) => block.cast::<*mut u8>().write(self.0.free[class].replace(block)),
                None => self.0.large.borrow_mut().deallocate(NonNull::new_unchecked(block), layout),
            }
        }
    }
}
