//! The settings that `CONFIG` shows and changes. They last until the service stops.

use alloc::collections::BTreeMap;

use super::Settings;
use super::events::Events;
use crate::value::Bytes;

/// The longest key, value or element.
pub const MAX_BULK_BYTES: usize = 512 << 20;

/// The kinds of client that have an output limit each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Normal,
    Replica,
    PubSub,
}

impl Class {
    pub fn named(word: &[u8]) -> Option<Self> {
        let names = ["normal", "replica", "slave", "pubsub"];
        let classes = [Self::Normal, Self::Replica, Self::Replica, Self::PubSub];
        let index = names.iter().position(|name| word.eq_ignore_ascii_case(name.as_bytes()));
        index.map(|index| classes[index])
    }
}

/// Zero is no limit.
#[derive(Clone, Copy, Default)]
pub struct OutputLimit {
    pub hard_bytes: usize,
    pub soft_bytes: usize,
    pub soft_seconds: i64,
}

/// Up to where Redis would keep a collection in a compact encoding.
#[derive(Clone, Copy)]
pub struct Threshold {
    pub entries: usize,
    pub value_bytes: usize,
}

#[derive(Clone)]
pub struct Config {
    pub port: u16,
    /// Empty if none is needed.
    pub password: Bytes,
    pub max_clients: usize,
    pub max_bulk_bytes: usize,
    pub max_input_bytes: usize,
    /// Zero leaves it to the keyspace.
    pub max_memory_bytes: usize,
    /// Zero lets clients idle for ever.
    pub idle_seconds: usize,
    pub output_limits: [OutputLimit; 3],
    pub events: Events,
    pub hash: Threshold,
    pub sorted_set: Threshold,
    pub intset_entries: usize,
    /// The settings without effect that have been set, by name.
    pub inert: BTreeMap<&'static str, Bytes>,
}

impl Config {
    pub fn new(settings: Settings) -> Self {
        let limit = |hard_mib: usize, soft_mib: usize| OutputLimit {
            hard_bytes: hard_mib << 20,
            soft_bytes: soft_mib << 20,
            soft_seconds: 60,
        };
        Self {
            port: settings.port,
            password: settings.password.as_deref().unwrap_or_default().into(),
            max_clients: settings.max_clients,
            max_bulk_bytes: MAX_BULK_BYTES,
            max_input_bytes: 1 << 30,
            max_memory_bytes: 0,
            idle_seconds: 0,
            output_limits: [OutputLimit::default(), limit(256, 64), limit(32, 8)],
            events: Events::empty(),
            hash: Threshold { entries: 512, value_bytes: 64 },
            sorted_set: Threshold { entries: 128, value_bytes: 64 },
            intset_entries: 512,
            inert: BTreeMap::new(),
        }
    }
}
