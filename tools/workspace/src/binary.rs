//! One guest binary, and what its package says about it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub struct Binary {
    pub name: String,
    /// Where the build leaves it.
    pub file: PathBuf,
    pub manifest: GuestManifest,
    /// `None` if it is prebuilt.
    pub(crate) package: Option<String>,
    /// Whether it can be built as a program that runs its `#[skerry::test]`s.
    pub has_tests: bool,
}

/// A package's `[package.metadata.skerry]`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct GuestManifest {
    guest: Role,
    /// More names in /bin for a multi-call binary.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// Left out unless it is asked for.
    #[serde(default)]
    pub(crate) optional: bool,
    /// An installed command has it although it is optional.
    #[serde(default)]
    pub(crate) bundled: bool,
    /// Its binaries' tests also run in the guest, unless they have `test = false`.
    #[serde(default)]
    pub(crate) tests: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Fabric,
    Kernel,
    Program,
    #[serde(skip)]
    Init,
}

impl Binary {
    pub fn role(&self) -> Role {
        // init is built like any program, but the first kernel starts it and it is not in /bin.
        if self.name == "init" { Role::Init } else { self.manifest.guest }
    }

    /// Its name, then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        [&self.name].into_iter().chain(&self.manifest.aliases).map(String::as_str)
    }
}
