//! `run`: from options to a running machine. What can be refused is refused before the build.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::image::{self, Addition};
use crate::machine::{self, Launch, Symbols};
use crate::options::RunOptions;
use crate::shape::Shape;
use crate::workspace::{Role, Workspace};

pub fn run(options: &RunOptions) -> Result<ExitCode> {
    let workspace = Workspace::find()?;
    let shape = Shape::new(&options.machine)?;
    let additions: Vec<_> =
        options.add.iter().map(|argument| Addition::parse(argument)).collect::<Result<_>>()?;
    machine::ensure_qemu(options.yes)?;

    let guests = workspace.guests(|name| options.with.iter().any(|wanted| wanted == name));
    guests.build()?;
    let fabric = guests.with_role(Role::Fabric).next().context("the workspace has no fabric")?;
    let image = image::build(&shape, &guests, &additions)?;
    let programs = guests.binaries.iter().map(|binary| binary.file.clone());
    let symbols = Symbols::new(workspace.root(), &fabric.file, programs.collect());

    let launch = Launch { options, shape, fabric: &fabric.file, image: image.path() };
    Ok(machine::run(&launch, symbols)?.report())
}
