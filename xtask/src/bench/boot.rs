//! From QEMU's start to Skerry's prompt, or to the first line of Linux's first program.

use std::time::Instant;

use anyhow::Result;

use super::catalog::{Family, Nature, Request};
use super::linux::{Image, Linux};
use super::machine::{Needs, Shell};
use super::median;
use super::monitor::Monitor;
use super::report::{Report, System, Unit};
use crate::driver::{PROMPT, Run, Terminal};

pub const FAMILY: Family =
    Family { title: "boots", program: None, benchmarks: || vec![Nature::Steady.of(NAME)], measure };

const NAME: &str = "boot";
const TIMED_BOOTS: usize = 5;

fn measure(request: &Request, report: &mut Report) -> Result<()> {
    let image = request.vs_linux.then(|| Image::build(&Needs::NOTHING)).transpose()?;
    for &unit in request.units {
        let (mut own, mut peer) = (Vec::new(), Vec::new());
        for _ in 0..if unit == Unit::Nanos { TIMED_BOOTS } else { 1 } {
            own.push(skerry(unit)?);
            peer.extend(image.as_ref().map(|image| linux(image, unit)).transpose()?);
        }
        report.record(NAME, System::Skerry, unit, median(own));
        if request.vs_linux {
            report.record(NAME, System::Linux, unit, median(peer));
        }
    }
    Ok(())
}

fn skerry(unit: Unit) -> Result<u64> {
    let (monitor, socket) = Monitor::for_unit(unit)?.unzip();
    let run = Run::shell().options("--verbose");
    let mut terminal = Terminal::open(socket.iter().fold(run, |run, it| it.attach(run)))?;
    drop(socket);
    terminal.expect("skerry: starting")?;
    let started = Instant::now();
    terminal.expect(PROMPT)?;
    let cost = since(started, monitor)?;
    terminal.press("exit\r")?.wait()?;
    Ok(cost)
}

fn linux(image: &Image, unit: Unit) -> Result<u64> {
    let (monitor, socket) = Monitor::for_unit(unit)?.unzip();
    let started = Instant::now();
    let mut linux = Linux::start(image, socket)?;
    linux.read_line()?;
    since(started, monitor)
}

/// Either system is waiting for input by now, so its count stands still.
fn since(started: Instant, monitor: Option<Monitor>) -> Result<u64> {
    monitor.map_or(Ok(started.elapsed().as_nanos() as u64), |mut monitor| monitor.instructions())
}
