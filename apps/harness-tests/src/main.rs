//! A service that keeps a count in a region, for the tests of `#[skerry::test]` itself.

#![cfg_attr(guest, no_std, no_main)]

#[cfg(test)]
mod tests;

use skerry::cap::{MemCap, Rights};
use skerry::prelude::*;
use skerry::{nvm, server};

#[skerry::protocol]
pub trait Tally {
    fn get(&mut self) -> Result<u64>;
    fn set(&mut self, count: u64) -> Result<()>;
    fn view(&mut self) -> Result<MemCap>;
    fn copy_to(&mut self, memory: &MemCap) -> Result<()>;
    fn crash(&mut self) -> Result<()>;
    fn never_answer(&mut self) -> Result<()>;
}

struct Keeper(MemCap, Vec<server::Reply<()>>);

impl Tally for Keeper {
    fn get(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.0.read(0, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    fn set(&mut self, count: u64) -> Result<()> {
        self.0.write(0, &count.to_le_bytes())
    }

    fn view(&mut self) -> Result<MemCap> {
        self.0.derive(0..8, Rights::READ)
    }

    fn copy_to(&mut self, memory: &MemCap) -> Result<()> {
        memory.write(0, &self.get()?.to_le_bytes())
    }

    fn crash(&mut self) -> Result<()> {
        panic!("asked to crash")
    }

    fn never_answer(&mut self) -> Result<()> {
        server::defer(|reply| self.1.push(reply))
    }
}

#[skerry::main]
fn main() -> Result<()> {
    let region = nvm::region("count")?;
    server::listen("tally", move |_| TallyClient::serve(Keeper(region.share(), Vec::new())))?;
    server::run()
}
