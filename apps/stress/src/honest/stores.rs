//! Durable values in CEP and in the KV service, each stored twice in one atomic step.

use core::convert::Infallible;

use skerry::cep::{Cep, Permissions};
use skerry::kv::{Reply, Store};
use skerry::prelude::*;

use super::{Checked, Shift, check_kept, content, ensure};
use crate::dice::Dice;

pub fn cep(shift: &mut Shift) -> Checked<Infallible> {
    const HALF_BYTES: u64 = 6000;
    let half = |round| match round {
        0 => vec![0; HALF_BYTES as usize],
        _ => Dice::new(round).bytes(HALF_BYTES),
    };
    let cep = Cep::connect("cep")?;
    let root = cep.root_or_allocate("honest", 2 * HALF_BYTES)?;
    shift.repeat(|round, _| {
        let mut kept = vec![0; 2 * HALF_BYTES as usize];
        root.load(0, &mut kept)?;
        check_kept(Some(&kept), round, |round| half(round).repeat(2))?;
        let bytes = half(round);
        cep.batch().store(&root, 0, &bytes).store(&root, HALF_BYTES, &bytes).commit()?;

        let view = root.derive(HALF_BYTES..2 * HALF_BYTES, Permissions::READ)?;
        let (part, mut read) = (view.derive(8..16, Permissions::READ)?, [0; 8]);
        part.load(0, &mut read)?;
        ensure(read == bytes[8..16], "a derived capability shows other bytes")?;
        ensure(part.store(0, &read).is_err(), "a capability to read has written")?;
        view.revoke()?;
        ensure(part.load(0, &mut read).is_err(), "a revoked capability still reads")
    })
}

pub fn kv(shift: &mut Shift) -> Checked<Infallible> {
    let value = |round| content(round, 20_000);
    let mut store = Store::connect("kv")?;
    shift.repeat(|round, _| {
        // One comes through a handle that the last round has cached, the other by message.
        let (left, right) = (store.get("honest:left")?, store.fetch("honest:right")?);
        ensure(left == right, "two keys that were set together differ")?;
        check_kept(left.as_deref(), round, value)?;
        let bytes = value(round);
        match store.command(&[&b"MSET"[..], b"honest:left", &bytes, b"honest:right", &bytes])? {
            Reply::Error(refusal) => return Err(Error::Other(refusal).into()),
            reply => ensure(reply == Reply::Status("OK".into()), "MSET has an odd reply")?,
        }
        ensure(store.get("honest:left")? == Some(bytes), "a key has kept its old value")
    })
}
