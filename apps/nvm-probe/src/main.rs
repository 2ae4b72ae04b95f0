//! The guest's half of the NVM's scenarios, kill test and measurements. xtask runs it.

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

mod noise;
mod region;

use skerry::prelude::*;
use skerry::{env, nvm};

#[skerry::main]
fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["rules", name] => region::rules(&nvm::region(name)?),
        ["count", name] => region::count(&nvm::region(name)?),
        ["load", name] => region::load(&nvm::region(name)?),
        _ => Err(Error::other("usage: nvm-probe rules|count|load REGION")),
    }
}
