//! The file system without its clients, on storage that the tests control.

mod damage;
mod fixture;
mod limits;
mod memory;
mod model;
mod mounting;
mod operation;
mod power;
mod properties;
