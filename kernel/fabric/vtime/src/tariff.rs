//! The cost model. Nothing contends: a cost depends on the command alone, and on the seed.

use fastrand::Rng;
use skerry_abi::cost::{Cost, Costs};
use skerry_abi::dtu::{Command, HEADER_BYTES, MAX_MESSAGE_BYTES};

use crate::Ticks;

pub struct Tariff {
    costs: Costs,
    /// Without a seed there is no jitter.
    dice: Option<Rng>,
}

/// What a read, a write or a clear reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Dram,
    Nvm,
    Device,
}

/// Whether a command involves no other PE, and so need not wait for those with earlier clocks.
pub fn is_private(command: Command) -> bool {
    matches!(
        command,
        Command::Now
            | Command::SetUpcall { .. }
            | Command::ArmUpcall { .. }
            | Command::MaskUpcall { .. }
            | Command::Resume { .. }
    )
}

impl Tariff {
    pub fn new(costs: Costs, seed: Option<u64>) -> Self {
        Self { costs, dice: seed.map(Rng::with_seed) }
    }

    pub fn quantum(&self) -> Ticks {
        Ticks(self.cost(Cost::Quantum))
    }

    /// From when a command is issued until it takes effect. For a message that is its arrival.
    pub fn command(&mut self, command: Command) -> Ticks {
        let journey = match command {
            Command::Send { payload, .. }
            | Command::SendWait { payload, .. }
            | Command::Call { payload, .. }
            | Command::Reply { payload, .. }
            | Command::ReplyWait { payload, .. }
            | Command::Panic { payload } => self.message(payload.len.into()).0,
            Command::Control { .. } => self.cost(Cost::Control),
            _ => 0,
        };
        Ticks(self.cost(Cost::Command) + journey)
    }

    /// A message's way through the network.
    pub fn message(&mut self, payload_bytes: usize) -> Ticks {
        let bytes = (HEADER_BYTES + payload_bytes.min(MAX_MESSAGE_BYTES)) as u64;
        let most = self.cost(Cost::Jitter);
        let jitter = self.dice.as_mut().map_or(0, |dice| dice.u64(..=most));
        Ticks(self.cost(Cost::MessageLatency) + self.flow(bytes, Cost::MessageBandwidth) + jitter)
    }

    /// What a transfer adds to its command, once it is known how much it has moved.
    pub fn transfer(&self, medium: Medium, bytes: u64) -> Ticks {
        Ticks(match medium {
            Medium::Dram => self.cost(Cost::MemoryLatency) + self.fill(bytes).0,
            Medium::Nvm => self.cost(Cost::NvmLatency) + self.flow(bytes, Cost::NvmBandwidth),
            Medium::Device => self.cost(Cost::Device),
        })
    }

    /// What a control adds for the DRAM that it writes.
    pub fn fill(&self, bytes: u64) -> Ticks {
        Ticks(self.flow(bytes, Cost::MemoryBandwidth))
    }

    /// A megabyte a second is a byte in a thousand ticks.
    fn flow(&self, bytes: u64, bandwidth: Cost) -> u64 {
        (bytes * 1000).div_ceil(self.cost(bandwidth))
    }

    fn cost(&self, cost: Cost) -> u64 {
        self.costs[cost].into()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use skerry_abi::dtu::{Mailbox, Payload, Ticket};

    use super::*;

    fn reply(len: u16) -> Command {
        Command::Reply { ticket: Ticket(0), payload: Payload { mailbox: Mailbox::Main, len } }
    }

    #[test]
    fn the_defaults_give_the_manuals_examples() {
        let mut tariff = Tariff::new(Costs::default(), None);
        assert_eq!(tariff.command(Command::Now), Ticks(10));
        assert_eq!([0, 4064].map(|len| tariff.command(reply(len))), [Ticks(62), Ticks(316)]);
        assert_eq!(tariff.transfer(Medium::Dram, 4096), Ticks(420));
        assert_eq!(tariff.transfer(Medium::Nvm, 4096), Ticks(4296));
        assert_eq!(tariff.transfer(Medium::Device, 4), Ticks(1000));
    }

    #[test]
    fn a_seed_delays_messages_by_up_to_the_jitter_and_nothing_else() {
        let delays = |seed, command| {
            let mut tariff = Tariff::new(Costs::default(), Some(seed));
            (0..2000).map(|_| tariff.command(command).0).collect::<Vec<_>>()
        };
        assert_eq!(BTreeSet::from_iter(delays(1, reply(0))), (62..=112).collect());
        assert_eq!(delays(1, reply(0)), delays(1, reply(0)));
        assert_ne!(delays(1, reply(0)), delays(2, reply(0)));
        assert_eq!(BTreeSet::from_iter(delays(1, Command::Yield)), [10].into());
    }
}
