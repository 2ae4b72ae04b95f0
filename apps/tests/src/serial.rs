//! A driver of a 16550 UART on PCI, which has its registers in an I/O BAR.

use skerry::device::Device;
use skerry::prelude::*;
use skerry::process::ExitCode;

const DATA: u64 = 0;
const MODEM_CONTROL: u64 = 4;
const LOOPBACK: u8 = 1 << 4;
const PORTS: u64 = 8;

/// Sends a byte to itself, and then tries the port after its own.
pub fn run() -> Result<ExitCode> {
    let device = Device::claim()?;
    let (ports, mut byte) = (device.io_bar(0)?, [0]);
    ports.write(MODEM_CONTROL, &[LOOPBACK])?;
    ports.write(DATA, b"S")?;
    ports.read(DATA, &mut byte)?;
    println!("{}", char::from(byte[0]));
    println!("{:?}", ports.read(PORTS, &mut byte));
    Ok(ExitCode::SUCCESS)
}
