//! Directories, and paths below them.

use alloc::string::String;
use alloc::vec::Vec;

use super::layout::{Header, Kind};
use super::table::{Place, Table};
use super::{File, MAX_NAME_BYTES, Node, optimistically};
use crate::cep::{Cep, Fault, Handle, Permissions};
use crate::{Error, Result};

/// A directory, and all below it. To its methods it is the root: `..` stops there, and so does an
/// absolute path.
///
/// Each change is atomic, also across a crash and against other clients.
///
/// ```no_run
/// # use skerry::{capfs::*, prelude::*};
/// # fn example(root: &Dir) -> Result<()> {
/// root.create_dir("letters")?.create_file("draft")?.write_at(0, b"Dear")?;
/// root.rename("letters/draft", "letters/sent")?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Dir(pub(super) Handle);

/// What to do about a name that is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Taken {
    Refuse,
    Replace,
}

fn components(path: &str) -> Result<Vec<&str>> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ if name.len() > MAX_NAME_BYTES => return Err(Error::NameTooLong),
            _ => names.push(name),
        }
    }
    Ok(names)
}

impl Dir {
    /// An empty directory that is in no other yet.
    ///
    /// ```no_run
    /// # use skerry::{capfs, cep::Cep, prelude::*};
    /// # fn example(cep: Cep) -> Result<()> {
    /// let scratch = capfs::Dir::new(&cep)?;
    /// # Ok(()) }
    /// ```
    pub fn new(cep: &Cep) -> Result<Self> {
        Header::new(Kind::Directory).allocate(cep).map(Self)
    }

    /// The directory that is the realm's root `name`, which is first made if there is none.
    ///
    /// ```no_run
    /// # use skerry::{capfs, cep::Cep, prelude::*};
    /// # fn example(cep: Cep) -> Result<()> {
    /// let home = capfs::Dir::root(&cep, "home")?;
    /// # Ok(()) }
    /// ```
    pub fn root(cep: &Cep, name: &str) -> Result<Self> {
        Node::from_handle(cep.root_or(name, || Ok(Self::new(cep)?.0))?)?.into_dir()
    }

    /// The capability, to transfer, to store or to [link](Self::link).
    ///
    /// ```no_run
    /// # use skerry::{capfs, cep::Cep, prelude::*};
    /// # fn example(directory: capfs::Dir, cep: Cep) -> Result<()> {
    /// cep.set_root("home", directory.handle())?;
    /// # Ok(()) }
    /// ```
    pub fn handle(&self) -> &Handle {
        &self.0
    }

    fn walk(&self, names: &[&str]) -> Result<Node> {
        names.iter().try_fold(Node::Dir(Self(self.0.copy()?)), |node, name| {
            let directory = node.into_dir()?;
            Node::from_handle(optimistically(|| Table::read(&directory.0)?.get(name))?)
        })
    }

