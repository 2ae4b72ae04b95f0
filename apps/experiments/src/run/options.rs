//! The command line of `experiment run`.

use core::num::NonZeroU16;

use skerry::prelude::*;

use crate::{OWN_PATH, workload};

pub struct Options {
    pub instances: u32,
    /// How many PEs the file services take.
    pub services: u32,
    /// The instances of a group take these in turn, and each makes a folder of its own there.
    pub folders: Vec<String>,
    /// The file for standard input.
    pub input: Option<String>,
    /// Shell lines that run in each instance's folder, before and after it is timed.
    pub setup: Option<String>,
    pub check: Option<String>,
    pub program: String,
    pub args: Vec<String>,
}

impl Options {
    pub fn parse(mut words: &[&str]) -> Result<Self> {
        let (mut instances, mut services, mut folders) = (1, 1, Vec::new());
        let (mut input, mut setup, mut check) = (None, None, None);
        let (program, args) = loop {
            let [option, value, rest @ ..] = words else {
                return Err(Error::other("`run` ends with `-- PROGRAM [ARGUMENT]...`"));
            };
            let count = || match value.parse::<NonZeroU16>() {
                Ok(count) => Ok(u32::from(count.get())),
                Err(error) => Err(Error::other(format_args!("{option} {value}: {error}"))),
            };
            let text = value.to_string();
            match *option {
                "--" => break (text, rest.iter().map(ToString::to_string).collect()),
                "--instances" => instances = count()?,
                "--services" => services = count()?,
                "--folder" => folders.push(text),
                "--input" => input = Some(text),
                "--setup" => setup = Some(text),
                "--check" => check = Some(text),
                _ => return Err(Error::other(format_args!("`run` has no option `{option}`"))),
            }
            words = rest;
        };
        if folders.is_empty() {
            folders.push("/tmp".into());
        }
        Ok(Self { instances, services, folders, input, setup, check, program, args })
    }

    /// Whether the program is one of this binary's workloads, which wait to be released.
    pub fn is_workload(&self) -> bool {
        OWN_PATH.strip_suffix(&self.program).is_some_and(|rest| matches!(rest, "" | "/bin/"))
            && self.args.first().is_some_and(|role| role == workload::ROLE)
    }
}
