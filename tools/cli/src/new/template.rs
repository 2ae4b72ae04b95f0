//! The files of a new package or project, from `tools/cli/templates`.

use anyhow::{Result, ensure};
use skerry_workspace::{Bundle, SDK_FOLDER};

use super::name::Name;
use super::{LOCK, MANIFEST, edit};

/// A path in the new folder, and the text for it.
pub type File = (String, String);

macro_rules! template {
    ($($part:literal)/ *) => {
        include_str!(concat!("../../templates", $("/", $part),*))
    };
}

macro_rules! sources {
    ($folder:literal: $($file:literal),*) => {
        &[$((concat!("src/", $file), template!($folder / $file))),*]
    };
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A protocol, its server, a client and a test
    Service,
    /// A command and a test
    App,
    /// A service that drives a PCI device: to begin with, QEMU's edu card
    Driver,
}

impl Kind {
    pub fn parent_folder(self) -> &'static str {
        if self == Self::App { "apps" } else { "services" }
    }

    /// The name under which other packages can depend on its protocol.
    pub fn library(self, name: &Name) -> Option<&Name> {
        (self != Self::App).then_some(name)
    }

    fn sources(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Service => sources!("service": "lib.rs", "server.rs", "client.rs", "tests.rs"),
            Self::App => sources!("app": "main.rs", "tests.rs"),
            Self::Driver => {
                sources!("driver": "lib.rs", "server.rs", "card.rs", "client.rs", "tests.rs")
            }
        }
    }
}

/// Refuses a name whose trait or crate would hide something that the template uses.
pub fn check_name(kind: Kind, name: &Name) -> Result<()> {
    let (protocol, is_part) = (name.as_trait(), |c: char| c.is_alphanumeric() || c == '_');
    let lines = kind.sources().iter().flat_map(|(_, text)| text.lines());
    let code = lines.filter(|line| !line.trim_start().starts_with("//"));
    let outside_strings = code.flat_map(|line| line.split('"').step_by(2));
    let is_used = |piece: &str| {
        let piece = piece.replace("{{Name}}Client", "").replace("{{Name}}", "");
        piece.trim_start() == format!("mod {};", name.as_crate())
            || piece.split(|c| !is_part(c)).any(|word| word == protocol)
    };
    ensure!(
        kind.library(name).is_none() || !outside_strings.into_iter().any(is_used),
        "the new code already uses `{protocol}` for something else; choose another name"
    );
    Ok(())
}

pub fn package(kind: Kind, name: &Name) -> Vec<File> {
    let sources = kind.sources().iter().map(|&(path, text)| (path.into(), fill(text, name)));
    sources.chain([(MANIFEST.into(), manifest(kind, name))]).collect()
}

/// All of a project but its system file and libos. Its lock has the versions that were tested.
pub fn project(kind: Kind, name: &Name, bundle: &Bundle) -> Result<Vec<File>> {
    let mut manifest = manifest(kind, name) + &fill(template!("project" / "workspace.toml"), name);
    if let Some(library) = kind.library(name) {
        manifest = edit::add_dependency(&manifest, library, ".")?;
    }
    let mut files = package(kind, name);
    files.retain(|(path, _)| path != MANIFEST);
    files.push((MANIFEST.into(), manifest));
    files.push((".gitignore".into(), fill(template!("project" / "gitignore"), name)));
    for path in [LOCK, "rust-toolchain.toml", "rustfmt.toml"] {
        files.push((path.into(), bundle.root_file(path)?.into()));
    }
    Ok(files)
}

/// Its table for the system file, unless the shell starts it.
pub fn program(kind: Kind, name: &Name) -> Option<String> {
    match kind {
        Kind::Service => Some(fill(template!("service" / "program.toml"), name)),
        Kind::Driver => Some(fill(template!("driver" / "program.toml"), name)),
        Kind::App => None,
    }
}

fn manifest(kind: Kind, name: &Name) -> String {
    let targets = if kind == Kind::App { "" } else { template!("targets.toml") };
    fill(&template!("package.toml").replace("{{targets}}", targets), name)
}

fn fill(template: &str, name: &Name) -> String {
    template
        .replace("{{name}}", name.as_str())
        .replace("{{Name}}", &name.as_trait())
        .replace("{{crate}}", &name.as_crate())
        .replace("{{sdk}}", SDK_FOLDER)
        .replace("{{rust}}", env!("CARGO_PKG_RUST_VERSION"))
}
