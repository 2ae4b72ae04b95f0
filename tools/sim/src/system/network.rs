//! The links between kernels.
//!
//! The protocol relies on order only between each pair of kernels. So each link here ends at a
//! receive endpoint of its own, on a PE beside the receiving kernel, and any link may go next.

use std::rc::Rc;

use skerry_abi::control::{Binding, KERNEL_GENERATION, PePages, SYSCALL_ENDPOINT, Slots, link_to};
use skerry_abi::dtu::Source;
use skerry_abi::object::{Channel, Gate};
use skerry_abi::syscall::MAX_SYSCALL_BYTES;
use skerry_abi::{Error, GroupId, Label, PeId, PhysAddr, Result, Selector, packed};
use skerry_core::Message;
use skerry_dtu::{self as dtu, Patience};

use super::hardware::Hardware;
use crate::Shape;

/// A PE can wait on fewer endpoints than there can be kernels.
const LINKS_PER_PORT: u8 = 32;
/// Where the pages of kernels and ports lie, far above any group's DRAM.
const FIXED_PAGES: u64 = 1 << 50;
const FIXED_BYTES_PER_PE: u64 = 1 << 24;

/// A message in a window.
#[derive(Clone, Debug)]
pub struct Flight {
    pub from: GroupId,
    pub to: GroupId,
    pub message: Rc<Message>,
}

/// How many PEs the machine needs, ports included.
pub fn pes(shape: &Shape) -> usize {
    let last = GroupId(shape.kernels - 1);
    port(shape, last, last).0.index() + 1
}

fn port(shape: &Shape, from: GroupId, to: GroupId) -> (PeId, u8) {
    let row = u16::from(from.0 / LINKS_PER_PORT) * u16::from(shape.kernels);
    (PeId(shape.topology().pes() as u16 + row + u16::from(to.0)), from.0 % LINKS_PER_PORT)
}

/// Starts the kernels' PEs, and gives them their endpoints.
pub fn wire(hardware: &mut Hardware, shape: &Shape) -> Result<()> {
    let topology = shape.topology();
    for to in topology.group_ids() {
        open(hardware, topology.kernel_pe(to), SYSCALL_ENDPOINT, shape.pes_per_group)?;
    }
    for to in topology.group_ids() {
        for from in topology.group_ids().filter(|&from| from != to) {
            let (pe, endpoint) = port(shape, from, to);
            // A spare slot leaves it to the credits alone to hold the window.
            let gate = open(hardware, pe, endpoint, shape.window + 1)?;
            let channel = Channel { gate, label: Label(from.0.into()), credits: shape.window };
            hardware.rebind(topology.kernel_pe(from), link_to(to), Some(Binding::Send(channel)))?;
        }
    }
    Ok(())
}

fn open(hardware: &mut Hardware, pe: PeId, endpoint: u8, count: u8) -> Result<Gate> {
    let pages = PhysAddr(FIXED_PAGES + u64::from(pe.0) * FIXED_BYTES_PER_PE);
    if hardware.pe(pe).dtu.is_off() {
        dtu::prepare(hardware, pe, PePages(pages))?;
        dtu::start(hardware, pe)?;
    }
    let (generation, max_message_bytes) = (KERNEL_GENERATION, MAX_SYSCALL_BYTES);
    let room = Slots::bytes(u8::MAX.into(), max_message_bytes);
    let base = pages + PePages::BYTES + u64::from(endpoint) * room;
    let slots = Slots { base, count: count.into(), max_message_bytes };
    hardware.rebind(pe, Selector(endpoint.into()), Some(Binding::Receive { generation, slots }))?;
    Ok(Gate { pe, endpoint, generation, max_message_bytes })
}

/// Sends from the kernel on `pe`, and returns whether its DTU had a credit.
pub fn send(hardware: &mut Hardware, pe: PeId, to: GroupId, message: &Message) -> Result<bool> {
    let payload = hardware.pack(pe, message);
    let sent = dtu::send(hardware, pe, link_to(to), payload, Patience::Fail);
    hardware.clear_outbox(pe);
    match sent {
        Ok(_) => Ok(true),
        Err(Error::NotSent) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Takes a link's oldest message, which returns its credit.
pub fn receive(
    hardware: &mut Hardware,
    shape: &Shape,
    from: GroupId,
    to: GroupId,
) -> Option<Message> {
    let (pe, endpoint) = port(shape, from, to);
    let (_, bytes) = hardware.take(pe, Source::endpoint(endpoint))?;
    Some(packed::from_bytes(&bytes).expect("a kernel decodes what another has encoded"))
}
