//! The constants of the machine that virtual time simulates. docs/virtual-time.md has the model.

use core::ops::{Index, IndexMut, RangeInclusive};

use serde::{Deserialize, Serialize};

const NANOS: &str = "ns";
const MEGABYTES_PER_SECOND: &str = "MB/s";

/// One constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cost {
    /// Handing any command to the DTU.
    Command,
    MessageLatency,
    MessageBandwidth,
    MemoryLatency,
    MemoryBandwidth,
    NvmLatency,
    NvmBandwidth,
    /// One access to a device's register or port.
    Device,
    /// A kernel's access to another PE's DTU.
    Control,
    /// The most that a seed delays a message by.
    Jitter,
    /// The furthest that a PE computes ahead of the others.
    Quantum,
}

/// A value for every [`Cost`], in its unit and within its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Costs([u32; Cost::ALL.len()]);

impl Cost {
    pub const ALL: [Self; 11] = [
        Self::Command,
        Self::MessageLatency,
        Self::MessageBandwidth,
        Self::MemoryLatency,
        Self::MemoryBandwidth,
        Self::NvmLatency,
        Self::NvmBandwidth,
        Self::Device,
        Self::Control,
        Self::Jitter,
        Self::Quantum,
    ];

    /// Its name, default and unit.
    const fn row(self) -> (&'static str, u32, &'static str) {
        match self {
            Self::Command => ("command", 10, NANOS),
            Self::MessageLatency => ("message-latency", 50, NANOS),
            Self::MessageBandwidth => ("message-bandwidth", 16_000, MEGABYTES_PER_SECOND),
            Self::MemoryLatency => ("memory-latency", 100, NANOS),
            Self::MemoryBandwidth => ("memory-bandwidth", 12_800, MEGABYTES_PER_SECOND),
            Self::NvmLatency => ("nvm-latency", 200, NANOS),
            Self::NvmBandwidth => ("nvm-bandwidth", 1000, MEGABYTES_PER_SECOND),
            Self::Device => ("device", 1000, NANOS),
            Self::Control => ("control", 100, NANOS),
            Self::Jitter => ("jitter", 50, NANOS),
            Self::Quantum => ("quantum", 100_000, NANOS),
        }
    }

    /// What `--cost` calls it.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    pub const fn unit(self) -> &'static str {
        self.row().2
    }

    pub fn range(self) -> RangeInclusive<u32> {
        let least = self == Self::Quantum || self.unit() == MEGABYTES_PER_SECOND;
        least.into()..=1_000_000_000
    }
}

impl Default for Costs {
    fn default() -> Self {
        Self(Cost::ALL.map(|cost| cost.row().1))
    }
}

impl Index<Cost> for Costs {
    type Output = u32;

    fn index(&self, cost: Cost) -> &u32 {
        &self.0[cost as usize]
    }
}

impl IndexMut<Cost> for Costs {
    fn index_mut(&mut self, cost: Cost) -> &mut u32 {
        &mut self.0[cost as usize]
    }
}
