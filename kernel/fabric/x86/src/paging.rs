//! A PE's page tables.
//!
//! Only the kernel of its group changes them, on the same vCPU, while they are not loaded. Loading
//! them flushes every user page from the TLB, so nothing has to be shot down.

use core::arch::asm;
use core::slice;

use skerry_abi::control::PePages;
use skerry_abi::{PAGE_SIZE, PhysAddr, Region, Rights, Space, Span, VirtAddr, layout};
use x86_64::structures::paging::page_table::PageTableEntry;
use x86_64::structures::paging::{PageTable, PageTableFlags as Flags};

use crate::physical::{self, at};

const GIB: u64 = 1 << 30;
/// The entries of a root table that lead to the direct map and to the fabric.
const FABRIC_ENTRIES: [usize; 2] = [256, 511];
const USER: Flags = Flags::PRESENT.union(Flags::USER_ACCESSIBLE).union(Flags::ACCESSED);
const UNCACHED: Flags = Flags::NO_CACHE.union(Flags::WRITE_THROUGH);

unsafe extern "C" {
    static boot_root: PageTable;
    static mut direct_pointers: PageTable;
}

/// Extends the direct map beyond the first 4 GiB, up to `end`. Only the first vCPU runs yet.
pub fn extend_direct_map(end: u64) {
    assert!(end <= 512 * GIB, "the fabric reaches no memory above 512 GiB");
    let table = &raw mut direct_pointers;
    for gib in 4..end.div_ceil(GIB) {
        // SAFETY: nothing else refers to the table, and its entries from the fifth on are unused.
        let entry = unsafe { &mut (&mut *table)[gib as usize] };
        entry.set_addr(
            x86_64::PhysAddr::new(gib * GIB),
            Flags::PRESENT | Flags::WRITABLE | Flags::HUGE_PAGE,
        );
    }
}

/// The root of a PE's page tables. Holding one proves that every table below it is a page that
/// the PE's kernel has set aside for that.
#[derive(Clone, Copy)]
pub struct AddressSpace(PhysAddr);

fn page_flags(access: Rights) -> Flags {
    let mut flags = if access.is_empty() { Flags::empty() } else { USER | Flags::DIRTY };
    flags.set(Flags::WRITABLE, access.contains(Rights::WRITE));
    flags.set(Flags::NO_EXECUTE, !access.contains(Rights::EXECUTE));
    flags
}

#[inline(always)]
fn entry(table: PhysAddr, address: u64, shift: u32) -> *mut PageTableEntry {
    at::<PageTableEntry>(table).wrapping_add((address >> shift) as usize % 512)
}

impl AddressSpace {
    /// An address space with the fabric and the PE's zeroed mailboxes in it.
    ///
    /// # Safety
    /// `pages` is DRAM that serves nothing else until the PE is reset.
    pub unsafe fn new(pages: PePages) -> Self {
        let mut tables = pages.page_tables().pages();
        let root = tables.next().expect("a PE has a root table");
        let mailboxes = Span::new(pages.mailboxes().0, layout::MAILBOXES.len);
        // SAFETY: the pages are the caller's to give, and the boot tables no longer change.
        unsafe {
            physical::zero(Span::new(root.0, PAGE_SIZE));
            physical::zero(mailboxes);
            for index in FABRIC_ENTRIES {
                (&mut *at::<PageTable>(root))[index] = boot_root[index].clone();
            }
            let address = VirtAddr(layout::MAILBOXES.start);
            Self(root).map(address, Region::dram(mailboxes), Rights::READ_WRITE, &mut tables);
        }
        Self(root)
    }

    pub fn root(self) -> PhysAddr {
        self.0
    }

    #[inline(always)]
    pub fn load(self) {
        // SAFETY: the fabric is mapped alike in every address space.
        unsafe { asm!("mov cr3, {}", in(reg) self.0.0, options(nostack, preserves_flags)) }
    }

    /// Calls `change` with each table's entries for `addresses`, and the offset of the first. It
    /// takes a page from `spare` for each table that is missing.
    ///
    /// # Safety
    /// `addresses` lies in [`layout::USER`], and the spare pages are set aside for this PE's tables.
    unsafe fn walk(
        self,
        addresses: Span,
        spare: &mut dyn Iterator<Item = PhysAddr>,
        mut change: impl FnMut(u64, &mut [u64]),
    ) {
        crate::virtual_time::filled(addresses.len / PAGE_SIZE * size_of::<PageTableEntry>() as u64);
        let mut address = addresses.start;
        while address < addresses.end() {
            let mut table = self.0;
            for shift in [39, 30, 21] {
                // SAFETY: `table` is one of this PE's, and only this vCPU touches those.
                let link = unsafe { &mut *entry(table, address, shift) };
                if link.is_unused() {
                    let page =
                        spare.next().expect("a kernel supplies the tables that a mapping needs");
                    // SAFETY: the caller has set the page aside.
                    unsafe { physical::zero(Span::new(page.0, PAGE_SIZE)) };
                    link.set_addr(x86_64::PhysAddr::new_truncate(page.0), USER | Flags::WRITABLE);
                }
                table = PhysAddr(link.addr().as_u64());
            }
            let end = addresses.end().min((address + 1).next_multiple_of(1 << 21));
            let (first, count) = (entry(table, address, 12), (end - address) / PAGE_SIZE);
            // SAFETY: as above. An entry is a word, and these end within the table.
            let entries = unsafe { slice::from_raw_parts_mut(first.cast(), count as usize) };
            change(address - addresses.start, entries);
            address = end;
        }
    }

