//! `--virtual-time`, with its seed and the constants of its cost model.

use std::str::FromStr;

use anyhow::{Context, Error, Result};
use skerry_abi::boot::VirtualTime;
use skerry_abi::cost::{Cost, Costs};

use crate::suggest::suggest;

#[derive(clap::Args, Debug)]
pub struct VirtualTimeOptions {
    /// Simulate a machine in which every PE is a core, so that a run repeats exactly
    #[arg(long, conflicts_with_all = ["cpus", "accel", "icount", "state", "forward", "gdb"])]
    virtual_time: bool,

    /// Delay each message by a little, as this number decides [default: no delays]
    #[arg(long, value_name = "N", requires = "virtual_time")]
    seed: Option<u64>,

    /// Change a constant of the cost model, such as message-latency=200; repeatable
    #[arg(long, value_name = "NAME=VALUE", requires = "virtual_time")]
    cost: Vec<CostSetting>,
}

/// A constant of the cost model, and a value within its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CostSetting {
    pub cost: Cost,
    pub value: u32,
}

impl VirtualTimeOptions {
    pub fn is_on(&self) -> bool {
        self.virtual_time
    }

    /// What the fabric is told. `has_devices` is whether the system file adds any.
    pub fn for_fabric(&self, has_devices: bool) -> Option<VirtualTime> {
        let mut costs = Costs::default();
        self.cost.iter().for_each(|setting| costs[setting.cost] = setting.value);
        self.virtual_time.then_some(VirtualTime { costs, seed: self.seed, has_devices })
    }
}

impl FromStr for CostSetting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        let name = name.trim();
        let cost = Cost::ALL.into_iter().find(|cost| cost.name() == name).with_context(|| {
            format!("there is no cost `{name}`; {}", suggest(name, Cost::ALL.map(Cost::name)))
        })?;
        let (range, unit, default) = (cost.range(), cost.unit(), Costs::default()[cost]);
        let value = value.trim().parse().ok().filter(|value| range.contains(value));
        let value = value.with_context(|| {
            let (least, most) = range.into_inner();
            format!(
                "expected a whole number of {unit} from {least} to {most}, as in {name}={default}"
            )
        })?;
        Ok(Self { cost, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_cost_says_what_would_work() {
        let refusal = |text: &str| text.parse::<CostSetting>().unwrap_err().to_string();
        assert!(refusal("message_latency=1").ends_with("did you mean `message-latency`?"));
        assert!(refusal("speed=1").contains("the choices are `command`, `message-latency`, "));
        for text in ["nvm-bandwidth", "nvm-bandwidth=0", "nvm-bandwidth=1.5", "nvm-bandwidth=2G"] {
            let expected = "of MB/s from 1 to 1000000000, as in nvm-bandwidth=1000";
            assert!(refusal(text).ends_with(expected), "{text}");
        }
        let free = CostSetting { cost: Cost::Control, value: 0 };
        assert_eq!(" control = 0".parse::<CostSetting>().unwrap(), free);
    }

    #[test]
    fn the_manual_has_every_default() {
        let manual = include_str!("../../../docs/virtual-time.md").replace(',', "");
        for cost in Cost::ALL {
            let row = format!("| `{}` | {} {} |", cost.name(), Costs::default()[cost], cost.unit());
            assert!(manual.contains(&row), "{row}");
        }
    }
}
