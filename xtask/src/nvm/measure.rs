//! `cargo xtask bench-nvm`: what each persist level costs, and what it saves in recovery.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use skerry_nvm::host::{self, Device};
use skerry_nvm::{Area, BLOCK_BYTES, Medium, PAGE_BYTES, PersistLevel, Plan, Region, image_bytes};

use super::{Victim, probe_line, probe_system};
use crate::driver::{self, Run};
use crate::scenarios::fixtures::{Folder, noise};

const MIB: u64 = 1 << 20;
/// Eight times what the counter cache covers.
const SMALL_NVM_BYTES: u64 = 64 * MIB;

#[derive(clap::Args)]
pub struct Options {
    /// The sizes at which to measure recovery. Each needs a sixth more than that on the disk
    #[arg(long, value_name = "GIB,...", value_delimiter = ',', default_value = "1,10",
          value_parser = clap::value_parser!(u64).range(1..=64))]
    sizes: Vec<u64>,

    /// Measure only this
    #[arg(long, value_enum)]
    only: Option<Part>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Part {
    Writes,
    Speed,
    Recovery,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    driver::prepare();
    let wanted = |part| options.only.is_none_or(|only| only == part);
    print_row("persist level", PersistLevel::ALL.map(|persist| persist.to_string()));
    if wanted(Part::Writes) {
        for len in [BLOCK_BYTES, PAGE_BYTES] {
            let cells = per_level(|persist| writes_per_store(persist, len))?;
            let cells = cells.iter().map(|writes| format!("{writes:.2}"));
            print_row(&format!("NVM writes per store of {len} bytes"), cells);
        }
    }
    if wanted(Part::Speed) {
        print_speeds(&per_level(nanos_by_name)?);
    }
    for &gib in options.sizes.iter().filter(|_| wanted(Part::Recovery)) {
        let folder = filled(gib << 30)?;
        let cells = per_level(|persist| recovery_millis(&folder, gib << 30, persist))?;
        print_row(&format!("recovery of {gib} GiB, ms"), cells);
    }
    Ok(ExitCode::SUCCESS)
}

fn per_level<T>(measure: impl Fn(PersistLevel) -> Result<T>) -> Result<Vec<T>> {
    PersistLevel::ALL.into_iter().map(measure).collect()
}

fn print_row(label: &str, cells: impl IntoIterator<Item = String>) {
    let cells: String = cells.into_iter().map(|cell| format!("{cell:>9}")).collect();
    println!("{label:36}{cells}");
}

fn region(bytes: u64) -> [Region<'static>; 1] {
    [Region { name: "r", area: Area::Persistent, bytes }]
}

/// The 64-byte blocks of the image that an aligned store at a random place writes, on average.
fn writes_per_store(persist: PersistLevel, len: usize) -> Result<f64> {
    const STORES: usize = 20_000;
    let bytes = SMALL_NVM_BYTES;
    let device = Device::new(&Plan { bytes, persist, regions: &region(bytes) });
    let (start, mut nvm) = (device.start_of("r"), host::boot(device.clone())?);
    nvm.write(start, &noise(1, bytes as usize))?;
    let (before, data) = (device.image_block_writes(), noise(2, len));
    for &place in noise(3, 8 * STORES).as_chunks().0 {
        nvm.write(start + u64::from_le_bytes(place) % bytes / len as u64 * len as u64, &data)?;
    }
    Ok((device.image_block_writes() - before) as f64 / STORES as f64)
}

/// Times each kind of access in the guest, on a fresh NVM.
fn nanos_by_name(persist: PersistLevel) -> Result<BTreeMap<String, f64>> {
    let folder = Folder::new()?;
    let system =
        probe_system(&folder, &format!("persist = '{persist}'"), "size = '1G'", "measure")?;
    let direct = Run::shell().option("--system", system).finish()?.exits(0)?;
    let files =
        probe_line(&folder, persist, "nvm-probe measure-file /data/f")?.finish()?.exits(0)?;
    let figure = |line: &str| {
        let (name, nanos) = line.split_once(' ').context("the probe prints names and figures")?;
        Ok((name.to_owned(), nanos.parse()?))
    };
    (direct.text() + &files.text()).lines().map(figure).collect()
}

fn print_speeds(levels: &[BTreeMap<String, f64>]) {
    for (name, label) in [
        ("write", "sequential write, MB/s"),
        ("read", "sequential read, MB/s"),
        ("file_write", "sequential write of /data, MB/s"),
        ("file_read", "sequential read of /data, MB/s"),
    ] {
        let rate = |nanos: &BTreeMap<_, _>| format!("{:.1}", PAGE_BYTES as f64 * 1e3 / nanos[name]);
        print_row(label, levels.iter().map(rate));
    }
    for (name, label) in
        [("small_write", "random 64-byte write, µs"), ("small_read", "random 64-byte read, µs")]
    {
        print_row(label, levels.iter().map(|nanos| format!("{:.1}", nanos[name] / 1e3)));
    }
}

/// A state folder whose every page holds random bytes. The host writes them many times faster.
fn filled(bytes: u64) -> Result<Folder> {
    let folder = Folder::new()?;
    let disk = rustix::fs::statvfs(folder.path())?;
    let (free, needed) = (disk.f_bavail * disk.f_frsize / MIB, image_bytes(bytes) / MIB);
    ensure!(free > needed, "the temporary folder has {free} MiB free, and this needs {needed}");

    let state = host::Folder::create(folder.path())?;
    let plan = Plan { bytes, persist: PersistLevel::One, regions: &region(bytes) };
    let (start, _) = state.prepare(&plan)?.region("r").context("the plan has this region")?;
    let (mut nvm, data) = (state.boot()?, noise(4, MIB as usize));
    let bar = skerry_cli::progress_bar("filling", bytes);
    for offset in (0..bytes).step_by(data.len()) {
        nvm.write(start + offset, &data)?;
        bar.inc(MIB);
    }
    nvm.shut_down()?;
    state.sync()?;
    Ok(folder)
}

/// Kills a guest that writes all over the NVM, and gives the median time that a recovery then takes.
fn recovery_millis(folder: &Folder, bytes: u64, persist: PersistLevel) -> Result<String> {
    let (nvm, region) =
        (format!("size = {bytes}, persist = '{persist}'"), format!("size = {bytes}"));
    let boot = |action| {
        let system = probe_system(folder, &nvm, &region, action)?;
        anyhow::Ok(Run::shell().option("--system", system).option("--state", folder.path()))
    };
    let mut millis = Vec::new();
    for _ in 0..3 {
        let victim = Victim::start(boot("scatter")?)?.once_printing()?;
        victim.kill_after(|| thread::sleep(Duration::from_millis(300)))?;
        evict(&folder.path().join(Medium::Image.file_name()))?;
        let outcome = boot("count")?.finish()?.exits(0)?;
        let figure = outcome.stderr.split_once("recovered in ").and_then(|it| it.1.split_once(' '));
        millis.push(figure.with_context(|| format!("no recovery\n{outcome}"))?.0.parse::<f64>()?);
    }
    millis.sort_by(f64::total_cmp);
    Ok(format!("{:.1}", millis[1]))
}

/// Drops a file from the host's page cache, where the host can be asked to.
fn evict(path: &Path) -> Result<()> {
    let file = File::open(path)?;
    file.sync_all()?;
    cfg_select! {
        target_os = "linux" => rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?,
        _ => eprintln!("this host keeps the image in its page cache, so recovery is timed warm"),
    }
    Ok(())
}