    /// # Safety
    /// As for `walk`, and `memory` holds nothing of the fabric's.
    pub unsafe fn map(
        self,
        address: VirtAddr,
        memory: Region,
        access: Rights,
        spare: &mut dyn Iterator<Item = PhysAddr>,
    ) {
        let flags = page_flags(access)
            | if memory.space == Space::Registers { UNCACHED } else { Flags::empty() };
        let set = |offset, entries: &mut [u64]| {
            let mut next =
                x86_64::PhysAddr::new_truncate(memory.span.start + offset).as_u64() | flags.bits();
            for entry in entries {
                (*entry, next) = (next, next + PAGE_SIZE);
            }
        };
        // SAFETY: the caller vouches for it.
        unsafe { self.walk(Span::new(address.0, memory.span.len), spare, set) }
    }

    /// # Safety
    /// `addresses` has been mapped.
    pub unsafe fn protect(self, addresses: Span, access: Rights) {
        let (flags, kept) = (page_flags(access), !Flags::all().bits() | UNCACHED.bits());
        // SAFETY: mapped addresses are user addresses, and have their tables.
        unsafe {
            self.walk(addresses, &mut core::iter::empty(), |_, entries| {
                entries.iter_mut().for_each(|entry| *entry = *entry & kept | flags.bits())
            })
        }
    }

    /// # Safety
    /// `addresses` has been mapped.
    pub unsafe fn unmap(self, addresses: Span) {
        // SAFETY: mapped addresses are user addresses, and have their tables.
        unsafe { self.walk(addresses, &mut core::iter::empty(), |_, entries| entries.fill(0)) }
    }

    /// The DRAM behind `address`, if the PE itself could read it, or write it if `writing`.
    #[inline(always)]
    fn translate(self, address: u64, writing: bool) -> Option<PhysAddr> {
        if address >= layout::USER.end() {
            return None;
        }
        let (mut table, mut flags) = (self.0, Flags::empty());
        for shift in [39, 30, 21, 12] {
            // SAFETY: `table` is one of this PE's, because the lower half has no large pages.
            let link = unsafe { &*entry(table, address, shift) };
            flags = link.flags();
            if !flags.contains(Flags::PRESENT) {
                return None;
            }
            table = PhysAddr(link.addr().as_u64());
        }
        let allowed = !flags.intersects(UNCACHED) && (!writing || flags.contains(Flags::WRITABLE));
        allowed.then(|| table + address % PAGE_SIZE)
    }

    /// Where a value of the PE's is, if it is aligned, lies within one page, and the PE could read
    /// it, or write it if `writing`.
    #[inline(always)]
    pub fn place_of<T>(self, VirtAddr(address): VirtAddr, writing: bool) -> Option<*mut T> {
        let fits = address % PAGE_SIZE + size_of::<T>() as u64 <= PAGE_SIZE;
        let place = self.translate(address, writing).map(at::<T>);
        place.filter(|place| fits && place.is_aligned())
    }

    /// Calls `visit` with the offset, the place and the length of each piece of a PE's buffer, up
    /// to the first page that the PE could not access itself. Returns how many bytes that was.
    #[inline(always)]
    pub fn for_pieces(
        self,
        buffer: VirtAddr,
        len: usize,
        writing: bool,
        mut visit: impl FnMut(usize, *mut u8, usize),
    ) -> usize {
        let mut done = 0;
        while done < len
            && let Some(place) = self.translate(buffer.0.wrapping_add(done as u64), writing)
        {
            let count = (len - done).min((PAGE_SIZE - place.0 % PAGE_SIZE) as usize);
            visit(done, at(place), count);
            done += count;
        }
        done
    }

    /// Fills `bytes` from the PE's memory, and returns whether all of that was readable.
    pub fn read(self, from: VirtAddr, bytes: &mut [u8]) -> bool {
        let len = bytes.len();
        // SAFETY: each piece is DRAM that the PE may read, and fits what is left of `bytes`.
        self.for_pieces(from, len, false, |offset, place, count| unsafe {
            place.copy_to(bytes.as_mut_ptr().add(offset), count)
        }) == len
    }

    /// Copies `bytes` to the PE's memory, and returns whether all of that was writable.
    pub fn write(self, to: VirtAddr, bytes: &[u8]) -> bool {
        // SAFETY: each piece is DRAM that the PE may write, and fits what is left of `bytes`.
        self.for_pieces(to, bytes.len(), true, |offset, place, count| unsafe {
            place.copy_from(bytes.as_ptr().add(offset), count)
        }) == bytes.len()
    }
}
