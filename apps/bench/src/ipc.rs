//! A call and its reply, between two PEs of one group.

use core::hint::black_box;

use skerry::prelude::*;
use skerry::time::Duration;

use crate::measure;
use crate::peer::{self, Place};

const BATCH: u32 = 500;

/// `BYTES` each way, from and to buffers of the caller.
pub fn plain<const BYTES: usize>() -> Result<Duration> {
    let peer = peer::start(Place::Local)?;
    let (gate, _echoing) = (peer.gate()?, peer.start().echo()?);
    let (request, mut reply) = ([7; BYTES], [0; BYTES]);
    let time = measure(BATCH, || Ok(()), |()| gate.call(black_box(&request), &mut reply))?;
    assert_eq!(reply, request);
    Ok(time)
}

pub fn typed() -> Result<Duration> {
    let peer = peer::start(Place::Local)?;
    assert_eq!(peer.add(40, 2), Ok(42));
    measure(BATCH, || Ok(()), |()| peer.add(black_box(40), black_box(2)))
}
