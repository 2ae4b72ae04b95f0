//! Tests the checkers: breaks the protocol in a copy of the source, builds the simulator on that,
//! and requires its ordinary random runs to name the right invariant.

mod catalog;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;

use self::catalog::{Edit, MUTANTS, Mutant};
use super::{Outcome, scratch, workspace};

/// The packages that the simulator is made of.
const PACKAGES: [&str; 5] =
    ["kernel/abi", "kernel/core", "kernel/derive", "kernel/fabric/dtu", "tools/sim"];
/// A mutant that outlasts this many runs has survived.
const RUNS: &str = "2000";

/// The contents of files, by their paths in the workspace.
type Sources = BTreeMap<PathBuf, String>;

#[derive(clap::Args)]
pub struct Options {
    /// The mutants to try [default: all]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(MUTANTS.iter().map(|it| it.name)))]
    names: Vec<String>,
    /// Print each failure's whole report
    #[arg(long)]
    explain: bool,
}

pub fn execute(options: &Options) -> Result<Outcome> {
    let copy = scratch().join("mutant");
    fs::create_dir_all(&copy).with_context(|| format!("cannot create {}", copy.display()))?;
    let lock = File::create(copy.join("in-use"))?;
    lock.lock().context("cannot lock the copy of the source")?;

    let shipped = read_sources()?;
    let wanted = |mutant: &&Mutant| {
        options.names.is_empty() || options.names.iter().any(|name| name == mutant.name)
    };
    let (mut tried, mut caught) = (0, 0);
    println!("{:<21}{:<11}{:>5}  Fault", "Mutant", "Caught by", "Seed");
    for mutant in MUTANTS.iter().filter(wanted) {
        let Mutant { name, fault, caught_by, .. } = *mutant;
        write_sources(&copy, &mutate(&shipped, mutant)?)?;
        let report = simulate(&copy).with_context(|| format!("cannot try the mutant {name}"))?;
        let invariant = report.split_once(" is violated: ").map_or("NOTHING", |(name, _)| name);
        let seed = report.split_once("--seed ").and_then(|(_, rest)| rest.split(' ').next());
        println!("{name:<21}{invariant:<11}{:>5}  {fault}", seed.unwrap_or("-"));

        let as_expected = caught_by.iter().any(|expected| expected.0 == invariant);
        if options.explain || (!as_expected && seed.is_some()) {
            // The commands at its end would run the shipped kernel.
            println!("\n{}", report.split("Repeat the whole run").next().unwrap_or_default());
        }
        tried += 1;
        caught += usize::from(as_expected);
    }
    println!("\nCaught by the expected checker: {caught} of {tried}.");
    Ok(if caught == tried { Outcome::Passed } else { Outcome::Failed })
}

fn read_sources() -> Result<Sources> {
    let mut sources = Sources::new();
    let mut pending = Vec::from(["Cargo.toml", "Cargo.lock"].map(PathBuf::from));
    pending.extend(
        PACKAGES.iter().flat_map(|it| ["Cargo.toml", "src"].map(|part| Path::new(it).join(part))),
    );
    while let Some(path) = pending.pop() {
        let full = workspace().join(&path);
        if full.is_dir() {
            for entry in fs::read_dir(&full)? {
                pending.push(path.join(entry?.file_name()));
            }
        } else if path.extension().is_some_and(|it| it == "rs" || it == "toml" || it == "lock") {
            let text = fs::read_to_string(&full);
            sources.insert(path, text.with_context(|| format!("cannot read {}", full.display()))?);
        }
    }
    let manifest = sources.entry("Cargo.toml".into()).or_default();
    let (head, rest) =
        manifest.split_once("members = [").context("the workspace has no members")?;
    let (_, tail) = rest.split_once(']').context("the list of members does not end")?;
    *manifest = format!("{head}members = {PACKAGES:?}{tail}");
    Ok(sources)
}

fn mutate(shipped: &Sources, mutant: &Mutant) -> Result<Sources> {
    let mut sources = shipped.clone();
    for edit in mutant.edits {
        let text = sources.get_mut(Path::new(edit.file)).context("there is no such file");
        text.and_then(|text| apply(edit, text))
            .with_context(|| format!("the mutant {} does not fit {}", mutant.name, edit.file))?;
    }
    Ok(sources)
}

fn apply(edit: &Edit, text: &mut String) -> Result<()> {
    let Edit { old, new, .. } = *edit;
    let words = || old.split_whitespace();
    let end_from = |start: usize| {
        let rest =
            words().try_fold(&text[start..], |rest, word| rest.trim_start().strip_prefix(word));
        Some(text.len() - rest?.len())
    };
    let starts = text.match_indices(words().next().unwrap_or_default());
    let found: Vec<_> = starts.filter_map(|(start, _)| Some(start..end_from(start)?)).collect();
    let [only] = &found[..] else { bail!("`{old}` occurs {} times", found.len()) };
    text.replace_range(only.clone(), new);
    Ok(())
}

/// Touches only the files that differ, so that cargo builds no more than it must.
fn write_sources(copy: &Path, sources: &Sources) -> Result<()> {
    for (path, text) in sources {
        let file = copy.join(path);
        let write = || match fs::read(&file) {
            Ok(old) if old == text.as_bytes() => Ok(()),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => fs::create_dir_all(file.parent().unwrap_or(copy))
                .and_then(|()| fs::write(&file, text)),
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

/// Builds and runs the copy's simulator, and returns what it printed.
fn simulate(copy: &Path) -> Result<String> {
    let cargo = std::env::var_os("CARGO").unwrap_or("cargo".into());
    let Output { status, stdout, stderr } = Command::new(cargo)
        .args(["run", "--quiet", "--offline", "--package", "skerry-sim", "--target-dir", "target"])
        .args(["--", "--runs", RUNS])
        .current_dir(copy)
        .output()
        .context("cannot run cargo")?;
    ensure!(matches!(status.code(), Some(0 | 1)), "{status}\n{}", String::from_utf8_lossy(&stderr));
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mutant_still_changes_the_shipped_source() -> Result<()> {
        let shipped = read_sources()?;
        for mutant in MUTANTS {
            assert_ne!(mutate(&shipped, mutant)?, shipped, "{}", mutant.name);
        }
        Ok(())
    }

    #[test]
    fn an_edit_needs_exactly_one_place_whatever_its_layout() {
        let edited = |text: &str| {
            let mut text = text.to_owned();
            let edit = Edit { file: "", old: "a( b );", new: "c;" };
            apply(&edit, &mut text).map(|()| text).map_err(|error| error.to_string())
        };
        assert_eq!(edited("x; a(\n    b\n); y;"), Ok("x; c; y;".into()));
        assert_eq!(edited("a(c);"), Err("`a( b );` occurs 0 times".into()));
        assert_eq!(edited("a(b); a(b);"), Err("`a( b );` occurs 2 times".into()));
    }
}