    /// The directory whose entry `names` leads to and that is to be changed, and the entry's name.
    fn parent<'a>(&self, names: &[&'a str]) -> Result<(Self, &'a str)> {
        let (name, above) = names.split_last().ok_or_else(|| Error::other("that is the root"))?;
        let parent = self.walk(above)?.into_dir()?;
        parent.0.check_permissions(Permissions::STORE).map(|()| (parent, *name))
    }

    /// What `path` leads to. An entry that has been revoked gives [`Error::REVOKED`].
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir) -> Result<()> {
    /// let notes = directory.open("drafts/notes")?.into_file()?;
    /// # Ok(()) }
    /// ```
    pub fn open(&self, path: &str) -> Result<Node> {
        self.walk(&components(path)?)
    }

    /// The names of its entries, in order.
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir) -> Result<()> {
    /// println!("{}", directory.names()?.join(" "));
    /// # Ok(()) }
    /// ```
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = optimistically(|| Table::read(&self.0)?.names())?;
        names.sort_unstable();
        Ok(names)
    }

    /// Makes an empty directory under a new name.
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir) -> Result<()> {
    /// let drafts = directory.create_dir("drafts")?;
    /// # Ok(()) }
    /// ```
    pub fn create_dir(&self, path: &str) -> Result<Self> {
        let directory = Self::new(self.0.cep())?;
        self.link(path, directory.handle()).map(|()| directory)
    }

    /// Makes an empty file under a new name.
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir) -> Result<()> {
    /// directory.create_file("notes")?.write_at(0, b"hello")?;
    /// # Ok(()) }
    /// ```
    pub fn create_file(&self, path: &str) -> Result<File> {
        let file = File::new(self.0.cep())?;
        self.link(path, file.handle()).map(|()| file)
    }

    /// Gives a new name to a directory, file or share from any tree of the same server. The entry
    /// is a child of `target`.
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir, notes: capfs::File) -> Result<()> {
    /// directory.link("same-notes", notes.handle())?;
    /// # Ok(()) }
    /// ```
    pub fn link(&self, path: &str, target: &Handle) -> Result<()> {
        self.insert(path, target, Taken::Refuse)
    }

    /// Like [`link`](Self::link), but replaces an entry of that name, if that is a file.
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir, notes: capfs::File) -> Result<()> {
    /// directory.replace("latest", notes.handle())?;
    /// # Ok(()) }
    /// ```
    pub fn replace(&self, path: &str, target: &Handle) -> Result<()> {
        self.insert(path, target, Taken::Replace)
    }

    fn insert(&self, path: &str, target: &Handle, taken: Taken) -> Result<()> {
        Header::load(target)?;
        let (parent, name) = self.parent(&components(path)?)?;
        optimistically(|| {
            let mut batch = self.0.cep().batch();
            let mut table = Table::read(&parent.0)?;
            let place = place_for(&mut table, name, taken)?;
            table.put(place, name, target, &mut batch);
            batch.commit()
        })
    }

    /// Removes an entry, with all that is below it. Other capabilities to those stay good, and
    /// their memory comes back when the last has gone.
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir) -> Result<()> {
    /// directory.remove("drafts")?;
    /// # Ok(()) }
    /// ```
    pub fn remove(&self, path: &str) -> Result<()> {
        let (parent, name) = self.parent(&components(path)?)?;
        optimistically(|| {
            let (table, mut batch) = (Table::read(&parent.0)?, self.0.cep().batch());
            table.clear(table.find(name)?.ok_or(Error::NotFound)?, &mut batch);
            batch.commit()
        })
    }

    /// Moves an entry, and replaces one at `to` if that is a file.
    ///
    /// ```no_run
    /// # use skerry::{capfs, prelude::*};
    /// # fn example(directory: capfs::Dir) -> Result<()> {
    /// directory.rename("drafts/notes", "notes")?;
    /// # Ok(()) }
    /// ```
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (components(from)?, components(to)?);
        let ((source, old), (target, new)) = (self.parent(&from)?, self.parent(&to)?);
        let base = |handle: &Handle| handle.metadata().map(|metadata| metadata.base);
        let is_same_directory = base(&source.0)? == base(&target.0)?;
        optimistically(|| {
            // Making a place may change the header, so that comes before the source is read.
            let (mut entering, mut batch) = (Table::read(&target.0)?, self.0.cep().batch());
            let place = place_for(&mut entering, new, Taken::Replace);
            let leaving = Table::read(&source.0)?;
            let moved = leaving.get(old)?;
            if is_same_directory && old == new {
                return Ok(());
            }
            // Links can give a directory several paths, so names alone do not tell.
            for depth in 1..to.len() {
                if base(self.walk(&to[..depth])?.handle())? == base(&moved)? {
                    return Err(Error::other("a directory cannot move into itself"));
                }
            }
            entering.put(place?, new, &moved, &mut batch);
            leaving.clear(leaving.find(old)?.ok_or(Fault::Unexpected)?, &mut batch);
            batch.commit()
        })
    }
}

fn place_for(table: &mut Table, name: &str, taken: Taken) -> Result<Place> {
    let Some(place) = table.find(name)? else { return table.vacancy() };
    if taken == Taken::Refuse {
        return Err(Error::AlreadyExists);
    }
    match table.get(name).and_then(Node::from_handle) {
        Ok(Node::Dir(_)) => Err(Error::IsADirectory),
        Ok(Node::Share(_)) => Err(Error::other("nobody could revoke the share of that name then")),
        _ => Ok(place),
    }
}
