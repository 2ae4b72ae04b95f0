//! Builds the guests and packs them into the command, so that it works outside the checkout.
//!
//! That takes minutes, so a debug build does it only with the feature `bundle`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use skerry_workspace::{Bundle, Workspace};

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?);
    let is_wanted = cfg!(feature = "bundle") || env::var("PROFILE")? == "release";
    let bundle = if is_wanted { pack(&out)? } else { Vec::new() };
    Ok(fs::write(out.join("bundle"), bundle)?)
}

fn pack(out: &Path) -> Result<Vec<u8>> {
    // `cargo install` leaves its sources in cargo's own folder, which is no place to build in.
    let target_dir = env::var_os("CARGO_TARGET_DIR").map_or(out.join("target"), PathBuf::from);
    let mut checkout = Workspace::read(".".as_ref())?;
    checkout.set_target_dir(&target_dir);

    let folders = checkout.packages().flat_map(|(_, folder)| folder.strip_prefix(checkout.root()));
    for input in folders.chain(Bundle::ROOT_FILES.map(Path::new)) {
        println!("cargo::rerun-if-changed=../../{}", input.display());
    }
    Bundle::pack(&checkout)
}
