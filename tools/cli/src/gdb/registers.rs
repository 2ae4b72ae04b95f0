//! A PE's registers, in the order and the widths that gdb expects of x86-64.

use std::mem::offset_of;

use anyhow::Result;
use skerry_abi::debug::Instance;
use skerry_abi::upcall::{Registers, VectorRegisters};
use skerry_abi::{VirtAddr, layout};

use super::link::hex;
use super::machine::Machine;

const RIP: usize = offset_of!(Registers, rip);
const RFLAGS: usize = offset_of!(Registers, rflags);
/// Makes the processor trap after one instruction.
const TRAP_FLAG: u64 = 1 << 8;
/// The flags that instructions compute. The others are not gdb's to set.
const STATUS_FLAGS: u64 = 0x08d5;
/// Places in [`VectorRegisters`].
const SSE_CONTROL: usize = 24;
const X87_STACK: usize = 32;
const XMM: usize = 160;

/// Where the fabric keeps a register.
#[derive(Clone, Copy)]
enum Home {
    General(usize),
    Vector(usize),
    Nowhere,
}

/// Each register's home and width, by gdb's number for it.
fn all() -> impl Iterator<Item = (Home, usize)> {
    macro_rules! general {
        ($($name:ident)*) => { [$((Home::General(offset_of!(Registers, $name)), 8)),*] };
    }
    let bank = |start, count, width| (0..count).map(move |n| (Home::Vector(start + 16 * n), width));
    let (segments, x87_controls) = ([(Home::Nowhere, 4); 6], [(Home::Nowhere, 4); 8]);
    general!(rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip)
        .into_iter()
        .chain([(Home::General(RFLAGS), 4)])
        .chain(segments)
        .chain(bank(X87_STACK, 8, 10))
        .chain(x87_controls)
        .chain(bank(XMM, 16, 16))
        .chain([(Home::Vector(SSE_CONTROL), 4)])
}

fn encode(general: &[u8], vectors: &[u8]) -> String {
    let digits = all().map(|(home, width)| match home {
        Home::General(offset) => hex(&general[offset..][..width]),
        Home::Vector(offset) => hex(&vectors[offset..][..width]),
        Home::Nowhere => "00".repeat(width),
    });
    digits.collect()
}

pub fn read(machine: &mut Machine, instance: &Instance) -> Result<String> {
    let general = machine.read(instance.registers, size_of::<Registers>())?;
    Ok(encode(&general, &machine.read(instance.vectors, size_of::<VectorRegisters>())?))
}

/// Those of a program that is yet to start at `entry`.
pub fn initial(entry: VirtAddr) -> String {
    let mut general = [0; size_of::<Registers>()];
    general[RIP..][..8].copy_from_slice(&entry.0.to_le_bytes());
    encode(&general, &[0; size_of::<VectorRegisters>()])
}

/// Returns whether the register can hold `bytes`. Some values would fault in the fabric.
pub fn write(machine: &mut Machine, of: &Instance, number: usize, bytes: &[u8]) -> Result<bool> {
    // gdb also sets registers that only Linux has.
    let Some((home, width)) = all().nth(number) else { return Ok(true) };
    let value = bytes.iter().rev().fold(0, |value: u64, &byte| value << 8 | u64::from(byte));
    match home {
        _ if bytes.len() != width => return Ok(false),
        Home::General(RIP) if !layout::USER.contains(value) => return Ok(false),
        Home::Vector(SSE_CONTROL) if value > u16::MAX.into() => return Ok(false),
        Home::General(RFLAGS) => set_flags(machine, of, STATUS_FLAGS, value)?,
        Home::General(offset) => machine.write(of.registers + offset as u64, bytes)?,
        Home::Vector(offset) => machine.write(of.vectors + offset as u64, bytes)?,
        Home::Nowhere => {}
    }
    Ok(true)
}

fn set_flags(machine: &mut Machine, instance: &Instance, mask: u64, flags: u64) -> Result<()> {
    let place = instance.registers + RFLAGS as u64;
    let kept = machine.word(place)? & !mask;
    machine.write(place, &(kept | flags & mask).to_le_bytes())
}

pub fn set_stepping(machine: &mut Machine, instance: &Instance, stepping: bool) -> Result<()> {
    set_flags(machine, instance, TRAP_FLAG, if stepping { TRAP_FLAG } else { 0 })
}

/// Moves a PE that has run an `int3` back onto it, if `is_breakpoint` says so of its address.
pub fn rewind(
    machine: &mut Machine,
    instance: &Instance,
    is_breakpoint: impl FnOnce(u64) -> bool,
) -> Result<bool> {
    let place = instance.registers + RIP as u64;
    let address = machine.word(place)?.wrapping_sub(1);
    let rewinds = is_breakpoint(address);
    if rewinds {
        machine.write(place, &address.to_le_bytes())?;
    }
    Ok(rewinds)
}
