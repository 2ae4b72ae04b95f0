//! Finds what a sweep's programs need on the host.

use std::env;
use std::path::{Path, PathBuf};

use skerry_cli::{Addition, Catalog, Linux, Mistake, place_of};

use super::store::Stamp;
use super::syntax::{Checked, Name, ProgramTable, SweepFile, among};
use super::system::{Executable, System, from_folder, text};
use crate::debian::Debian;

/// One `[program.NAME]`.
pub struct Program<'a> {
    pub table: &'a ProgramTable,
    pub executable: Executable,
    /// Where it is in the guest.
    pub path: String,
    /// Of the host's files that go into its machine.
    pub inputs: Stamp,
}

/// What the programs of one file share.
pub struct Host {
    /// The values for `--add`.
    pub add: Vec<String>,
    /// `LD_LIBRARY_PATH`, if Debian's packages bring libraries.
    pub library_path: Option<String>,
    /// Where Debian's packages have their programs.
    search_path: Vec<PathBuf>,
    additions: Vec<Addition>,
    folder: PathBuf,
}

impl Host {
    /// `folder` is absolute. This downloads the file's Debian packages.
    pub fn new(file: &SweepFile, folder: &Path) -> Checked<Self> {
        let (mut add, mut additions) = (Vec::new(), Vec::new());
        for written in &file.add {
            let argument = folder.join(written.get_ref());
            additions.push(Addition::parse(argument.as_os_str()).map_err(because(written))?);
            add.push(text(&argument).map_err(because(written))?.to_owned());
        }
        let (mut library_path, mut search_path) = (None, Vec::new());
        for package in &file.debian {
            let name = package.get_ref();
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
            if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_allowed) {
                return Err(Mistake::at(package, "this is not the name of a Debian package"));
            }
            let debian = Debian::with(&[name]).map_err(because(package))?;
            let [(_, programs), (_, libraries), _] = debian.environment();
            search_path = env::split_paths(&programs).collect();
            library_path = Some(text(libraries.as_ref()).map_err(because(package))?.to_owned());
        }
        Ok(Self { add, library_path, search_path, additions, folder: folder.into() })
    }

    pub fn program<'a>(
        &self,
        name: &Name,
        table: &'a ProgramTable,
        system: &System,
        catalog: &Catalog,
    ) -> Checked<Program<'a>> {
        let mut linux = system.linux.clone();
        let named = table.linux.as_ref().or(table.binary.as_ref()).unwrap_or(name);
        let (executable, path) = if table.linux.is_none() {
            among(named, "binary", catalog.keys().copied())?;
            (Executable::Binary(named.to_string()), format!("/bin/{named}"))
        } else if table.binary.is_some() {
            return Err(Mistake::at(named, "a program has `binary` or `linux`, not both"));
        } else {
            let file = from_folder(&self.folder, named.get_ref());
            let debians = self.search_path.iter().map(|it| it.join(&file)).find(|it| it.is_file());
            let file = debians.unwrap_or(file);
            let path = place_of(&file).map_err(because(named))?;
            linux.push(file.clone());
            (Executable::Linux(file), path)
        };
        let library_path = self.library_path.clone().map(Into::into);
        let library_path = library_path.or(env::var_os("LD_LIBRARY_PATH"));
        let linux = Linux::find_with(library_path, &linux, &self.additions);
        let linux = linux.map_err(because(named))?;
        let inputs = Stamp::of(linux.host_files().chain(self.additions.iter().map(Addition::host)));
        Ok(Program { table, executable, path, inputs: inputs.map_err(because(name))? })
    }
}

fn because(place: &Name) -> impl Fn(anyhow::Error) -> Mistake {
    move |error| Mistake::at(place, format!("{error:#}"))
}
