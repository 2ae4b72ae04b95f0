//! A file tree for tests, whose root is also the current directory.

use crate::expand::Files;

#[derive(Default)]
pub struct FakeFiles(Vec<String>);

impl FakeFiles {
    /// Directories are implied by the files in them.
    pub fn new<'a>(files: impl IntoIterator<Item = &'a str>) -> Self {
        Self(files.into_iter().map(String::from).collect())
    }
}

/// The path from the root, with a slash after each name.
fn prefix(path: &str) -> String {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).flat_map(|name| [name, "/"]).collect()
}

impl Files for FakeFiles {
    fn names(&self, directory: &str) -> Vec<String> {
        let prefix = prefix(directory);
        let inside = self.0.iter().filter_map(|file| file.strip_prefix(&prefix)?.split('/').next());
        let mut names: Vec<_> = inside.map(String::from).collect();
        names.dedup();
        names
    }

    fn exists(&self, path: &str) -> bool {
        self.0.iter().any(|file| prefix(file).starts_with(&prefix(path)))
    }

    fn is_directory(&self, path: &str) -> bool {
        !self.names(path).is_empty()
    }
}
