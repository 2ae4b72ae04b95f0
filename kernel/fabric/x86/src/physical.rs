//! Physical memory, all of which the fabric sees in one direct map.

use core::ptr;

use skerry_abi::{PAGE_SIZE, PhysAddr, Span};

const DIRECT_MAP: u64 = 0xffff_8000_0000_0000;

/// Where the fabric sees `address`.
#[inline(always)]
pub fn at<T>(address: PhysAddr) -> *mut T {
    ptr::with_exposed_provenance_mut((DIRECT_MAP + address.0) as usize)
}

/// # Safety
/// `pages` is DRAM that holds nothing of the fabric's.
pub unsafe fn zero(pages: Span) {
    crate::virtual_time::filled(pages.len);
    // SAFETY: the direct map covers all DRAM, and the caller vouches for the rest.
    unsafe { at::<u8>(PhysAddr(pages.start)).write_bytes(0, pages.len as usize) }
}

/// The DRAM that boot has not handed out yet.
#[derive(Default)]
pub struct Unused([Span; 4]);

impl Unused {
    /// Adds the whole pages between two addresses. Of many runs it keeps the largest.
    pub fn add(&mut self, start: u64, end: u64) {
        let start = start.next_multiple_of(PAGE_SIZE);
        let len = (end - end % PAGE_SIZE).saturating_sub(start);
        if let Some(smallest) =
            self.0.iter_mut().min_by_key(|run| run.len).filter(|run| run.len < len)
        {
            *smallest = Span::new(start, len);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|run| run.len).sum()
    }

    /// Takes contiguous pages, which are not zeroed.
    pub fn take(&mut self, bytes: u64) -> Span {
        let bytes = bytes.next_multiple_of(PAGE_SIZE);
        let run = self.0.iter_mut().find(|run| run.len >= bytes);
        cut(run.expect("the machine has too little memory for its kernels"), bytes)
    }

    /// Takes up to `bytes` in as few runs as their order allows.
    pub fn take_share(&mut self, mut bytes: u64) -> [Span; 4] {
        bytes -= bytes % PAGE_SIZE;
        self.0.each_mut().map(|run| {
            let part = cut(run, bytes.min(run.len));
            bytes -= part.len;
            part
        })
    }
}

fn cut(run: &mut Span, bytes: u64) -> Span {
    let part = Span::new(run.start, bytes);
    *run = Span::new(part.end(), run.len - bytes);
    part
}
