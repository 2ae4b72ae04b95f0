//! The guest's half of the NVM's scenarios, kill test and measurements. xtask runs it.

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

mod files;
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
        ["measure", name] => region::measure(&nvm::region(name)?),
        ["scatter", name] => region::scatter(&nvm::region(name)?),
        ["measure-file", path] => files::measure(path),
        ["churn", directory, steps] => files::churn(directory, number(steps)?),
        ["audit", directory, steps] => files::audit(directory, number(steps)?).map(drop),
        _ => Err(Error::other(
            "give rules|count|measure|scatter REGION, measure-file PATH, or churn|audit DIR STEPS",
        )),
    }
}

fn number(text: &str) -> Result<u64> {
    text.parse().map_err(Error::other)
}
