//! The unmapped page below each vCPU's stack, which turns an overflow into a crash report.

use core::mem::offset_of;

use skerry_abi::PAGE_SIZE;
use skerry_abi::boot::MAX_CPUS;
use x86_64::instructions::tlb;
use x86_64::structures::paging::PageTable;

use crate::cpu::{HOMES, Home};

unsafe extern "C" {
    /// The last 2 MiB of the fabric's data, where the linker script puts the homes.
    static mut small_pages: PageTable;
}

#[repr(align(4096))]
pub struct Guard {
    _page: [u8; PAGE_SIZE as usize],
}

fn pages() -> impl Iterator<Item = u64> {
    let first = (&raw const HOMES).addr() + offset_of!(Home, guard);
    (0..MAX_CPUS).map(move |home| (first + home * size_of::<Home>()) as u64 / PAGE_SIZE)
}

pub fn holds(address: u64) -> bool {
    pages().any(|page| page == address / PAGE_SIZE)
}

/// Until this, the first vCPU is the only one, and its stack may grow through every home.
pub fn place_all() {
    let table = &raw mut small_pages;
    for page in pages() {
        // SAFETY: nothing else refers to the table, and nothing lives in a guard.
        unsafe { (&mut *table)[page as usize % 512].set_unused() };
    }
    tlb::flush_all();
}
