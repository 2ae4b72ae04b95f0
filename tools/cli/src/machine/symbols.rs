//! Backtraces with functions, files and lines, from the debug information that stays on the host.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use skerry_abi::log::{Crash, Fault, ImageId};

/// The files that the running system was built from. None is opened until something crashes.
pub struct Symbols {
    source_root: PathBuf,
    fabric: PathBuf,
    programs: Vec<PathBuf>,
}

/// One call in a backtrace, inlined or not.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Call {
    function: String,
    /// `FILE:LINE`, relative to the workspace where it is inside.
    place: Option<String>,
}

impl Symbols {
    pub fn new(source_root: &Path, fabric: &Path, programs: Vec<PathBuf>) -> Self {
        Self { source_root: source_root.to_owned(), fabric: fabric.to_owned(), programs }
    }

    /// The calls that led to a crash, innermost first, each on a new line.
    pub fn backtrace(&self, crash: &Crash) -> String {
        let file = match crash.program {
            Some((_, id)) => self.programs.iter().find(|file| image_id(file) == Some(id)),
            None => Some(&self.fabric),
        };
        let loader = file.and_then(|file| Loader::new(file).ok());
        let mut calls = Vec::new();
        for (depth, &address) in crash.frames.iter().enumerate() {
            // A return address is just past its call, which may be on an earlier line.
            let is_return = depth > 0 || crash.fault == Fault::Panic;
            let Some(probe) = address.checked_sub(is_return.into()) else { break };
            let found = loader.as_ref().map(|loader| self.calls_at(loader, probe));
            let unknown = || vec![Call { function: format!("{address:#x}"), place: None }];
            calls.extend(found.filter(|found| !found.is_empty()).unwrap_or_else(unknown));
        }
        render(&calls)
    }

    fn calls_at(&self, loader: &Loader, address: u64) -> Vec<Call> {
        let mut calls = Vec::new();
        let Ok(mut frames) = loader.find_frames(address) else { return calls };
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|function| function.demangle().ok());
            let place = frame.location.and_then(|at| Some(self.place(at.file?, at.line)));
            calls.push(Call { function: name.map_or("?".into(), Into::into), place });
        }
        if let (true, Some(symbol)) = (calls.is_empty(), loader.find_symbol(address)) {
            let function = addr2line::demangle_auto(symbol.into(), None).into();
            calls.push(Call { function, place: None });
        }
        calls
    }

    fn place(&self, file: &str, line: Option<u32>) -> String {
        let in_rust = file.strip_prefix("/rustc/").and_then(|path| path.split_once('/'));
        let file = Path::new(in_rust.map_or(file, |(_commit, path)| path));
        let file = file.strip_prefix(&self.source_root).unwrap_or(file).display();
        line.map_or(file.to_string(), |line| format!("{file}:{line}"))
    }
}

fn image_id(file: &Path) -> Option<ImageId> {
    let mut start = [0; ImageId::BYTES];
    File::open(file).and_then(|mut file| file.read_exact(&mut start)).ok()?;
    Some(ImageId::of(&start))
}

/// A run of equal calls, as in a runaway recursion, is shown once.
fn render(calls: &[Call]) -> String {
    let mut text = String::new();
    for (number, run) in calls.chunk_by(Call::eq).enumerate() {
        let _ = write!(text, "\n{number:>4}: {}", run[0].function);
        if run.len() > 1 {
            let _ = write!(text, " ({} times)", run.len());
        }
        if let Some(place) = &run[0].place {
            let _ = write!(text, "\n          at {place}");
        }
    }
    text
}
