//! The parts of `cargo metadata` that matter here.
//!
//! A guest package says so in its manifest, under `[package.metadata.skerry]`.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{Binary, GuestManifest, cargo_in};

#[derive(Deserialize)]
pub struct Metadata {
    pub workspace_root: PathBuf,
    pub target_directory: PathBuf,
    pub packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub dependencies: Vec<Dependency>,
    manifest_path: PathBuf,
    targets: Vec<Target>,
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
pub struct Dependency {
    pub name: String,
    /// `dev` or `build`, unless it is a normal one.
    pub kind: Option<String>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
    test: bool,
}

impl Metadata {
    pub fn read(folder: &Path) -> Result<Self> {
        let output = cargo_in(folder)
            .args(["metadata", "--format-version=1", "--no-deps"])
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run cargo, which builds a project's programs")?;
        ensure!(output.status.success(), "cargo cannot read the workspace");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

impl Package {
    pub fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }

    /// Its guest binaries, whose files have no place yet.
    pub fn binaries(&self) -> Result<Vec<Binary>> {
        let Some(table) = self.metadata.get("skerry") else { return Ok(Vec::new()) };
        let manifest = GuestManifest::deserialize(table)
            .with_context(|| format!("bad [package.metadata.skerry] in {}", self.name))?;
        let binary = |target: &Target| Binary {
            name: target.name.clone(),
            file: PathBuf::new(),
            manifest: manifest.clone(),
            package: Some(self.name.clone()),
            has_tests: manifest.tests && target.test,
        };
        Ok(self.targets.iter().filter(|target| target.kind == ["bin"]).map(binary).collect())
    }
}
