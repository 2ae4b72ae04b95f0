use skerry::cap::MemCap;
use skerry::device::Registers;

use super::*;

/// Plain memory stands in for the registers.
#[skerry::test]
fn another_device_is_refused() -> Result<()> {
    let registers = Registers(MemCap::allocate(4096)?);
    assert!(card::identify(&registers).is_err());
    registers.write_u32(0, 0x0100_00ed)?;
    card::identify(&registers)
}

/// Only QEMU has the card, so this is a client of the driver that system.toml starts.
#[cfg(guest)]
#[skerry::test]
fn the_card_computes_and_copies() -> Result<()> {
    let card = {{Name}}Client::connect("{{name}}")?;
    assert_eq!(card.factorial(12)?, 479_001_600);
    assert!(card.factorial(13).is_err());
    card.store(b"abcdef")?;
    card.store(b"XY")?;
    assert_eq!(card.load(4)?, b"XYcd");
    assert!(card.load(4096).is_err());
    Ok(())
}
