//! Tests of the server's library, in one binary.

mod call;
mod fixture;
mod invoke;
mod limits;
mod memory;
mod model;
mod mounting;
mod power;
mod properties;
mod reclaiming;
mod refusals;
mod scale;
mod snapshot;
mod subject;
