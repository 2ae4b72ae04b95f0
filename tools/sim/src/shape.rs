//! The size of a simulated system, and the bounds that its kernels work within.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use skerry_abi::boot::Topology;
use skerry_abi::control::LINK_WINDOW;
use skerry_abi::{MAX_GROUPS, MAX_PES, MAX_PES_PER_GROUP};
use skerry_core::{Config, KEYS_PER_MESSAGE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub kernels: u8,
    /// The kernel's own PE is one of them.
    pub pes_per_group: u8,
    pub pages_per_group: u32,
    /// How many messages may be in flight from one kernel to another.
    pub window: u8,
    pub nodes_per_step: u32,
    pub keys_per_message: usize,
    /// How many capabilities one kernel can store.
    pub capacity: u32,
}

impl Shape {
    /// With the window, the steps and the batches of a booted kernel.
    pub fn shipped(kernels: u8) -> Self {
        let Config { nodes_per_step, keys_per_message, .. } = Config::for_heap(0);
        Self {
            kernels,
            pes_per_group: 10,
            pages_per_group: 1024,
            window: LINK_WINDOW,
            nodes_per_step,
            keys_per_message,
            capacity: 1024,
        }
    }

    /// With a window of 1 and one node to a step, which lets the most happen in between.
    pub fn strict(kernels: u8) -> Self {
        Self { window: 1, nodes_per_step: 1, ..Self::shipped(kernels) }
    }

    pub(crate) fn topology(&self) -> Topology {
        Topology { groups: self.kernels, pes_per_group: self.pes_per_group }
    }

    pub(crate) fn config(&self) -> Config {
        let Self { capacity, nodes_per_step, keys_per_message, .. } = *self;
        Config { capacity, nodes_per_step, keys_per_message }
    }

    /// Says what is wrong with a shape that came from outside.
    pub fn validate(&self) -> Result<()> {
        for (name, value, least, most) in [
            ("kernels", self.kernels.into(), 1, MAX_GROUPS),
            ("PEs in a group", self.pes_per_group.into(), 2, MAX_PES_PER_GROUP),
            ("PEs", self.topology().pes(), 2, MAX_PES),
            ("pages in a group", self.pages_per_group as usize, 32, 1 << 20),
            ("messages in a window", self.window.into(), 1, LINK_WINDOW.into()),
            ("nodes in a step", self.nodes_per_step as usize, 1, 1 << 20),
            ("keys in a message", self.keys_per_message, 1, KEYS_PER_MESSAGE),
            ("capabilities in a kernel", self.capacity as usize, 16, 1 << 22),
        ] {
            ensure!(
                (least..=most).contains(&value),
                "there can be {least} to {most} {name}, not {value}"
            );
        }
        Ok(())
    }
}
