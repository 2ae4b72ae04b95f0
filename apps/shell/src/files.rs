//! What the shell asks of the file system.

use alloc::string::String;
use alloc::vec::Vec;

use skerry::fs::{self, Metadata};

use crate::expand::Files;

/// The names in a directory, in byte order.
pub fn names(directory: &str) -> skerry::Result<Vec<String>> {
    let names = fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().into()));
    let mut names = names.collect::<skerry::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

pub struct FileSystem;

impl Files for FileSystem {
    fn names(&self, directory: &str) -> Vec<String> {
        names(directory).unwrap_or_default()
    }

    fn exists(&self, path: &str) -> bool {
        fs::symlink_metadata(path).is_ok()
    }

    fn is_directory(&self, path: &str) -> bool {
        fs::metadata(path).is_ok_and(|metadata| metadata.is_dir())
    }
}

/// The answer of `test OPERATOR PATH`, if that is one of its operators for files.
pub fn test(operator: &str, path: &str) -> Option<bool> {
    let holds: fn(Metadata) -> bool = match operator {
        "-L" | "-h" => return Some(fs::read_link(path).is_ok()),
        "-e" => |_| true,
        "-f" => |metadata| metadata.is_file(),
        "-d" => |metadata| metadata.is_dir(),
        "-s" => |metadata| metadata.len() > 0,
        "-r" => |metadata| metadata.mode() & 0o400 != 0,
        "-w" => |metadata| metadata.mode() & 0o200 != 0,
        "-x" => |metadata| metadata.mode() & 0o111 != 0,
        _ => return None,
    };
    Some(fs::metadata(path).is_ok_and(holds))
}
