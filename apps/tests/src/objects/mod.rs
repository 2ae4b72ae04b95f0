//! Sealed objects and compartments.

pub mod dissectors;
pub mod isolation;
pub mod life;
mod specimen;

use skerry::cep::compartment::{Class, Compartment};
use skerry::cep::{Cep, Fault};
use skerry::prelude::*;

use self::specimen::SpecimenObject;
use crate::this_program;

/// The other processes of these tests.
pub fn child(args: &[&str]) -> Result<()> {
    match args {
        ["specimen"] => specimen::serve(),
        ["stillborn"] => Err(Error::InvalidInput),
        ["dissector"] => dissectors::serve(),
        ["crowd"] => life::crowd(),
        ["keeper", step] => life::keeper(step),
        _ => Err(Error::InvalidInput),
    }
}

fn class(cep: &Cep) -> Result<Class<SpecimenObject>> {
    Class::new(cep, &this_program(&["--objects", "specimen"]))
}

/// An object whose data is one byte.
fn specimen(
    cep: &Cep,
    class: &Class<SpecimenObject>,
    byte: u8,
) -> Result<Compartment<SpecimenObject>> {
    let data = cep.allocate(1)?;
    data.store(0, &[byte]).and_then(|()| class.instantiate(&data))
}

#[track_caller]
fn assert_fault<T>(result: Result<T>, fault: Fault) {
    assert_eq!(result.err(), Some(fault.into()));
}
