//! Which compartment sees which packet, and when it is reset.

use alloc::string::String;
use alloc::vec::Vec;
use core::num::{NonZeroU32, NonZeroU64};

use skerry::Result;
use skerry::cep::compartment::{Class, Compartment};
use skerry::cep::{Cep, Permissions};
use skerry::process::Command;
use skerry::time::Duration;

use crate::dissect::Packet;
use crate::dissector::{DissectorObject, Family};
use crate::flow;

/// How dissection is divided.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub division: Division,
    /// A compartment is reset when it has seen this many packets.
    pub reset_after: NonZeroU64,
    /// How long it may take for one.
    pub budget: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Division {
    /// A compartment for each of so many groups of IP flows, and one for all other packets.
    Flows(NonZeroU32),
    /// A compartment for each protocol, which invokes that of its payload.
    Protocols,
}

/// The compartments that dissect one capture. Each starts when it is first needed.
pub struct Sandboxes {
    cep: Cep,
    class: Class<DissectorObject>,
    policy: Policy,
    units: Vec<Unit>,
    /// How many packets a dissector has failed on.
    pub failures: u64,
}

/// Compartments that see the same packets: one, or one for each [`Family`].
#[derive(Default)]
struct Unit {
    compartments: Vec<Compartment<DissectorObject>>,
    seen: u64,
}

impl Sandboxes {
    /// `command` starts a program that calls [`serve`](crate::serve).
    pub fn new(cep: &Cep, command: &Command, policy: Policy) -> Result<Self> {
        let class = Class::new(cep, command)?.budget(policy.budget);
        let count = match policy.division {
            Division::Flows(groups) => groups.get() as usize + 1,
            Division::Protocols => 1,
        };
        let units = (0..count).map(|_| Unit::default()).collect();
        Ok(Self { cep: cep.clone(), class, policy, units, failures: 0 })
    }

    /// One line about `packet`. If a dissector fails, the line says so, and that one is reset.
    pub fn describe(&mut self, packet: Packet) -> Result<String> {
        let (unit, first, count) = match self.policy.division {
            Division::Flows(groups) => {
                (flow::hash(packet).map_or(0, |hash| hash % groups + 1), 0, 1)
            }
            Division::Protocols => (0, Family::of(packet.protocol) as usize, Family::ALL.len()),
        };
        let unit = &mut self.units[unit as usize];
        if unit.compartments.is_empty() {
            let start = |_| self.class.instantiate(&self.cep.allocate(1)?);
            unit.compartments = (0..count).map(start).collect::<Result<_>>()?;
            (0..count).try_for_each(|position| unit.introduce(position))?;
        }
        if unit.seen == self.policy.reset_after.get() {
            (0..count).try_for_each(|position| unit.reset(position))?;
            unit.seen = 0;
        }
        unit.seen += 1;

        let description = unit.compartments[first].ask(packet);
        if description.failed {
            self.failures += 1;
            for position in 0..count {
                if unit.compartments[position].status().is_err() {
                    unit.reset(position)?;
                }
            }
        }
        Ok(description.text)
    }
}

impl Unit {
    fn reset(&mut self, position: usize) -> Result<()> {
        self.compartments[position].reset()?;
        self.introduce(position)
    }

    /// Gives a compartment those that it may invoke, if there are others.
    fn introduce(&self, position: usize) -> Result<()> {
        for &family in Family::ALL[position].carried() {
            if let Some(next) = self.compartments.get(family as usize) {
                self.compartments[position]
                    .delegate(family, next.restrict(Permissions::empty())?)?;
            }
        }
        Ok(())
    }
}
