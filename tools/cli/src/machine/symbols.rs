//! Backtraces with functions, files and lines, from the debug information that stays on the host.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, EndianSlice, SectionId};
use elf::ElfBytes;
use elf::endian::LittleEndian;
use skerry_abi::log::{Crash, Fault, ImageId};

/// The files that the running system was built from. None is opened until something crashes.
pub struct Symbols {
    source_roots: Vec<PathBuf>,
    fabric: PathBuf,
    programs: Vec<PathBuf>,
}

/// One call in a backtrace, inlined or not.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Call {
    function: String,
    /// `FILE:LINE`, relative to the workspace or to Rust's sources.
    place: Option<String>,
}

/// What is known about one file's code.
struct DebugInfo<'a> {
    lines: Context<EndianSlice<'a, gimli::LittleEndian>>,
    /// Symbols by address. They name assembly too, and have the paths that line tables leave out.
    functions: BTreeMap<u64, String>,
}

impl Symbols {
    pub fn new(source_roots: Vec<PathBuf>, fabric: &Path, programs: Vec<PathBuf>) -> Self {
        Self { source_roots, fabric: fabric.to_owned(), programs }
    }

    /// The calls that led to a crash, innermost first, each on a new line.
    pub fn backtrace(&self, crash: &Crash) -> String {
        let file = match crash.program {
            Some((_, id)) => self.programs.iter().find(|file| image_id(file) == Some(id)),
            None => Some(&self.fabric),
        };
        let bytes = file.and_then(|file| fs::read(file).ok());
        let info = bytes.as_deref().and_then(DebugInfo::parse);
        let mut calls = Vec::new();
        for (depth, &address) in crash.frames.iter().enumerate() {
            // A return address is just past its call, which may be on an earlier line.
            let is_return = depth > 0 || crash.fault == Fault::Panic;
            let Some(probe) = address.checked_sub(is_return.into()) else { break };
            let found = info.as_ref().and_then(|info| self.calls_at(info, probe));
            calls.extend(
                found.unwrap_or_else(|| {
                    vec![Call { function: format!("{address:#x}"), place: None }]
                }),
            );
        }
        render(&without_runtime(calls))
    }

    /// The function that has `address`, after those that were inlined there.
    fn calls_at(&self, info: &DebugInfo, address: u64) -> Option<Vec<Call>> {
        // No code lies beyond the last symbol, but a wild jump may lead there.
        info.functions.range(address..).next()?;
        let (_, symbol) = info.functions.range(..=address).next_back()?;
        let mut frames = info.lines.find_frames(address).skip_all_loads().ok()?;
        let mut calls = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|function| function.demangle().ok());
            let function = without_generics(name.as_deref().unwrap_or("?")).to_owned();
            let place = frame.location.and_then(|at| Some(self.place(at.file?, at.line)));
            calls.push(Call { function, place });
        }
        let place = calls.pop().and_then(|outermost| outermost.place);
        calls.push(Call { function: addr2line::demangle_auto(symbol.into(), None).into(), place });
        Some(calls)
    }

    fn place(&self, file: &str, line: Option<u32>) -> String {
        let in_rust = file.strip_prefix("/rustc/").and_then(|path| path.split_once('/'));
        let file = Path::new(in_rust.map_or(file, |(_commit, path)| path));
        let relative = self.source_roots.iter().find_map(|root| file.strip_prefix(root).ok());
        let file = relative.unwrap_or(file).display();
        line.map_or(file.to_string(), |line| format!("{file}:{line}"))
    }
}

impl<'a> DebugInfo<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let elf = ElfBytes::<LittleEndian>::minimal_parse(bytes).ok()?;
        let section = |id: SectionId| {
            let header = elf.section_header_by_name(id.name())?;
            let data = header.map(|header| elf.section_data(&header)).transpose()?;
            anyhow::Ok(EndianSlice::new(data.unwrap_or_default().0, gimli::LittleEndian))
        };
        let lines = Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
        let (symbols, names) = elf.symbol_table().ok()??;
        let functions = symbols.iter().filter(|symbol| symbol.st_value != 0).filter_map(|symbol| {
            Some((symbol.st_value, names.get(symbol.st_name as usize).ok()?.to_owned()))
        });
        Some(Self { lines, functions: functions.collect() })
    }
}

fn image_id(file: &Path) -> Option<ImageId> {
    fs::read(file).ok()?.first_chunk().map(ImageId::of)
}

fn without_generics(function: &str) -> &str {
    function.split('<').next().filter(|name| !name.is_empty()).unwrap_or(function)
}

/// Leaves out how a panic is raised, what comes before `main`, and the standard library between a
/// program's own calls.
fn without_runtime(mut calls: Vec<Call>) -> Vec<Call> {
    let is_in = |call: &Call, folder| call.place.as_ref().is_some_and(|at| at.starts_with(folder));
    if let Some(main) = calls.iter().rposition(|it| it.function.rsplit("::").next() == Some("main"))
    {
        calls.truncate(main + 1);
    }
    let raised = calls.iter().rposition(|call| is_in(call, "library/core/src/panicking.rs"));
    let is_shown = |depth: usize, call: &Call| match raised {
        Some(raised) => depth > raised && !is_in(call, "library/"),
        None => depth == 0 || !is_in(call, "library/"),
    };
    let shown = calls.into_iter().enumerate().filter(|(depth, call)| is_shown(*depth, call));
    shown.map(|(_, call)| call).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backtrace_keeps_only_the_programs_own_calls() {
        let calls = [
            ("panic", "libos/sys/src/guest/panic.rs:34"),
            ("core::panicking::panic_fmt", "library/core/src/panicking.rs:80"),
            ("unwrap", "library/core/src/option.rs:9"),
            ("app::walk", "app.rs:7"),
            ("app::walk", "app.rs:7"),
            ("for_each", "library/core/src/iter.rs:1"),
            ("main", "app.rs:2"),
            ("skerry::runtime::run", "libos/src/runtime.rs:72"),
        ];
        let call =
            |(name, at): (&str, &str)| Call { function: name.into(), place: Some(at.into()) };
        let expected = "
   0: app::walk (2 times)
          at app.rs:7
   1: main
          at app.rs:2";
        assert_eq!(render(&without_runtime(calls.map(call).into())), expected);
    }
}
