//! Socket addresses in the program's memory.

use linux_raw_sys::net::{AF_INET, AF_UNIX};
use skerry::net::SocketAddrV4;

use crate::errno::{Errno, Result, require};
use crate::memory::Address;
use crate::process::Process;

/// `struct sockaddr_in`.
type Encoded = [u8; 16];

#[derive(Clone, Copy)]
pub enum SocketName {
    Internet(SocketAddrV4),
    /// That of either end of a pair.
    Unnamed,
}

impl Process {
    pub(super) fn socket_address(&mut self, place: Address, len: u32) -> Result<SocketAddrV4> {
        require(len as usize >= size_of::<Encoded>(), Errno::EINVAL)?;
        let [low, high, port_high, port_low, a, b, c, d, ..]: Encoded = self.memory.get(place)?;
        require(u32::from(u16::from_le_bytes([low, high])) == AF_INET, Errno::EAFNOSUPPORT)?;
        Ok(SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([port_high, port_low])))
    }

    /// Writes as much of `name` as there is room for, and its whole length.
    pub(super) fn put_name(
        &mut self,
        name: SocketName,
        place: Address,
        len_place: Address,
    ) -> Result<()> {
        let mut encoded = Encoded::default();
        let (family, len) = match name {
            SocketName::Unnamed => (AF_UNIX, size_of::<u16>()),
            SocketName::Internet(address) => {
                encoded[2..4].copy_from_slice(&address.port().to_be_bytes());
                encoded[4..8].copy_from_slice(&address.ip().octets());
                (AF_INET, encoded.len())
            }
        };
        encoded[..2].copy_from_slice(&(family as u16).to_le_bytes());
        let room = self.room_at(len_place)?;
        self.memory.write(place, &encoded[..len.min(room)])?;
        self.memory.put(len_place, len as u32)
    }

    /// The length of a buffer, which the program keeps at `place`.
    pub(super) fn room_at(&mut self, place: Address) -> Result<usize> {
        usize::try_from(self.memory.get::<i32>(place)?).map_err(|_| Errno::EINVAL)
    }
}
