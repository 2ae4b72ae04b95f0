//! The `ports` key.

use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};
use skerry_abi::system::PortRange;

use super::scalar;

/// One port, or `FIRST-LAST`.
pub struct Ports(pub PortRange);

impl FromStr for Ports {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match [first, last].map(str::parse::<NonZeroU16>) {
            [Ok(first), Ok(last)] if first <= last => {
                Ok(Self(PortRange { first: first.get(), last: last.get() }))
            }
            _ => Err("expected a port from 1 to 65535, or a range such as \"8000-8099\""),
        }
    }
}

impl<'de> Deserialize<'de> for Ports {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer)
    }
}
