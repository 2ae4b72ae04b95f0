//! Builds guests for bare metal: for the stock Linux target, with flags that keep Linux out.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use skerry_abi::layout;

use crate::{Binary, Role, Workspace};

const TARGET: &str = "x86_64-unknown-linux-gnu";

const BARE_METAL: &[&str] = &[
    "--cfg=guest",
    "-Crelocation-model=static",
    "-Clinker=rust-lld",
    "-Clinker-flavor=ld.lld",
    "-Cforce-frame-pointers=yes",
    "-Cforce-unwind-tables=no",
];

/// How guests are compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// As the workspace's `[profile.guest]` says.
    Guest,
    /// The same, but incrementally and with little optimisation.
    Quick,
    /// Without optimisation, and with all that a debugger needs.
    Debug,
}

impl Profile {
    /// Every message and every byte of the NVM passes through the fabric, so only a debugger is
    /// worth slowing it down for.
    pub(crate) fn of(self, role: Role) -> Self {
        if role == Role::Fabric && self == Self::Quick { Self::Guest } else { self }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Guest => "guest",
            Self::Quick => "guest-quick",
            Self::Debug => "guest-debug",
        }
    }

    /// What defines it, unless the workspace does.
    fn settings(self) -> &'static [&'static str] {
        match self {
            Self::Guest => &[],
            Self::Quick => &[
                "inherits='guest'",
                "lto='off'",
                "incremental=true",
                "codegen-units=64",
                "opt-level=1",
            ],
            Self::Debug => &[
                "inherits='release'",
                "panic='abort'",
                "lto='off'",
                "incremental=true",
                "opt-level=0",
                "debug=true",
                "strip=false",
            ],
        }
    }

    pub(crate) fn folder(self, target_dir: &Path) -> PathBuf {
        target_dir.join(TARGET).join(self.name())
    }
}

/// A choice of guest binaries.
pub struct Guests<'a> {
    pub(crate) workspace: &'a Workspace,
    pub binaries: Vec<&'a Binary>,
}

impl Guests<'_> {
    /// Builds what changed.
    pub fn build(&self) -> Result<()> {
        self.cargo("build").into_iter().try_for_each(|(name, command)| finish(name, command, &[]))
    }

    /// The commands that apply a cargo subcommand, such as `clippy`, to those of these guests that
    /// are not prebuilt, each with what it covers.
    ///
    /// The fabric has its own, since its flags differ and it must not share features with
    /// programs. Packages are named one by one, since `--workspace` would turn on `std` features.
    pub fn cargo(&self, subcommand: &str) -> Vec<(&'static str, Command)> {
        let own = self.binaries.iter().filter(|binary| binary.package.is_some());
        let (fabric, ring_3): (Vec<&Binary>, _) = own.partition(|it| it.role() == Role::Fabric);
        let programs = if fabric.is_empty() { "the programs" } else { "the kernel and programs" };
        let sets = [("the fabric", fabric), (programs, ring_3)].into_iter();
        sets.filter(|(_, binaries)| !binaries.is_empty())
            .map(|(name, binaries)| (name, self.workspace.guest_cargo(subcommand, &binaries)))
            .collect()
    }

    /// The built file of the fabric, the kernel or init.
    pub fn file(&self, role: Role) -> Result<&Path> {
        let binary = self.with_role(role).next();
        Ok(&binary.with_context(|| format!("the workspace has no {role:?} package"))?.file)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Binary> {
        self.binaries.iter().copied().filter(move |binary| binary.role() == role)
    }
}

impl Workspace {
    /// Builds `binary` as the program NAME-tests, which runs its tests. That displaces its usual
    /// file, which the next [`Guests::build`] puts back.
    pub fn build_tests(&self, binary: &Binary) -> Result<Binary> {
        let name = format!("{}-tests", binary.name);
        let mut command = self.guest_cargo("rustc", &[binary]);
        command.args(["--bin", &binary.name]);
        finish(&name, command, &["--", "--cfg=test"])?;
        let file = binary.file.with_extension("tests");
        fs::copy(&binary.file, &file).with_context(|| format!("cannot keep {name}"))?;
        let mut manifest = binary.manifest.clone();
        manifest.aliases.clear();
        Ok(Binary { name, file, manifest, package: None, has_tests: false })
    }

    /// `binaries` are the fabric, or all run in ring 3.
    fn guest_cargo(&self, subcommand: &str, binaries: &[&Binary]) -> Command {
        let image_base = format!("-Clink-arg=--image-base={:#x}", layout::IMAGE.start);
        let ring_3 = [
            &image_base,
            // The build id makes a file's first bytes unique, which is how a crash finds symbols.
            "-Clink-arg=--build-id",
            "-Clink-arg=-zseparate-loadable-segments",
            "-Clink-arg=-znorelro",
        ];
        let is_fabric = binaries.iter().any(|binary| binary.role() == Role::Fabric);
        let flags = if is_fabric { &["-Ccode-model=kernel"][..] } else { &ring_3 };

        // This section has rust-gdb load its printers, and nothing in a guest refers to it.
        let printers = ["-Clink-arg=--undefined=__rustc_debug_gdb_scripts_section__"];
        let debugging = if self.profile == Profile::Debug { &printers[..] } else { &[] };

        let profile = self.profile.of(if is_fabric { Role::Fabric } else { Role::Program });
        let mut command = self.cargo();
        command.args([subcommand, "--profile", profile.name(), "--target", TARGET]);
        command.arg("--target-dir").arg(&self.target_dir);
        for setting in profile.settings() {
            command.arg(format!("--config=profile.{}.{setting}", profile.name()));
        }
        for package in binaries.iter().filter_map(|binary| binary.package.as_ref()) {
            command.args(["--package", package]);
        }
        // This variable overrides every other source of flags, an inherited RUSTFLAGS too.
        command
            .env("CARGO_ENCODED_RUSTFLAGS", [BARE_METAL, flags, debugging].concat().join("\x1f"));
        command
    }
}

/// Cargo shows its progress only if a person is watching.
fn finish(name: &str, mut cargo: Command, last_arguments: &[&str]) -> Result<()> {
    if !io::stderr().is_terminal() {
        cargo.arg("--quiet");
    }
    let status = cargo.args(last_arguments).status().context("cannot run cargo")?;
    ensure!(status.success(), "{name} did not build");
    Ok(())
}
