//! What gdb can be attached to, by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use skerry_abi::log::{ImageId, Speaker};
use skerry_abi::{GroupId, PAGE_SIZE};
use skerry_workspace::Guests;

use crate::description::Plan;
use crate::image::Executable;
use crate::shape::Shape;
use crate::suggest::suggest;

pub const FABRIC: &str = "fabric";

pub struct Targets {
    shape: Shape,
    by_name: BTreeMap<String, Target>,
}

#[derive(Clone)]
struct Target {
    file: PathBuf,
    image: ImageId,
    /// Whether only the copies that run under this name are meant, and not all of the file's.
    is_named: bool,
}

/// The copies of one program that a request means.
pub struct Choice {
    pub request: String,
    pub file: PathBuf,
    pub image: ImageId,
    pub executable: Executable,
    name: Option<String>,
    group: Option<GroupId>,
}

impl Targets {
    /// Binaries, their aliases, and the programs of the system file.
    pub fn new(guests: &Guests, plan: &Plan) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for binary in &guests.binaries {
            let image = image_id(&binary.file, &Executable::read(&binary.file)?)?;
            let target = Target { file: binary.file.clone(), image, is_named: true };
            by_name.insert(binary.name.clone(), Target { is_named: false, ..target.clone() });
            let programs = plan.programs_of(&binary.name);
            for name in binary.manifest.aliases.iter().map(String::as_str).chain(programs) {
                by_name.insert(name.to_owned(), target.clone());
            }
        }
        Ok(Self { shape: plan.shape, by_name })
    }

    /// `request` is `NAME` or `NAME@GROUP`.
    pub fn choose(&self, request: &str) -> Result<Choice> {
        let (name, group) = request.split_once('@').map_or((request, None), |(a, b)| (a, Some(b)));
        let target = self.by_name.get(name).with_context(|| {
            let advice = suggest(name, self.by_name.keys().map(String::as_str));
            format!("the system has no program `{name}`; {advice}")
        })?;
        let groups = self.shape.topology.groups;
        let group = group.map(|text| {
            let number = text.parse().ok().filter(|&number| number < groups);
            number
                .map(GroupId)
                .with_context(|| format!("there is no group `{text}`: the last is {}", groups - 1))
        });
        let group = group.transpose()?;
        ensure!(name != FABRIC || group.is_none(), "the fabric is in no group");
        ensure!(
            name == FABRIC || self.shape.cpus == 1,
            "with several vCPUs only the fabric can be debugged; run with --cpus 1"
        );
        let executable = Executable::read(&target.file)?;
        ensure!(
            image_id(&target.file, &executable)? == target.image,
            "{name} has been rebuilt since the system started; start it again"
        );
        Ok(Choice {
            request: request.into(),
            file: target.file.clone(),
            image: target.image,
            executable,
            name: target.is_named.then(|| name.into()),
            group,
        })
    }
}

impl Choice {
    /// Whether a copy of the program's file is meant.
    pub fn includes(&self, speaker: Speaker) -> bool {
        self.name.as_ref().is_none_or(|name| name == speaker.name.as_str())
            && self.group.is_none_or(|group| group == speaker.group)
    }

    /// Up to a page of what a copy starts with at `address`.
    pub fn initial_memory(&self, address: u64, len: u64) -> Vec<u8> {
        let found = self.executable.pages().find_map(|pages| {
            let rest = pages.bytes.get(address.checked_sub(pages.address.0)? as usize..)?;
            (!rest.is_empty()).then(|| rest[..rest.len().min(len.min(PAGE_SIZE) as usize)].to_vec())
        });
        found.unwrap_or_default()
    }
}

fn image_id(file: &Path, executable: &Executable) -> Result<ImageId> {
    let start = executable.bytes.first_chunk();
    start.map(ImageId::of).with_context(|| format!("{} is too short", file.display()))
}
