//! The m3fs service. docs/files.md says how to use it.
//!
//! | Module | Job |
//! |---|---|
//! | `session` | the protocol's methods |
//! | `clients` | what each session may reach and has open, and taking that back |
//! | `data` | windows and leases: the capabilities to file contents |
//! | `locking` | who owns each advisory lock |
//! | `medium` | DRAM and NVM as storage |
//! | `archive` | the files that the system boots with |

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

mod archive;
mod clients;
mod data;
mod locking;
mod medium;
mod session;

use alloc::rc::Rc;
use core::cell::RefCell;

use skerry::cap::{MemCap, Name, Rights};
use skerry::prelude::*;
use skerry::time::SystemTime;
use skerry::{env, nvm, server, system};
use skerry_m3fs::Volume;

use crate::clients::Service;
use crate::medium::Medium;
use crate::session::Session;

const USAGE: &str = "m3fs takes `--region NAME`, `--size SIZE` or no arguments";

#[skerry::main]
fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let archive = env::granted::<MemCap>("archive").ok();
    let volume = match &args[..] {
        [] => in_dram(None, archive)?,
        [option, size] if option == "--size" => in_dram(Some(parse_size(size)?), archive)?,
        [option, name] if option == "--region" && archive.is_none() => return on_region(name),
        [option, _] if option == "--region" => {
            return Err(Error::other("only a file system in DRAM can hold the archive"));
        }
        _ => return Err(Error::other(USAGE)),
    };
    serve(Ok(volume))
}

fn in_dram(size: Option<u64>, archive: Option<MemCap>) -> Result<Volume<Medium>> {
    let medium = Medium::dram(size, archive.as_ref().map(MemCap::share));
    let mut volume = Volume::mount(medium, SystemTime::now).map_err(Error::other)?;
    archive.map_or(Ok(()), |archive| archive::import(&mut volume, &archive))?;
    Ok(volume)
}

/// A region that cannot be mounted does not stop the system: each client is told why instead.
fn on_region(name: &str) -> Result<()> {
    let medium = Medium::nvm(nvm::region(name)?)?;
    let volume = Volume::mount(medium, SystemTime::now).map_err(|error| {
        Error::other(error).about(format_args!("cannot mount the region `{name}`"))
    });
    match volume.as_ref().map(Volume::frozen) {
        Ok(None) => {}
        Ok(Some(cause)) => log::warn!("the region `{name}` can only be read: {cause}"),
        Err(error) => log::error!("{error}"),
    }
    serve(volume)
}

/// Serves every name that the system description gives this program.
fn serve(volume: Result<Volume<Medium>>) -> Result<()> {
    let service = volume.map(|volume| Rc::new(RefCell::new(Service::new(volume))));
    let may_serve = |name: &String| {
        let description = Name::granted(name).and_then(|name| name.as_cap().describe());
        description.is_ok_and(|description| description.rights.contains(Rights::SERVE))
    };
    let names: Vec<_> = system::service_names().into_iter().filter(may_serve).collect();
    if names.is_empty() {
        return Err(Error::other("it has no name to serve; give it `serves` in the system file"));
    }
    for name in names {
        let service = service.clone();
        server::listen(&name, move |client| Session::accept(service.clone()?, client))?;
    }
    server::run()
}

/// Bytes, or a number of KiB, MiB or GiB.
fn parse_size(text: &str) -> Result<u64> {
    let mut units = [("K", 10), ("M", 20), ("G", 30), ("", 0)].into_iter();
    let size = units.find_map(|(unit, shift)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(1 << shift)
    });
    size.ok_or_else(|| Error::other("a size looks like 512K, 64M or 2G").about(text))
}
