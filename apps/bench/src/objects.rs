//! Invoking a sealed object, and resetting its compartment.

use core::hint::black_box;

use skerry::cep::compartment::{Class, Compartment};
use skerry::cep::{Cep, Permissions};
use skerry::prelude::*;
use skerry::process::Command;
use skerry::time::Duration;

use crate::measure;

const ADD: Permissions = Permissions::software(0);

#[skerry::class]
trait Adder {
    #[requires(ADD)]
    fn add(&mut self, a: u64, b: u64) -> Result<u64>;
}

impl Adder for () {
    fn add(&mut self, a: u64, b: u64) -> Result<u64> {
        Ok(a.wrapping_add(b))
    }
}

pub fn serve() -> Result<()> {
    AdderObject::serve(())
}

fn start() -> Result<Compartment<AdderObject>> {
    let cep = Cep::connect("cep")?;
    Class::new(&cep, &Command::new("/bin/bench"))?.instantiate(&cep.allocate(64)?)
}

pub fn invoke() -> Result<Duration> {
    let adder = start()?;
    assert_eq!(adder.add(40, 2), Ok(42));
    measure(500, || Ok(()), |()| adder.add(black_box(40), black_box(2)))
}

/// Until the new process has answered a call.
pub fn reset() -> Result<Duration> {
    let mut adder = start()?;
    measure(2, || Ok(()), |()| adder.reset().and_then(|()| adder.add(40, 2)))
}
