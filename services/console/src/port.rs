//! The driver: port 0 of a virtio console, as bytes in each direction.

use skerry::cap::Interrupt;
use skerry::device::Device;
use skerry::prelude::*;
use skerry_console::link::MAX_FRAME_BYTES;
use virtio_drivers::device::common::Feature;
use virtio_drivers::transport::Transport;
use virtio_drivers::transport::pci::PciTransport;

use crate::dma::{self, Receiver, Transmitter};

const RECEIVE_QUEUE: u16 = 0;
const TRANSMIT_QUEUE: u16 = 1;
const RECEIVE_BUFFER_BYTES: usize = 32 << 10;

pub struct Port {
    transport: PciTransport,
    receiver: Receiver,
    transmitter: Transmitter,
}

impl Port {
    /// The interrupt says that there is something to [`receive`](Self::receive).
    pub fn open(device: Device) -> Result<(Self, Interrupt)> {
        let mut transport = dma::transport(&device)?;
        transport.begin_init(Feature::VERSION_1);
        device.enable_msix()?;
        use_vector_0(&device, RECEIVE_QUEUE)?;
        let receiver = Receiver::new(&mut transport, RECEIVE_QUEUE, RECEIVE_BUFFER_BYTES)?;
        let transmitter = Transmitter::new(&mut transport, TRANSMIT_QUEUE, MAX_FRAME_BYTES)?;
        transport.finish_init();
        Ok((Self { transport, receiver, transmitter }, device.interrupt))
    }

    /// Shows `consume` what has arrived, if anything has. Nothing arrives before the first call.
    pub fn receive(&mut self, consume: impl FnOnce(&[u8])) -> Result<()> {
        self.receiver.poll(&mut self.transport, consume)
    }

    /// Returns when the bytes have left the machine.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.transmitter.send(&mut self.transport, bytes)
    }
}

/// Gives a queue an MSI-X vector, which `virtio-drivers` has no way to do.
fn use_vector_0(device: &Device, queue: u16) -> Result<()> {
    const VENDOR_CAPABILITY: u8 = 0x09;
    const COMMON_CONFIGURATION: u16 = 1;
    const QUEUE_SELECT: u64 = 0x16;
    const QUEUE_MSIX_VECTOR: u64 = 0x1a;
    let mut capabilities = device.capabilities()?.into_iter();
    let common = capabilities
        .find(|it| it.id == VENDOR_CAPABILITY && it.control >> 8 == COMMON_CONFIGURATION)
        .ok_or(Error::Unsupported)?;
    let bar = device.bar((device.config.read_u32(common.offset + 4)? & 0xff) as usize)?;
    let start = u64::from(device.config.read_u32(common.offset + 8)?);
    bar.write_u16(start + QUEUE_SELECT, queue)?;
    bar.write_u16(start + QUEUE_MSIX_VECTOR, 0)
}
