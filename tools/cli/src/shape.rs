//! The machine's shape, with defaults filled in and every limit checked.

use anyhow::{Result, ensure};
use skerry_abi::boot::{MAX_CPUS, MIN_GROUP_MEMORY_BYTES, Topology};
use skerry_abi::{MAX_GROUPS, MAX_PES, MAX_PES_PER_GROUP};

use crate::options::MachineOptions;
use crate::size::Size;

const MIB: u64 = 1 << 20;
const DEFAULT_KERNELS: usize = 4;
const DEFAULT_PES: usize = 32;
const DEFAULT_MEMORY: Size = Size(2 << 30);
/// What the firmware and the fabric keep for themselves.
const RESERVED_BYTES: u64 = 32 * MIB;
/// QEMU loads the boot image in one piece below 2 GiB.
const MAX_IMAGE: Size = Size((2 << 30) - RESERVED_BYTES);

/// A machine that the fabric can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub topology: Topology,
    pub cpus: u8,
    /// A whole number of MiB.
    pub memory: Size,
}

impl Shape {
    pub fn new(options: &MachineOptions) -> Result<Self> {
        let kernels = options.kernels.unwrap_or(DEFAULT_KERNELS);
        ensure!(
            (1..=MAX_GROUPS).contains(&kernels),
            "a system has 1 to {MAX_GROUPS} kernels, not {kernels}"
        );
        let pes = options.pes.unwrap_or(DEFAULT_PES.min(MAX_PES / kernels));
        ensure!(
            (2..=MAX_PES_PER_GROUP).contains(&pes),
            "a group has 2 to {MAX_PES_PER_GROUP} PEs, its kernel's included, not {pes}"
        );
        ensure!(
            kernels * pes <= MAX_PES,
            "{kernels} groups of {pes} PEs are {} PEs, and a system has at most {MAX_PES}: \
             use --pes {} or fewer kernels",
            kernels * pes,
            MAX_PES / kernels
        );
        let cpus = options.cpus.unwrap_or(1);
        ensure!((1..=MAX_CPUS).contains(&cpus), "a machine has 1 to {MAX_CPUS} vCPUs, not {cpus}");

        let memory = options.mem.unwrap_or(DEFAULT_MEMORY);
        let topology = Topology { groups: kernels as u8, pes_per_group: pes as u8 };
        let shape = Self { topology, cpus: cpus as u8, memory: Size(memory.0 / MIB * MIB) };
        ensure!(
            shape.memory.0 >= shape.least_memory_bytes(),
            "{memory} of memory is too little: each kernel needs {}, and the fabric {}; \
             use --mem {}M or more",
            Size(MIN_GROUP_MEMORY_BYTES),
            Size(RESERVED_BYTES),
            shape.least_memory_bytes() / MIB + 8,
        );
        Ok(shape)
    }

    /// Checks that a boot image of this size leaves every kernel the memory that it needs.
    pub fn check_room_for(&self, image: Size) -> Result<()> {
        ensure!(
            image <= MAX_IMAGE,
            "the programs and added files take {image}, and QEMU can load at most {MAX_IMAGE}"
        );
        let needed_bytes = image.0 + self.least_memory_bytes();
        ensure!(
            needed_bytes <= self.memory.0,
            "the programs and added files take {image}, which leaves too little of {} of memory: \
             use --mem {}M or more",
            self.memory,
            needed_bytes.div_ceil(MIB),
        );
        Ok(())
    }

    fn least_memory_bytes(&self) -> u64 {
        RESERVED_BYTES + u64::from(self.topology.groups) * MIN_GROUP_MEMORY_BYTES
    }
}
