//! A guest's ELF file, and the forms in which it goes into the boot image.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use elf::ElfBytes;
use elf::abi::{PF_W, PF_X, PT_LOAD};
use elf::endian::LittleEndian;
use elf::segment::ProgramHeader;
use skerry_abi::{PAGE_SIZE, Rights, VirtAddr};

pub struct Executable {
    /// The file up to its last loadable byte. Symbols stay on the host.
    pub bytes: Vec<u8>,
    pub entry: VirtAddr,
    loadable: Vec<ProgramHeader>,
}

/// Whole pages of an address space, with their contents.
pub struct Pages {
    pub address: VirtAddr,
    pub access: Rights,
    pub bytes: Vec<u8>,
}

impl Pages {
    /// Pads `bytes` with zeros to a whole number of pages.
    pub fn new(address: VirtAddr, access: Rights, mut bytes: Vec<u8>) -> Self {
        bytes.resize(bytes.len().next_multiple_of(PAGE_SIZE as usize), 0);
        Self { address, access, bytes }
    }
}

impl Executable {
    pub fn read(file: &Path) -> Result<Self> {
        let parse = || {
            let mut bytes = fs::read(file)?;
            let elf = ElfBytes::<LittleEndian>::minimal_parse(&bytes)?;
            let entry = VirtAddr(elf.ehdr.e_entry);
            ensure!(entry.0 != 0, "it has no entry point; is `main` marked #[skerry::main]?");
            let segments = elf.segments().into_iter().flatten();
            let loadable: Vec<_> =
                segments.filter(|header| header.p_type == PT_LOAD && header.p_memsz > 0).collect();
            let end = loadable.iter().map(|header| header.p_offset + header.p_filesz).max();
            let end = end.context("it has nothing to load")? as usize;
            ensure!(end <= bytes.len(), "it is cut short");
            ensure!(
                loadable.iter().all(|header| header.p_vaddr.is_multiple_of(PAGE_SIZE)),
                "a segment does not start on a page"
            );
            bytes.truncate(end);
            Ok(Self { bytes, entry, loadable })
        };
        parse().with_context(|| format!("cannot use the program {}", file.display()))
    }

    /// The memory that it starts with, zeroed data included.
    pub fn pages(&self) -> impl Iterator<Item = Pages> {
        self.loadable.iter().map(|header| {
            let mut access = Rights::READ;
            access.set(Rights::WRITE, header.p_flags & PF_W != 0);
            access.set(Rights::EXECUTE, header.p_flags & PF_X != 0);
            let mut bytes =
                self.bytes[header.p_offset as usize..][..header.p_filesz as usize].to_vec();
            bytes.resize(header.p_memsz as usize, 0);
            Pages::new(VirtAddr(header.p_vaddr), access, bytes)
        })
    }
}
