//! One of a program's `mounts`: a service's name, or a table that narrows it.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::mistake::Mistake;
use super::syntax::Name;
use crate::image::guest_path;

#[derive(Deserialize)]
#[serde(from = "Spanned<Written>")]
pub struct MountTable {
    pub service: Name,
    directory: Option<Name>,
    pub read_only: bool,
}

impl MountTable {
    pub fn directory(&self) -> Result<String, Mistake> {
        let Some(written) = &self.directory else { return Ok("/".into()) };
        guest_path(written.get_ref()).map_err(|error| Mistake::at(written, error.to_string()))
    }

    /// See [`Mount::is_whole`](skerry_abi::system::Mount::is_whole).
    pub fn is_whole(&self) -> bool {
        !self.read_only && self.directory().is_ok_and(|directory| directory == "/")
    }
}

enum Written {
    Service(String),
    Narrowed(Narrowed),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Narrowed {
    service: Name,
    directory: Option<Name>,
    #[serde(default)]
    read_only: bool,
}

impl From<Spanned<Written>> for MountTable {
    fn from(written: Spanned<Written>) -> Self {
        match (written.span(), written.into_inner()) {
            (span, Written::Service(service)) => {
                Self { service: Spanned::new(span, service), directory: None, read_only: false }
            }
            (_, Written::Narrowed(Narrowed { service, directory, read_only })) => {
                Self { service, directory, read_only }
            }
        }
    }
}

/// Not an untagged enum, which would lose the spans and the name of an unknown key.
impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Written;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a service's name, or a table, as in { service = \"fs\", read-only = true }")
    }

    fn visit_str<E: Error>(self, service: &str) -> Result<Written, E> {
        Ok(Written::Service(service.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Written, A::Error> {
        Narrowed::deserialize(MapAccessDeserializer::new(table)).map(Written::Narrowed)
    }
}
