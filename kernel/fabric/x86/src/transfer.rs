//! Reads and writes through memory and port endpoints.
//!
//! Only the PE's own kernel can invalidate the endpoint, and that shares this vCPU. So a transfer
//! needs no lock, and a long one is simply cut short and checked again when the PE continues it.

use skerry_abi::dtu::MAX_TRANSFER_BYTES;
use skerry_abi::{Error, PhysAddr, Region, Result, Rights, Selector, Space, Span, VirtAddr};
use skerry_dtu::{self as dtu, Target};
use x86_64::instructions::port::{PortRead, PortWrite};

use crate::cpu::Cpu;
use crate::paging::AddressSpace;
use crate::physical::at;
use crate::{noc, nvm};

/// As the PE sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Moves some of `len` bytes, and returns how many.
#[inline(always)]
pub fn run(
    cpu: &mut Cpu,
    direction: Direction,
    endpoint: Selector,
    offset: u64,
    buffer: VirtAddr,
    len: u64,
) -> Result<u64> {
    let needed = if direction == Direction::Read { Rights::READ } else { Rights::WRITE };
    let target = dtu::target(
        &mut *noc::lock(cpu.id),
        cpu.current,
        endpoint,
        Span::new(offset, len),
        needed,
    )?;
    let space = cpu.running().space;
    match target {
        Target::Memory(Region { space: Space::Dram, span }) => copy(space, direction, span, buffer),
        Target::Memory(Region { space: Space::Nvm, span }) => {
            nvm::transfer(space, direction, span, buffer)
        }
        Target::Memory(Region { space: Space::Registers, span }) => {
            word(space, direction, span, buffer, register)
        }
        Target::Ports(ports) if ports.len == 8 => Err(Error::Unaligned),
        Target::Ports(ports) => word(space, direction, ports, buffer, port),
    }
}

/// Writes zeros to the start of `part`, and returns how many.
#[inline(never)]
pub fn clear(cpu: &mut Cpu, endpoint: Selector, part: Span) -> Result<u64> {
    let target = dtu::target(&mut *noc::lock(cpu.id), cpu.current, endpoint, part, Rights::WRITE)?;
    let len = part.len.min(MAX_TRANSFER_BYTES);
    match target {
        Target::Memory(Region { space: Space::Dram, span }) => {
            // SAFETY: it is DRAM that the PE may write, and holds nothing of the fabric's.
            unsafe { at::<u8>(PhysAddr(span.start)).write_bytes(0, len as usize) };
            Ok(len)
        }
        Target::Memory(Region { space: Space::Nvm, span }) => nvm::clear(span),
        _ => Err(Error::WrongKind),
    }
}

#[inline(always)]
fn copy(space: AddressSpace, direction: Direction, memory: Span, buffer: VirtAddr) -> Result<u64> {
    let (len, reading) =
        (memory.len.min(MAX_TRANSFER_BYTES) as usize, direction == Direction::Read);
    let moved = space.for_pieces(buffer, len, reading, |offset, piece, count| {
        let memory = at::<u8>(PhysAddr(memory.start + offset as u64));
        let (from, to) = if reading { (memory, piece) } else { (piece, memory) };
        // SAFETY: both are DRAM that the PE may access so, and hold nothing of the fabric's. PEs
        // of other vCPUs may use the same bytes meanwhile, which the fabric only ever copies.
        unsafe { to.copy_from(from, count) }
    });
    if moved == 0 && len > 0 { Err(Error::BadAddress) } else { Ok(moved as u64) }
}

/// One aligned access to a device, which `access` makes: a write if it is given a value.
#[inline(never)]
fn word(
    space: AddressSpace,
    direction: Direction,
    place: Span,
    buffer: VirtAddr,
    access: fn(Span, Option<u64>) -> u64,
) -> Result<u64> {
    if !matches!(place.len, 1 | 2 | 4 | 8) || !place.start.is_multiple_of(place.len) {
        return Err(Error::Unaligned);
    }
    let (mut bytes, len) = ([0; 8], place.len as usize);
    // Reading a register can change the device, so the buffer is tried first.
    let usable = match direction {
        Direction::Read => {
            space.write(buffer, &bytes[..len])
                && space.write(buffer, &access(place, None).to_le_bytes()[..len])
        }
        Direction::Write => space.read(buffer, &mut bytes[..len]),
    };
    if usable && direction == Direction::Write {
        access(place, Some(u64::from_le_bytes(bytes)));
    }
    if usable { Ok(place.len) } else { Err(Error::BadAddress) }
}

fn register(place: Span, value: Option<u64>) -> u64 {
    macro_rules! as_width {
        ($int:ty) => {{
            let register = at::<$int>(PhysAddr(place.start));
            // SAFETY: it is an aligned register of a device that the PE holds a capability for.
            unsafe {
                value
                    .inspect(|&value| register.write_volatile(value as $int))
                    .unwrap_or_else(|| register.read_volatile() as u64)
            }
        }};
    }
    match place.len {
        1 => as_width!(u8),
        2 => as_width!(u16),
        4 => as_width!(u32),
        _ => as_width!(u64),
    }
}

fn port(place: Span, value: Option<u64>) -> u64 {
    macro_rules! as_width {
        ($int:ty) => {{
            let port = place.start as u16;
            // SAFETY: it is a port that the PE holds a capability for.
            unsafe {
                value
                    .inspect(|&value| <$int>::write_to_port(port, value as $int))
                    .unwrap_or_else(|| <$int>::read_from_port(port).into())
            }
        }};
    }
    match place.len {
        1 => as_width!(u8),
        2 => as_width!(u16),
        _ => as_width!(u32),
    }
}
