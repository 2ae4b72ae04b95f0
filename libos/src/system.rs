//! The system as a whole. Listing needs the `inspect` grant, and powering off the `power` grant.
//!
//! Listings are read while the system runs, so they are exact only when it is at rest.

use alloc::string::String;
use alloc::vec::Vec;
use core::convert::Infallible;

use crate::abi::boot::Topology;
pub use crate::abi::inspect::{Activity, CapabilityInfo, KernelInfo, Traffic, VpeInfo};
use crate::abi::inspect::{Cursor, Query, Record};
use crate::abi::syscall::{Reply, Syscall};
use crate::abi::{self, GroupId};
use crate::cap::Cap;
use crate::{Error, Result, context, env, sys};

/// The label of the capability behind both grants.
pub(crate) const SYSTEM: &str = "system";

/// How many groups and PEs there are.
///
/// ```no_run
/// # use skerry::{prelude::*, system};
/// # fn example() -> Result<()> {
/// let groups: Vec<_> = system::topology().group_ids().collect();
/// # Ok(()) }
/// ```
pub fn topology() -> Topology {
    context::startup(|startup| startup.topology)
}

/// Every service name, by its [`NameId`](abi::NameId).
///
/// ```no_run
/// # use skerry::{prelude::*, system};
/// # fn example() -> Result<()> {
/// println!("{}", system::service_names().join(" "));
/// # Ok(()) }
/// ```
pub fn service_names() -> Vec<String> {
    context::startup(|startup| startup.setting.names.clone())
}

/// Makes a system call that needs the grant called `privilege`.
fn privileged(privilege: &str, call: impl FnOnce(abi::Selector) -> Syscall) -> Result<Reply> {
    let refused = || Error::NotGranted(privilege.into());
    let system = env::granted::<Cap>(SYSTEM).map_err(|_| refused())?;
    sys::syscall(&call(system.selector())).map_err(|error| match error {
        abi::Error::MissingRight => refused(),
        error => error.into(),
    })
}

fn record(group: GroupId, query: Query) -> Result<Option<Record>> {
    match privileged("inspect", |system| Syscall::Inspect { system, group, query })? {
        Reply::Record(record) => Ok(record),
        _ => Err(Error::InvalidData),
    }
}

/// Reads one listing of every kernel.
fn list<T>(query: fn(Cursor) -> Query, pick: fn(Record) -> Option<T>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for group in topology().group_ids() {
        let mut cursor = Some(Cursor(0));
        while let Some(next) = cursor
            && let Some(record) = record(group, query(next))?
        {
            items.extend(pick(record));
            cursor = match record {
                Record::Kernel(_) => None,
                Record::Vpe(_, next) | Record::Capability(_, next) | Record::Skipped(next) => {
                    Some(next)
                }
            };
        }
    }
    Ok(items)
}

/// Every kernel, by group.
///
/// ```no_run
/// # use skerry::{prelude::*, system};
/// # fn example() -> Result<()> {
/// assert_eq!(system::kernels()?.len(), system::topology().group_ids().count());
/// # Ok(()) }
/// ```
pub fn kernels() -> Result<Vec<KernelInfo>> {
    list(
        |_| Query::Kernel,
        |record| if let Record::Kernel(info) = record { Some(info) } else { None },
    )
}

/// Every VPE and kernel, by PE.
///
/// ```no_run
/// # use skerry::{prelude::*, system};
/// # fn example() -> Result<()> {
/// let count = system::vpes()?.len();
/// # Ok(()) }
/// ```
pub fn vpes() -> Result<Vec<VpeInfo>> {
    list(Query::Vpe, |record| if let Record::Vpe(info, _) = record { Some(info) } else { None })
}

/// Every capability, by group.
///
/// ```no_run
/// # use skerry::{prelude::*, system};
/// # fn example() -> Result<()> {
/// let count = system::capabilities()?.len();
/// # Ok(()) }
/// ```
pub fn capabilities() -> Result<Vec<CapabilityInfo>> {
    list(Query::Capability, |record| {
        if let Record::Capability(info, _) = record { Some(info) } else { None }
    })
}

/// Stops every program and kernel. The launcher exits with `code`.
///
/// ```no_run
/// # use skerry::{prelude::*, system};
/// # fn example() -> Result<()> {
/// system::power_off(0)?;
/// # Ok(()) }
/// ```
pub fn power_off(code: u8) -> Result<Infallible> {
    privileged("power", |system| Syscall::Shutdown { system, code })?;
    Err(Error::InvalidData)
}
