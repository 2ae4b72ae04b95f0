//! `fs ls`, `fs import`, `fs export` and `fs check`: m3fs, run on the host.

mod export;
mod import;
mod inspect;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use skerry_m3fs::host::Region;
use skerry_m3fs::{InodeId, Stat, SystemTime};
use skerry_nvm::Area;
use skerry_nvm::host::{Controller, Files};

use crate::state::StateOption;

type Volume = skerry_m3fs::Volume<Region<Files>>;

/// How much of a file is copied at a time.
const BUFFER_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,

    /// The NVM region that holds the file system. Paths may start with /NAME, as in the guest
    #[arg(long, value_name = "NAME", default_value = "data", global = true)]
    region: String,

    #[command(flatten)]
    state: StateOption,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List a directory, or show one file
    Ls {
        #[arg(default_value = "/")]
        path: String,
        /// List everything below it too
        #[arg(short = 'R', long)]
        recursive: bool,
    },
    /// Copy a host file or folder in. If GUEST is a directory, it goes inside
    Import {
        host: PathBuf,
        #[arg(default_value = "/")]
        guest: String,
    },
    /// Copy a file or directory out. If HOST is a folder, it goes inside
    Export {
        guest: String,
        #[arg(default_value = ".")]
        host: PathBuf,
    },
    /// Check the metadata and read every file, changing nothing; exit with status 1 on a problem
    Check,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (folder, out) = (options.state.open()?, &mut io::stdout().lock());
    let (region, top) = (&options.region, Top(format!("/{}", options.region)));
    let cannot_mount = || format!("cannot mount the region `{region}`");
    let read_only = || {
        let region = find_region(folder.boot_read_only()?, region)?;
        Volume::mount_read_only(region).with_context(cannot_mount)
    };
    let is_whole = match &options.action {
        Action::Ls { path, recursive } => {
            inspect::list(&mut read_only()?, &top, &top.plain(path), *recursive, out)
        }
        Action::Check => inspect::check(&mut read_only()?, &top, out),
        Action::Export { guest, host } => {
            export::export(&mut read_only()?, &top, &top.plain(guest), host, out)
        }
        Action::Import { host, guest } => {
            let region = find_region(folder.boot()?, region)?;
            let now = || timestamp(std::time::SystemTime::now());
            let mut volume = Volume::mount(region, now).with_context(cannot_mount)?;
            let imported = import::import(&mut volume, &top, host, &top.plain(guest), out);
            volume.into_storage().controller.shut_down()?;
            folder.sync()?;
            imported
        }
    }?;
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn find_region(controller: Controller<Files>, name: &str) -> Result<Region<Files>> {
    let regions = controller.registers().regions().map(|(_, region)| region);
    let persistent = regions.filter(|region| region.area == Area::Persistent);
    let names: Vec<_> = persistent.map(|region| region.name.to_owned()).collect();
    match Region::find(controller, name) {
        Some(region) if names.iter().any(|known| known == name) => Ok(region),
        _ => bail!("the NVM has no persistent region `{name}`; it has: {}", names.join(", ")),
    }
}

fn timestamp(time: std::time::SystemTime) -> SystemTime {
    let since_1970 = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    SystemTime::from_unix_nanos(since_1970.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// The path by which the user knows the file system's root.
struct Top(String);

impl Top {
    /// The plain path in the volume for what the user typed.
    fn plain(&self, path: &str) -> String {
        let below =
            path.strip_prefix(&self.0).filter(|rest| matches!(rest.get(..1), None | Some("/")));
        let mut names = Vec::new();
        for name in below.unwrap_or(path).split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                name => names.push(name),
            }
        }
        names.join("/")
    }

    fn show(&self, plain: &str) -> String {
        join(&self.0, plain)
    }
}

/// Joins two paths, either of which may be empty.
fn join(directory: &str, name: &str) -> String {
    let slash = if directory.is_empty() || name.is_empty() { "" } else { "/" };
    format!("{directory}{slash}{name}")
}

/// Something that [`walk`] came to.
struct Found {
    /// From where the walk started.
    path: String,
    inode: skerry_m3fs::Result<(InodeId, Stat)>,
}

/// What `path` names and, down to `depth` levels, what is below it: by name, parents first.
fn walk(volume: &mut Volume, top: &Top, path: &str, depth: usize) -> Result<Vec<Found>> {
    let (start, _) = volume.lookup(InodeId::ROOT, path).with_context(|| top.show(path))?;
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), start, 0)]);
    let mut entered = std::collections::HashSet::new();
    while let Some((path, id, level)) = pending.pop() {
        let inode = volume.metadata(id).and_then(|metadata| {
            if metadata.file_type.is_dir() && level < depth {
                if !entered.insert(id) {
                    return Err(skerry_m3fs::Error::Corrupt);
                }
                let first = pending.len();
                let entries = volume.list(id, 0)?;
                pending
                    .extend(entries.map(|entry| (join(&path, entry.name), entry.inode, level + 1)));
                pending[first..].sort_by(|a, b| b.cmp(a));
            }
            Ok((id, metadata))
        });
        found.push(Found { path, inode });
    }
    Ok(found)
}

/// The bytes that the files among `found` hold, holes left out.
fn stored_bytes(found: &[Found]) -> u64 {
    let files =
        found.iter().flat_map(|found| &found.inode).filter(|(_, it)| it.file_type.is_file());
    files.map(|(_, metadata)| metadata.len.min(metadata.allocated)).sum()
}

/// Calls `each` with the offset and the bytes of every part of a file that is not a hole.
fn read_file(
    volume: &mut Volume,
    id: InodeId,
    mut each: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut offset, mut buffer) = (0, Vec::new());
    while let Some(piece) = volume.locate(id, offset)? {
        if piece.address.is_none() {
            offset = piece.range.end;
            continue;
        }
        buffer.resize(BUFFER_BYTES.min((piece.range.end - offset) as usize), 0);
        volume.read_at(id, offset, &mut buffer)?;
        each(offset, &buffer)?;
        offset += buffer.len() as u64;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_may_be_typed_as_the_guest_sees_them() {
        let top = Top("/data".into());
        for (typed, plain) in [
            ("/data", ""),
            ("/data/a/b/", "a/b"),
            ("/a//./b", "a/b"),
            ("a/../../b", "b"),
            ("/database", "database"),
            ("data/x", "data/x"),
        ] {
            assert_eq!(top.plain(typed), plain);
        }
    }
}
