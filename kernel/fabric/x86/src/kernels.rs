//! Loading one kernel for each group, and dividing the DRAM among them.
//!
//! They map the same read-only code. Everything that can be written is each one's own.

use core::iter;

use skerry_abi::boot::{BootHeader, BootProgram, KernelBoot};
use skerry_abi::control::{LINK_WINDOW, PePages};
use skerry_abi::log::Speaker;
use skerry_abi::{
    GroupId, PAGE_SIZE, PhysAddr, ProgramName, Region, Rights, Span, VirtAddr, layout, wire,
};
use skerry_dtu::{self as dtu, Machine};

use crate::context::{self, Context};
use crate::cpu::{Cpu, CpuId};
use crate::debug;
use crate::noc::{self, Noc};
use crate::physical::{Unused, at};

/// The size of a kernel's heap: an eighth of its group's DRAM. In a small group it is up to a
/// third, because one service there may have a client on every PE of the system.
fn heap_bytes(share_bytes: u64) -> u64 {
    const MIB: u64 = 1 << 20;
    let bytes = (share_bytes / 8).max((share_bytes / 3).min(16 * MIB));
    bytes.clamp(2 * MIB, 512 * MIB).next_multiple_of(PAGE_SIZE)
}

/// Makes every kernel ready to run. `image` is where the boot image is.
pub fn load(cpu: &Cpu, header: &BootHeader, image: PhysAddr, mut unused: Unused) {
    let topology = header.topology;
    let groups = u64::from(topology.groups);
    let heap_bytes = heap_bytes(unused.bytes() / groups);
    let kernel = locate(header.kernel, image);

    let mut noc = noc::lock(cpu.id);
    for group in topology.group_ids() {
        for pe in topology.pes_of(group) {
            (noc.unit(pe).group, noc.unit(pe).cpu) = (Some(group), CpuId::of(group, header.cpus));
        }
        prepare(&mut noc, header, group, &kernel, heap_bytes, &mut unused);
    }

    let share_bytes = unused.bytes() / groups;
    for group in topology.group_ids() {
        let archive = Span::new(image.0 + header.archive.start, header.archive.len);
        let init = (group == GroupId(0)).then(|| (locate(header.init, image), archive));
        let boot = KernelBoot {
            topology,
            group,
            memory: unused.take_share(share_bytes),
            heap_bytes,
            init,
        };
        start(&mut noc, &boot);
    }
}

/// The program with its spans as addresses in DRAM.
fn locate(mut program: BootProgram, image: PhysAddr) -> BootProgram {
    program.segments.iter_mut().flatten().for_each(|segment| segment.pages.start += image.0);
    program
}

fn prepare(
    noc: &mut Noc,
    header: &BootHeader,
    group: GroupId,
    kernel: &BootProgram,
    heap_bytes: u64,
    unused: &mut Unused,
) {
    let pe = header.topology.kernel_pe(group);
    let pages = PePages(PhysAddr(unused.take(PePages::BYTES).start));
    dtu::prepare(noc, pe, pages)
        .and_then(|()| {
            dtu::wire_kernel(noc, header.topology, group, LINK_WINDOW, |bytes| {
                PhysAddr(unused.take(bytes).start)
            })
        })
        .expect("a fresh DTU takes its endpoints");

    // SAFETY: no PE runs yet. Every page is either fresh from the unused DRAM or one of the boot
    // image's, and the addresses are those of a native program.
    unsafe {
        let context =
            Context::prepare(Speaker { name: ProgramName::new("kernel"), group, pe }, pages, true);
        context.set_entry(kernel.entry);
        let map = |address, pages, access, unused: &mut Unused| {
            let mut tables = iter::repeat_with(|| PhysAddr(unused.take(PAGE_SIZE).start));
            context.space.map(address, Region::dram(pages), access, &mut tables);
        };
        for segment in kernel.segments.iter().flatten() {
            let mut pages = segment.pages;
            if segment.access.contains(Rights::WRITE) {
                pages = unused.take(pages.len);
                at::<u8>(PhysAddr(pages.start))
                    .copy_from(at(PhysAddr(segment.pages.start)), pages.len as usize);
            }
            map(segment.address, pages, segment.access, unused);
        }
        // Neither is read before it is written, so they need no clearing.
        map(
            VirtAddr(layout::STACK.start),
            unused.take(layout::STACK.len + PAGE_SIZE),
            Rights::READ_WRITE,
            unused,
        );
        map(VirtAddr(layout::HEAP.start), unused.take(heap_bytes), Rights::READ_WRITE, unused);
    }
}

fn start(noc: &mut Noc, boot: &KernelBoot) {
    let pe = boot.topology.kernel_pe(boot.group);
    let mut block = [0; 512];
    let (len, encoded) = block.split_at_mut(size_of::<u64>());
    len.copy_from_slice(
        &wire::encode(boot, encoded).expect("a start-up block is short").to_le_bytes(),
    );
    // SAFETY: the PE is prepared, and no PE runs yet.
    let space = unsafe { (*context::of(pe)).space };
    assert!(space.write(VirtAddr(layout::STARTUP.start), &block));
    debug::started(pe);
    dtu::start(noc, pe).expect("the kernel is prepared");
    noc.wake(pe, Ok(()));
}
