//! The machine's shape, with defaults filled in and every limit checked.

use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::Deserialize;
use skerry_abi::boot::{MAX_CPUS, MIN_GROUP_MEMORY_BYTES, Topology};
use skerry_abi::{MAX_GROUPS, MAX_PES, MAX_PES_PER_GROUP, PhysAddr};

use crate::size::Size;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const DEFAULT_KERNELS: usize = 4;
const DEFAULT_PES: usize = 32;
const DEFAULT_MEMORY: Size = Size(2 << 30);
const MAX_MEMORY: Size = Size(256 << 30);
/// What the firmware and the fabric keep for themselves.
const RESERVED_BYTES: u64 = 32 * MIB;
/// QEMU loads the boot image in one piece below 2 GiB.
const MAX_IMAGE: Size = Size((2 << 30) - RESERVED_BYTES);

/// What the command line, or a system's `[machine]`, asks for.
#[derive(clap::Args, Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ShapeRequest {
    /// Groups, each with its own kernel [default: 4]
    #[arg(long, value_name = "N")]
    kernels: Option<Count<1, MAX_GROUPS>>,

    /// PEs in each group, its kernel's included [default: 32, or as many as fit in 1024]
    #[arg(long, value_name = "N")]
    pes: Option<Count<2, MAX_PES_PER_GROUP>>,

    /// vCPUs [default: 1]
    #[arg(long, value_name = "N")]
    cpus: Option<Count<1, MAX_CPUS>>,

    /// DRAM, such as 512M or 8G [default: 2G]
    #[arg(long, value_name = "SIZE")]
    mem: Option<Size>,
}

impl ShapeRequest {
    /// This request, with what it leaves open taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            kernels: self.kernels.or(other.kernels),
            pes: self.pes.or(other.pes),
            cpus: self.cpus.or(other.cpus),
            mem: self.mem.or(other.mem),
        }
    }

    pub fn kernels(self) -> usize {
        self.kernels.map_or(DEFAULT_KERNELS, |kernels| kernels.0)
    }

    pub fn pes(self) -> Option<usize> {
        self.pes.map(|pes| pes.0)
    }

    pub fn memory(self) -> Option<Size> {
        self.mem
    }
}

/// A number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug)]
struct Count<const MIN: usize, const MAX: usize>(usize);

impl<const MIN: usize, const MAX: usize> FromStr for Count<MIN, MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = text.parse().ok().filter(|count| (MIN..=MAX).contains(count));
        count.map(Self).ok_or(format!("expected a number from {MIN} to {MAX}"))
    }
}

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Count<MIN, MAX> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::description::scalar(deserializer)
    }
}

/// A machine that the fabric can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub topology: Topology,
    pub cpus: u8,
    /// A whole number of MiB.
    pub memory: Size,
}

impl Shape {
    pub fn new(request: ShapeRequest) -> Result<Self> {
        let kernels = request.kernels();
        let pes = request.pes.map_or(DEFAULT_PES.min(MAX_PES / kernels), |pes| pes.0);
        ensure!(
            kernels * pes <= MAX_PES,
            "{kernels} groups of {pes} PEs are {} PEs, and a system has at most {MAX_PES}: \
             use --pes {} or fewer kernels",
            kernels * pes,
            MAX_PES / kernels
        );
        let cpus = request.cpus.map_or(1, |cpus| cpus.0);
        let memory = request.mem.unwrap_or(DEFAULT_MEMORY);
        ensure!(memory <= MAX_MEMORY, "a machine has at most {MAX_MEMORY} of memory, not {memory}");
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

    /// The first GiB that lies above all DRAM, however much of that is below 4 GiB.
    pub fn above_memory(&self) -> PhysAddr {
        PhysAddr((4 * GIB + self.memory.0).next_multiple_of(GIB))
    }

    fn least_memory_bytes(&self) -> u64 {
        RESERVED_BYTES + u64::from(self.topology.groups) * MIN_GROUP_MEMORY_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(request: &str) -> Result<Shape> {
        Shape::new(toml::from_str(request).unwrap())
    }

    #[test]
    fn groups_shrink_so_that_many_kernels_fit() {
        let pes = |request| shape(request).unwrap().topology.pes_per_group;
        assert_eq!(["", "kernels = 32", "kernels = 33", "kernels = 64"].map(pes), [32, 32, 31, 16]);
    }

    #[test]
    fn a_refusal_says_what_would_work() {
        let refusal = |request| shape(request).unwrap_err().to_string();
        assert!(refusal("kernels = 64\npes = 17").ends_with("use --pes 16 or fewer kernels"));
        assert!(refusal("kernels = 64\nmem = '512M'").ends_with("use --mem 552M or more"));

        let small = shape("mem = '128M'").unwrap();
        assert!(small.check_room_for(Size(64 * MIB)).is_ok());
        let too_much = small.check_room_for(Size(64 * MIB + 1)).unwrap_err().to_string();
        assert!(too_much.ends_with("use --mem 129M or more"), "{too_much}");
    }
}
