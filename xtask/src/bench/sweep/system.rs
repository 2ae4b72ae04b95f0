//! The system file that a sweep starts from, and the changes that fit it to one point.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use skerry_cli::{Catalog, Description, ShapeRequest, Size};
use toml_edit::{Array, DocumentMut, Item, TableLike, value};

/// The program that `services` multiplies.
const FILE_SERVICE: &str = "m3fs";

#[derive(Clone)]
pub struct System {
    document: DocumentMut,
    /// The name of the main program.
    main: String,
    /// What its `[machine]` asks for.
    pub machine: ShapeRequest,
    /// The Linux programs that it starts beside the main program.
    pub linux: Vec<PathBuf>,
}

/// What the main program runs.
pub enum Executable {
    /// A name in /bin.
    Binary(String),
    /// A file of the host, or a name on its `PATH`.
    Linux(PathBuf),
}

impl System {
    pub fn built_in() -> Description {
        Description { path: "the built-in system".into(), text: include_str!("system.toml").into() }
    }

    /// Checks it as `run` would, except that the main program needs no binary.
    pub fn new(description: &Description, catalog: &Catalog) -> Result<Self> {
        let mut document: DocumentMut = description.text.parse().unwrap_or_default();
        let is_main =
            |table: &dyn TableLike| table.get("main").and_then(Item::as_bool) == Some(true);
        let main = programs(&mut document).find(|(_, table)| is_main(*table));
        let main = main.map(|(name, _)| name).unwrap_or_default();
        let mut catalog = catalog.clone();
        catalog.entry(&main).or_insert(&main);
        description.plan(ShapeRequest::default(), &catalog)?;

        // The fitted file will be in another folder.
        let folder = std::path::absolute(&description.path)?.with_file_name("");
        let mut linux = Vec::new();
        for (_, table) in programs(&mut document).filter(|(name, _)| *name != main) {
            if let Some(program) = table.get("linux").and_then(Item::as_str) {
                let program = from_folder(&folder, program);
                table.insert("linux", value(text(&program)?));
                linux.push(program);
            }
        }
        let machine = toml::from_str::<toml::Table>(&description.text)?.remove("machine");
        let machine = machine.map(toml::Value::try_into).transpose()?.unwrap_or_default();
        Ok(Self { document, main, machine, linux })
    }

    pub fn has_file_service(&self) -> bool {
        self.document["program"].get(FILE_SERVICE).is_some()
    }

    /// The main program keeps what it was granted.
    pub fn replace_main(&mut self, executable: &Executable, arguments: Vec<String>) -> Result<()> {
        let main = &mut self.document["program"][&self.main];
        let table = main.as_table_like_mut().context("a program is a table")?;
        table.remove("binary");
        table.remove("linux");
        match executable {
            Executable::Binary(name) => main["binary"] = value(name),
            Executable::Linux(file) => main["linux"] = value(text(file)?),
        }
        main["args"] = value(Array::from_iter(arguments));
        Ok(())
    }

    /// Has each file service take this much DRAM as it starts.
    pub fn reserve(&mut self, Size(bytes): Size) {
        let arguments = &mut self.document["program"][FILE_SERVICE]["args"];
        let mut all = arguments.as_array().cloned().unwrap_or_default();
        all.extend(["--reserve".into(), bytes.to_string()]);
        *arguments = value(all);
    }

    /// Spreads the file services evenly. A client finds only one instance of a name in its group,
    /// so a group's further ones get names of their own. Returns where those are mounted.
    pub fn spread(&mut self, services: usize, kernels: usize) -> Result<Vec<String>> {
        ensure!(
            services <= kernels || services.is_multiple_of(kernels),
            "more services than kernels have to be a multiple of them"
        );
        let programs = &mut self.document["program"];
        let hosts = services.min(kernels);
        let groups = (0..hosts).map(|index| (index * kernels / hosts) as i64);
        programs[FILE_SERVICE]["group"] = value(Array::from_iter(groups));

        let mut further = programs[FILE_SERVICE].clone();
        further["binary"].or_insert(value(FILE_SERVICE));
        further["grants"] = value(Array::new());
        let add = |index| {
            let (name, folder) = (format!("fs{index}"), format!("/fs{index}"));
            further["serves"] = value(Array::from_iter([&name]));
            programs[&format!("{FILE_SERVICE}-{index}")] = further.clone();
            programs[&self.main]["mounts"][&folder] = value(name);
            folder
        };
        Ok((1..services / kernels).map(add).collect())
    }

    pub fn text(&self) -> String {
        self.document.to_string()
    }
}

fn programs(document: &mut DocumentMut) -> impl Iterator<Item = (String, &mut dyn TableLike)> {
    let programs = document.get_mut("program").and_then(Item::as_table_like_mut);
    let entries = programs.into_iter().flat_map(|programs| programs.iter_mut());
    entries.filter_map(|(name, item)| Some((name.get().to_owned(), item.as_table_like_mut()?)))
}

/// A Linux program as a file in `folder` names it: by a path from there, or by its name alone.
pub fn from_folder(folder: &Path, program: &str) -> PathBuf {
    if program.contains('/') { folder.join(program) } else { program.into() }
}

pub fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}
