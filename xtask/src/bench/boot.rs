//! From QEMU's start to Skerry's prompt, or to the first line of Linux's first program.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::linux::{Image, Linux};
use super::machine::{Needs, Shell};
use super::median;
use super::report::{Report, System, Unit};
use crate::driver::{PROMPT, Run, Terminal};

pub const NAME: &str = "boot";
const BOOTS: usize = 5;

pub fn measure(vs_linux: bool, report: &mut Report) -> Result<()> {
    let mut record = |system, boot: &dyn Fn() -> Result<Duration>| {
        let times = (0..BOOTS).map(|_| Ok(boot()?.as_nanos() as u64)).collect::<Result<_>>();
        times.map(|times| report.record(NAME, system, Unit::Nanos, median(times)))
    };
    record(System::Skerry, &skerry)?;
    if vs_linux {
        let image = Image::build(&Needs::default())?;
        record(System::Linux, &|| linux(&image))?;
    }
    Ok(())
}

fn skerry() -> Result<Duration> {
    let mut terminal = Terminal::open(Run::shell().options("--verbose"))?;
    terminal.expect("skerry: starting")?;
    let started = Instant::now();
    terminal.expect(PROMPT)?;
    let took = started.elapsed();
    terminal.press("exit\r")?.wait()?;
    Ok(took)
}

fn linux(image: &Image) -> Result<Duration> {
    let started = Instant::now();
    let mut linux = Linux::start(image, None)?;
    linux.read_line()?;
    Ok(started.elapsed())
}
