//! The controller, tested through its public interface on media in memory.

mod damage;
mod fixture;
mod folder;
mod model;
mod power;
mod refusal;
mod regions;
mod salvage;
mod secrecy;

use skerry_nvm::host::{self, Controller, Device};
use skerry_nvm::{Address, Area, Medium, PersistLevel, Plan, PlanError, Region, Result};

const BLOCK: u64 = skerry_nvm::BLOCK_BYTES as u64;
const PAGE: u64 = skerry_nvm::PAGE_BYTES as u64;
const MIB: u64 = 1 << 20;
const MEDIA: [Medium; 2] = [Medium::Image, Medium::Chip];

fn persistent(name: &str, bytes: u64) -> Region<'_> {
    Region { name, area: Area::Persistent, bytes }
}

fn volatile(name: &str, bytes: u64) -> Region<'_> {
    Region { name, area: Area::Volatile, bytes }
}

fn plan<'a>(persist: PersistLevel, regions: &'a [Region]) -> Plan<'a> {
    Plan { bytes: regions.iter().map(|region| region.bytes).sum(), persist, regions }
}

/// A new NVM with one persistent region, and the region's start.
fn device(persist: PersistLevel, bytes: u64) -> (Device, Address) {
    let device = Device::new(&plan(persist, &[persistent("data", bytes)]));
    let start = device.start_of("data");
    (device, start)
}

/// Carries out a plan as the launcher does. The inner result is that of the stores.
fn replan(device: &Device, plan: &Plan) -> Result<Result<()>, PlanError> {
    let planned = skerry_nvm::inspect(device).unwrap().planned(plan)?;
    device.resize(Medium::Image, skerry_nvm::image_bytes(planned.bytes()));
    Ok(skerry_nvm::configure(&mut device.clone(), &planned))
}

fn boot(device: &Device) -> Controller<Device> {
    host::boot(device.clone()).unwrap()
}

fn read(nvm: &mut Controller<Device>, address: Address, len: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0xee; len as usize];
    nvm.read(address, &mut bytes).map(|()| bytes)
}

/// Bytes that differ from block to block, and from those of another seed.
fn pattern(seed: u64, len: u64) -> Vec<u8> {
    let mix = |index: u64| ((index ^ seed << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
    (1..=len).map(mix).collect()
}

fn contents(device: &Device) -> impl PartialEq + use<> {
    MEDIA.map(|medium| device.pages(medium))
}
