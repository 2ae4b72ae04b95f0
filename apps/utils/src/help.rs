//! `help`, from the tables of the utilities and of the shell's built-ins.

use skerry::prelude::*;
use skerry_shell::builtins::{MANUALS, ON};
use skerry_shell::columns;
use skerry_shell::manual::Manual;

use crate::commands::{FILES, OTHERS, SKERRY, Utility};
use crate::invocation::{Invocation, refuse};

const SYNTAX: &str = "\
The shell has |  <  >  >>  2>  2>&1  ;  &&  ||  &  *  $NAME  $(COMMAND)  $((1 + 2)),
if, for, while, case and functions. `help COMMAND` explains a command.
";

pub fn run(invocation: &mut Invocation) -> Result<()> {
    let Some(&name) = invocation.arguments.operands.first() else {
        overview(invocation);
        return Ok(());
    };
    let builtin = MANUALS.iter().find(|manual| manual.name() == name);
    match builtin.or(Utility::named(name).map(|utility| &utility.manual)) {
        Some(manual) => invocation.print(manual),
        None => return refuse(format_args!("`{name}` is none of the commands that `help` lists")),
    }
    Ok(())
}

fn overview(invocation: &mut Invocation) {
    let sections =
        [("Skerry", Some(&ON), SKERRY), ("Files", None, FILES), ("Others", None, OTHERS)];
    for (title, first, utilities) in sections {
        invocation.print(format_args!("{title}\n"));
        for manual in first.into_iter().chain(utilities.iter().map(|utility| &utility.manual)) {
            invocation.print(format_args!("  {:20} {}\n", manual.synopsis, manual.summary));
        }
    }
    let mut names: Vec<_> = MANUALS.iter().map(Manual::name).collect();
    names.sort_unstable();
    invocation.print("Built into the shell\n");
    for row in columns::arrange(&names, 78).lines() {
        invocation.print(format_args!("  {row}\n"));
    }
    invocation.print(format_args!("\n{SYNTAX}"));
}
