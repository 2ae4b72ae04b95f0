//! Whether the heap can grow. An allocation that fails would end the service.

use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What is kept for reads and deletes.
const RESERVE_BYTES: usize = 4 << 20;
/// How much is granted between two looks at the heap.
const CREDIT_BYTES: usize = 1 << 20;

static CREDIT: AtomicUsize = AtomicUsize::new(CREDIT_BYTES);

/// Whether the heap has `bytes` to spare.
#[inline]
pub fn has_room(bytes: usize) -> bool {
    let credit = CREDIT.load(Relaxed).checked_sub(bytes).or_else(|| {
        let mut probe = Vec::<u8>::new();
        probe.try_reserve_exact(bytes.saturating_add(RESERVE_BYTES + CREDIT_BYTES)).ok()?;
        black_box(probe);
        Some(CREDIT_BYTES)
    });
    credit.inspect(|&credit| CREDIT.store(credit, Relaxed)).is_some()
}
