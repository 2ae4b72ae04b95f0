//! What to call a message, from its bytes.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use elf::ElfBytes;
use elf::endian::LittleEndian;
use skerry_abi::packed;
use skerry_abi::syscall::{Direction, Notice, Origin, Reply, Syscall};
use skerry_abi::trace::METHODS_SECTION;
use skerry_core::Message;

/// The library OS's own requests, from opcode 1 on.
const BUILT_IN: [&str; 3] = ["Session::duplicate", "Session::claim", "Session::fetch"];

#[derive(Clone, Debug, Default)]
pub struct Caption {
    pub name: String,
    /// The whole message, where that is known.
    pub detail: Option<String>,
}

impl Caption {
    pub fn plain(name: &str) -> Self {
        Self { name: name.into(), detail: None }
    }

    /// A value of an enum, under its variant's name.
    pub fn of(value: &impl Debug) -> Self {
        let detail = format!("{value:?}");
        let name = detail.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default().into();
        Self { name, detail: Some(detail) }
    }

    fn and(self, more: Option<&str>) -> Self {
        let Some(more) = more else { return self };
        Self { name: format!("{} {more}", self.name), ..self }
    }
}

/// The methods of every protocol, by opcode.
pub struct Methods(HashMap<u32, String>);

impl Methods {
    pub fn read<'a>(programs: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut lines = String::new();
        for file in programs {
            lines += &section(file).with_context(|| format!("cannot read {}", file.display()))?;
        }
        Ok(Self::parse(&lines))
    }

    pub fn parse(lines: &str) -> Self {
        let declared = lines.lines().filter_map(|line| {
            let (opcode, name) = line.split_once(' ')?;
            Some((opcode.parse().ok()?, name))
        });
        let all = (1..).zip(BUILT_IN).chain(declared);
        Self(all.map(|(opcode, name)| (opcode, name.into())).collect())
    }

    /// The method that a request asks for.
    pub fn name(&self, request: &[u8]) -> Option<&str> {
        self.0.get(&u32::from_le_bytes(*request.first_chunk()?)).map(String::as_str)
    }

    pub fn system_call(&self, bytes: &[u8]) -> Caption {
        match packed::from_bytes(bytes) {
            Ok(call @ Syscall::Obtain { note, .. }) => {
                Caption::of(&call).and(self.name(note.bytes()))
            }
            Ok(call) => Caption::of(&call),
            Err(_) => Caption::plain("malformed system call"),
        }
    }

    /// A kernel's reply. One that brings a notice is named after the work that it causes.
    pub fn kernel_reply(&self, bytes: &[u8]) -> (Option<&str>, Option<String>) {
        let Ok(reply) = packed::from_bytes::<skerry_abi::Result<Reply>>(bytes) else {
            return (None, None);
        };
        let Ok(Reply::Notice(notice)) = reply else { return (None, Some(format!("{reply:?}"))) };
        let work = match notice {
            Notice::Exchange { direction: Direction::Delegate(_), .. } => "accept a capability",
            Notice::Exchange { origin: Origin::Name { .. }, .. } => "open a session",
            Notice::Exchange { note, .. } => self.name(note.bytes()).unwrap_or("give a capability"),
            Notice::Closed(_) => "close a session",
            Notice::Exited(..) => "child ended",
        };
        (Some(work), Some(format!("{notice:?}")))
    }
}

/// What one kernel says to another.
pub fn kernel_message(bytes: &[u8]) -> Caption {
    match packed::from_bytes(bytes) {
        Ok(message @ Message::Request { ask, .. }) => {
            Caption::of(&message).and(Some(&Caption::of(&ask).name))
        }
        Ok(message) => Caption::of(&message),
        Err(_) => Caption::plain("message"),
    }
}

fn section(file: &Path) -> Result<String> {
    let bytes = fs::read(file)?;
    let elf = ElfBytes::<LittleEndian>::minimal_parse(&bytes)?;
    let Some(header) = elf.section_header_by_name(METHODS_SECTION)? else {
        return Ok(String::new());
    };
    Ok(String::from_utf8_lossy(elf.section_data(&header)?.0).into())
}
