//! The archive: the tree of programs and files that a system starts with.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use skerry_abi::system::{Content, Entry};
use skerry_abi::{PAGE_SIZE, Span};

/// The longest name of a file in the guest.
const MAX_NAME_BYTES: usize = 255;

/// A tree under construction. Host files are not read until it is written.
pub struct Archive {
    /// By absolute path, so that a directory sorts before what it holds.
    nodes: BTreeMap<String, Node>,
    created_unix_nanos: u64,
}

pub struct Node {
    pub mode: u16,
    pub modified_unix_nanos: u64,
    pub source: Source,
}

pub enum Source {
    Directory,
    Symlink(String),
    Bytes(Vec<u8>),
    HostFile { path: PathBuf, len: u64 },
}

/// An archive in which every file has its place.
pub struct PackedArchive {
    index: Vec<Entry>,
    sources: Vec<Source>,
    pub len: u64,
}

impl Archive {
    pub fn new(created_unix_nanos: u64) -> Self {
        Self { nodes: BTreeMap::new(), created_unix_nanos }
    }

    pub fn has(&self, path: &str) -> bool {
        self.nodes.contains_key(path)
    }

    /// Adds something that the launcher made.
    pub fn create(&mut self, path: &str, source: Source) -> Result<()> {
        let modified_unix_nanos = self.created_unix_nanos;
        self.insert(path, Node { mode: 0o755, modified_unix_nanos, source })
    }

    /// Adds `node` and the directories that lead to it. Directories merge; nothing is replaced.
    pub fn insert(&mut self, path: &str, node: Node) -> Result<()> {
        let is_directory = |node: &Node| matches!(node.source, Source::Directory);
        match self.nodes.get(path).map(is_directory).or(matches!(path, "" | "/").then_some(true)) {
            Some(true) if is_directory(&node) => return Ok(()),
            Some(true) => bail!("{path} is already a folder in the guest"),
            Some(false) => bail!("{path} is already a file in the guest"),
            None => {}
        }
        let (parent, _) = path.rsplit_once('/').context("a guest path starts with /")?;
        self.create(parent, Source::Directory)?;
        self.nodes.insert(path.to_owned(), node);
        Ok(())
    }

    /// Makes everything as old as the archive, whenever the host's files were written.
    pub fn forget_times(&mut self) {
        self.nodes.values_mut().for_each(|node| node.modified_unix_nanos = self.created_unix_nanos);
    }

    pub fn pack(self) -> Result<PackedArchive> {
        let (mut index, mut sources) = (Vec::new(), Vec::new());
        for (path, Node { mode, modified_unix_nanos, source }) in self.nodes {
            // The index's length depends on the offsets in it, so it is measured with the longest.
            let unplaced = |len| Content::File(Span::new(u64::MAX, len));
            let content = match &source {
                Source::Directory => Content::Directory,
                Source::Symlink(target) => Content::Symlink(target.clone()),
                Source::Bytes(bytes) => unplaced(bytes.len() as u64),
                Source::HostFile { len, .. } => unplaced(*len),
            };
            index.push(Entry { path, mode, modified_unix_nanos, content });
            sources.push(source);
        }
        let mut len = (super::with_length(&index)?.len() as u64).next_multiple_of(PAGE_SIZE);
        for entry in &mut index {
            if let Content::File(span) = &mut entry.content {
                span.start = len;
                len += span.len.next_multiple_of(PAGE_SIZE);
            }
        }
        Ok(PackedArchive { index, sources, len })
    }
}

impl PackedArchive {
    /// Where the file at `path` is.
    pub fn file(&self, path: &str) -> Result<Span> {
        match self.index.iter().find(|entry| entry.path == path) {
            Some(Entry { content: Content::File(span), .. }) => Ok(*span),
            _ => bail!("the archive has no file {path}"),
        }
    }

    /// Writes the archive into `out` from `start`. Padding is skipped, and so reads as zeros.
    pub fn write(&self, mut out: &File, start: u64) -> Result<()> {
        out.set_len(start + self.len)?;
        out.seek(SeekFrom::Start(start))?;
        out.write_all(&super::with_length(&self.index)?)?;
        for (entry, source) in self.index.iter().zip(&self.sources) {
            let Content::File(span) = entry.content else { continue };
            out.seek(SeekFrom::Start(start + span.start))?;
            match source {
                Source::Bytes(bytes) => out.write_all(bytes)?,
                Source::HostFile { path, len } => File::open(path)
                    .map_err(Into::into)
                    .and_then(|file| copy_exactly(&file, *len, out))
                    .with_context(|| format!("cannot copy {}", path.display()))?,
                Source::Directory | Source::Symlink(_) => {}
            }
        }
        Ok(())
    }
}

/// An absolute path in its one plain spelling.
pub fn guest_path(path: &str) -> Result<String> {
    ensure!(path.starts_with('/'), "the guest path `{path}` must start with /");
    let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    ensure!(!names.contains(&".."), "the guest path `{path}` must not contain `..`");
    ensure!(
        names.iter().all(|name| name.len() <= MAX_NAME_BYTES),
        "a name in the guest has at most {MAX_NAME_BYTES} bytes"
    );
    Ok(format!("/{}", names.join("/")))
}

fn copy_exactly(mut file: &File, len: u64, mut out: &File) -> Result<()> {
    let copied = io::copy(&mut file.take(len), &mut out)?;
    ensure!(copied == len && file.read(&mut [0])? == 0, "its size changed while it was read");
    Ok(())
}
