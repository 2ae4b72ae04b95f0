//! The driver: a virtio network device, as frames in each direction.

use skerry::cap::Interrupt;
use skerry::device::Device;
use skerry::prelude::*;
use skerry_tcp::{Link, MAX_FRAME_BYTES};
use skerry_virtio::{Receiver, Transmitter, Virtio};

const RECEIVE_QUEUE: u16 = 0;
const TRANSMIT_QUEUE: u16 = 1;
const RECEIVE_BUFFERS: usize = 128;
const TRANSMIT_BUFFERS: usize = 64;
/// It comes before each frame, and says nothing while no offload is in use.
const HEADER_BYTES: usize = 12;
const BUFFER_BYTES: usize = HEADER_BYTES + MAX_FRAME_BYTES;

pub struct Card {
    virtio: Virtio,
    receiver: Receiver<RECEIVE_BUFFERS>,
    pub outlet: Outlet,
}

pub struct Outlet {
    transmitter: Transmitter<TRANSMIT_BUFFERS>,
    /// Every frame is dropped, so that the device never acts.
    is_unplugged: bool,
}

impl Card {
    /// The interrupt says that a frame has arrived, or that there is room to send again.
    pub fn open(device: Device, is_unplugged: bool) -> Result<(Self, Interrupt)> {
        let mut virtio = Virtio::reset(&device)?;
        skerry_virtio::enable_interrupt(&device, RECEIVE_QUEUE)?;
        skerry_virtio::enable_interrupt(&device, TRANSMIT_QUEUE)?;
        let receiver = Receiver::new(&mut virtio, RECEIVE_QUEUE, BUFFER_BYTES)?;
        let transmitter = Transmitter::new(&mut virtio, TRANSMIT_QUEUE, BUFFER_BYTES)?;
        let outlet = Outlet { transmitter, is_unplugged };
        virtio.start();
        Ok((Self { virtio, receiver, outlet }, device.interrupt))
    }

    /// Shows `consume` the frames that have arrived, each with room for an answer. Returns whether
    /// it stopped early, so that a flood leaves time for the clients.
    pub fn receive(&mut self, mut consume: impl FnMut(&[u8], &mut Outlet)) -> Result<bool> {
        let Self { virtio, receiver, outlet } = self;
        for _ in 0..RECEIVE_BUFFERS {
            let has_room = outlet.has_room();
            let unwrap = |bytes: &[u8]| consume(bytes.get(HEADER_BYTES..).unwrap_or(&[]), outlet);
            if !has_room || !receiver.receive(virtio, unwrap)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Has the device send the frames that it was given.
    pub fn flush(&mut self) {
        self.outlet.transmitter.flush(&mut self.virtio);
    }
}

impl Link for Outlet {
    fn has_room(&mut self) -> bool {
        self.transmitter.has_room()
    }

    fn send(&mut self, len: usize, fill: &mut dyn FnMut(&mut [u8])) {
        if self.is_unplugged {
            return;
        }
        // TCP repeats what is lost.
        let _ = self.transmitter.send(HEADER_BYTES + len, |buffer| {
            let (header, frame) = buffer.split_at_mut(HEADER_BYTES);
            header.fill(0);
            fill(frame);
        });
    }
}
