//! Finds the paths that match a pattern.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use super::{Files, Pattern};

/// The matches in byte order. `.` and `..` match only when they are spelt out.
pub fn paths(files: &dyn Files, pattern: &str) -> Vec<String> {
    let mut paths = vec![String::new()];
    let mut known_to_exist = false;
    for (position, component) in pattern.split('/').enumerate() {
        if position > 0 {
            paths.iter_mut().for_each(|path| path.push('/'));
        }
        let component = Pattern::new(component);
        let literal = component.literal();
        known_to_exist = literal.is_none();
        match literal {
            Some(name) => paths.iter_mut().for_each(|path| *path += &name),
            None => {
                paths = paths.iter().flat_map(|path| matches(files, path, &component)).collect()
            }
        }
    }
    if !known_to_exist {
        paths.retain(|path| {
            if path.ends_with('/') { files.is_directory(path) } else { files.exists(path) }
        });
    }
    paths.sort_unstable();
    paths
}

fn matches(files: &dyn Files, directory: &str, pattern: &Pattern) -> impl Iterator<Item = String> {
    let names = files.names(if directory.is_empty() { "." } else { directory }).into_iter();
    names.filter(|name| pattern.matches_file(name)).map(move |name| format!("{directory}{name}"))
}
