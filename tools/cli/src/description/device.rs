//! A program's `device`: which PCI function it drives, and what QEMU adds to the machine for it.
//!
//! A system file must not be able to reach the host. QEMU's devices do that through properties
//! that name a file, a socket or a backend, so no property is ever text. The few models that need
//! no such name are refused, and so is every model that is not a PCI function.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::str::FromStr;

use serde::Deserialize;
use skerry_abi::PAGE_SIZE;
use skerry_abi::system::Device;
use toml::{Spanned, Value};

use super::mistake::Mistake;
use super::syntax::{Memory, Name, scalar};
use crate::size::Size;

/// A model with one of these words in its name hands over a part of the host.
const HOST_WORDS: [&str; 6] = ["host", "proxy", "pvrdma", "vfio", "vhost", "xen"];
/// The properties that the launcher sets, or that mean something to QEMU itself.
const OWN_PROPERTIES: [&str; 6] = ["addr", "bus", "driver", "help", "id", "romfile"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in { pci = \"1af4:1043\", dma = \"64K\" }")]
pub struct DeviceTable {
    #[serde(deserialize_with = "scalar")]
    pci: PciId,
    #[serde(default = "one_page", deserialize_with = "scalar")]
    dma: Memory,
    qemu: Option<Name>,
    #[serde(default)]
    properties: BTreeMap<Name, Spanned<Value>>,
}

fn one_page() -> Memory {
    Memory(Size(PAGE_SIZE))
}

/// The value of one `-device` option, checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QemuDevice(String);

impl QemuDevice {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl DeviceTable {
    pub fn device(&self) -> Device {
        let (PciId { vendor, device }, Memory(Size(dma_bytes))) = (self.pci, self.dma);
        Device { vendor, device, dma_bytes: dma_bytes.next_multiple_of(PAGE_SIZE) }
    }

    pub fn qemu_device(&self) -> Result<Option<QemuDevice>, Mistake> {
        let Some(model) = &self.qemu else {
            return self.properties.keys().next().map_or(Ok(None), |name| {
                Err(Mistake::at(name, "only a device that is added has properties")
                    .advise("name its model too, as in `qemu = \"edu\"`"))
            });
        };
        // With no ROM, the firmware runs no code of the device's.
        let mut option = format!("{},bus=pcie.0,romfile=", plain(model, "a QEMU model")?);
        let lowercase = model.get_ref().to_lowercase();
        if lowercase == "help" || lowercase.split('-').any(|word| HOST_WORDS.contains(&word)) {
            return Err(Mistake::at(model, format!("`{model}` is not an emulated device"))
                .advise("a guest gets no part of the host"));
        }
        for (name, value) in &self.properties {
            if OWN_PROPERTIES.contains(&plain(name, "a property")?) {
                return Err(Mistake::at(name, format!("a system file cannot set `{name}`")));
            }
            let _ = match value.get_ref() {
                Value::Integer(number) => write!(option, ",{name}={number}"),
                Value::Boolean(true) => write!(option, ",{name}=on"),
                Value::Boolean(false) => write!(option, ",{name}=off"),
                _ => {
                    return Err(Mistake::at(value, "a property is a whole number, true or false")
                        .advise("text could name a file or a network of the host"));
                }
            };
        }
        Ok(Some(QemuDevice(option)))
    }
}

/// A word in which QEMU's parser finds no syntax.
fn plain<'a>(name: &'a Name, what: &str) -> Result<&'a str, Mistake> {
    let text = name.get_ref();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_plain || !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Err(Mistake::at(name, format!("{text:?} cannot be the name of {what}"))
            .advise("use letters, digits, `-` and `_`, and set properties in `properties`"));
    }
    Ok(text)
}

#[derive(Clone, Copy)]
struct PciId {
    vendor: u16,
    device: u16,
}

impl FromStr for PciId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hex = |digits| u16::from_str_radix(digits, 16).ok();
        let ids = |(vendor, device)| Some(Self { vendor: hex(vendor)?, device: hex(device)? });
        let id = text.split_once(':').and_then(ids);
        id.ok_or("expected VENDOR:DEVICE in hexadecimal, such as \"1af4:1043\"")
    }
}
