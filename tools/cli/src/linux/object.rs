//! What a Linux program or library says that it needs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use elf::abi::*;
use elf::dynamic::DynamicTable;
use elf::endian::AnyEndian;
use elf::file::{Class, FileHeader, parse_ident};
use elf::segment::{ProgramHeader, SegmentTable};
use elf::string_table::StringTable;
use elf::to_str::e_machine_to_human_str;

const HEADER_BYTES: u64 = 64;

/// An ELF file for x86-64 that is all there.
#[derive(Default)]
pub struct Object {
    /// The path of its dynamic loader.
    pub loader: Option<String>,
    pub needed: Vec<String>,
    /// Folders that come before `LD_LIBRARY_PATH`, for its libraries' libraries too.
    pub rpath: Vec<PathBuf>,
    /// Folders that come after it, for its own libraries only.
    pub runpath: Vec<PathBuf>,
}

/// The file is for another machine. A loader passes over such a library.
#[derive(Debug)]
pub struct Foreign(String);

impl std::fmt::Display for Foreign {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "it is built for {}, and only x86-64 runs here", self.0)
    }
}

impl Object {
    pub fn read(file: &Path) -> Result<Self> {
        let bytes = fs::read(file)?;
        let part = |start: u64, len: u64| {
            let end = start.saturating_add(len);
            let truncated = || {
                format!("the ELF file is truncated: it has {} bytes, and needs {end}", bytes.len())
            };
            bytes.get(start as usize..end as usize).with_context(truncated)
        };
        ensure!(bytes.starts_with(&ELFMAGIC), "it is neither an ELF file nor a script");
        let (ident, rest) = part(0, HEADER_BYTES)?.split_at(EI_NIDENT);
        let header = FileHeader::<AnyEndian>::parse_tail(parse_ident(ident)?, rest)?;
        match (header.e_machine, header.class) {
            (EM_X86_64, Class::ELF64) => {}
            (EM_X86_64 | EM_386, _) => bail!(Foreign("32-bit x86".into())),
            (machine, _) => {
                bail!(Foreign(e_machine_to_human_str(machine).unwrap_or("another machine").into()))
            }
        }
        ensure!(matches!(header.e_type, ET_EXEC | ET_DYN), "the ELF file is not a program");
        let table =
            part(header.e_phoff, u64::from(header.e_phnum) * u64::from(header.e_phentsize))?;
        let segments = Vec::from_iter(SegmentTable::new(header.endianness, header.class, table));
        let of_type = |kind| segments.iter().filter(move |it| it.p_type == kind && it.p_filesz > 0);
        let contents = |segment: &ProgramHeader| part(segment.p_offset, segment.p_filesz);
        of_type(PT_LOAD).try_for_each(|segment| contents(segment).map(drop))?;

        let mut object = Self::default();
        if let Some(segment) = of_type(PT_INTERP).next() {
            object.loader = Some(StringTable::new(contents(segment)?).get(0)?.into());
        }
        let Some(dynamic) = of_type(PT_DYNAMIC).next() else { return Ok(object) };
        let entries = DynamicTable::new(header.endianness, header.class, contents(dynamic)?);
        let entries =
            Vec::from_iter(entries.into_iter().take_while(|entry| entry.d_tag != DT_NULL));
        let values = |tag| entries.iter().filter(move |it| it.d_tag == tag).map(|it| it.d_val());
        let Some(address) = values(DT_STRTAB).next() else { return Ok(object) };
        let holder = of_type(PT_LOAD).find(|it| address.wrapping_sub(it.p_vaddr) < it.p_filesz);
        let holder = holder.context("the ELF file has no names where it says")?;
        let names = StringTable::new(&contents(holder)?[(address - holder.p_vaddr) as usize..]);
        let texts =
            |tag| values(tag).map(|at| names.get(at as usize)).collect::<Result<Vec<_>, _>>();

        let real = file.canonicalize()?;
        let origin = real.parent().unwrap_or(&real).to_string_lossy();
        let folders = |lists: Vec<&str>| -> Vec<PathBuf> {
            let all = lists.into_iter().flat_map(|list| list.split(':'));
            all.map(|it| it.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin).into())
                .collect()
        };
        object.needed = texts(DT_NEEDED)?.into_iter().map(String::from).collect();
        object.runpath = folders(texts(DT_RUNPATH)?);
        if object.runpath.is_empty() {
            object.rpath = folders(texts(DT_RPATH)?);
        }
        Ok(object)
    }
}
