//! What `--gdb` builds for debugging: every guest, or those that it names.

use anyhow::{Context, Result};
use skerry_workspace::{Binary, Guests, Profile, Workspace};

use crate::description::Plan;
use crate::suggest::suggest;

/// The workspace again, with its guests built for debugging.
pub fn debug_workspace() -> Result<Workspace> {
    let mut workspace = Workspace::find()?;
    workspace.set_profile(Profile::Debug);
    Ok(workspace)
}

/// Builds `guests`, with those that are `named` taken from `debug`. No names stand for all.
pub fn build<'a>(
    guests: &mut Guests<'a>,
    debug: &'a Workspace,
    named: &[String],
    plan: &Plan,
) -> Result<()> {
    let names = |binary: &'a Binary| binary.names().chain(plan.programs_of(&binary.name));
    let mut chosen = Vec::new();
    for name in named {
        let binary = guests.binaries.iter().find(|binary| names(binary).any(|it| it == name));
        let all = guests.binaries.iter().flat_map(|binary| names(binary));
        let missing =
            || format!("--gdb: the system has no program `{name}`; {}", suggest(name, all));
        chosen.push(&binary.with_context(missing)?.name);
    }
    if named.is_empty() {
        chosen.extend(guests.binaries.iter().map(|binary| &binary.name));
    } else {
        // Leaving some out would change the features of the rest, and so rebuild them.
        guests.build()?;
    }

    let mut unoptimised = debug.guests(|_| true);
    unoptimised.binaries.retain(|binary| chosen.contains(&&binary.name));
    unoptimised.build()?;
    for binary in &mut guests.binaries {
        *binary = unoptimised.binaries.iter().find(|it| it.name == binary.name).unwrap_or(binary);
    }
    Ok(())
}
