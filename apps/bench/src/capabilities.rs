//! Exchanges and revokes.

use skerry::cap::{MemCap, Rights};
use skerry::prelude::*;
use skerry::time::Duration;

use crate::measure;
use crate::peer::{self, Place};

/// Obtaining a memory capability with a protocol method. It arrives activated.
pub fn exchange(place: Place) -> Result<Duration> {
    let peer = peer::start(place)?;
    measure(50, || Ok(()), |()| peer.memory())
}

/// Revoking the `children` of a capability, which another VPE holds.
pub fn revoke(place: Place, children: u32) -> Result<Duration> {
    let (peer, memory) = (peer::start(place)?, MemCap::allocate(1)?);
    let batch = 50_u32.div_ceil(children).max(3);
    let mut prepared = 0;
    let prepare = || {
        if prepared % batch == 0 {
            peer.release()?;
        }
        prepared += 1;
        let root = memory.derive(0..1, Rights::READ)?;
        (0..children).try_for_each(|_| peer.hold(&root)).map(|()| root)
    };
    measure(batch, prepare, MemCap::revoke_children)
}
