//! Short byte strings that need no heap.

use core::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Up to 47 bytes that ride along with an exchange, from client to service or back.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Note {
    bytes: [u8; Self::CAPACITY],
    len: u8,
}

impl Note {
    pub const CAPACITY: usize = 47;
    pub const EMPTY: Self = Self { bytes: [0; Self::CAPACITY], len: 0 };

    /// A copy of `bytes`, if they fit.
    #[inline]
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut note = Self { len: bytes.len() as u8, ..Self::EMPTY };
        note.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(note)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len as usize]
    }
}

impl fmt::Debug for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.bytes().fmt(f)
    }
}

impl Serialize for Note {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.bytes())
    }
}

impl<'de> Deserialize<'de> for Note {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(<&[u8]>::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("too long"))
    }
}

/// What a VPE is called in listings and crash reports.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProgramName(Note);

impl ProgramName {
    /// As much of `name` as fits in 47 bytes.
    pub fn new(name: &str) -> Self {
        let name = &name[..name.floor_char_boundary(Note::CAPACITY)];
        Self(Note::new(name.as_bytes()).unwrap_or(Note::EMPTY))
    }

    /// The name, up to the first byte that is not UTF-8 or is a control character.
    pub fn as_str(&self) -> &str {
        let text = self.0.bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
        text.split(char::is_control).next().unwrap_or_default()
    }
}

impl fmt::Display for ProgramName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for ProgramName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_cut_between_characters_and_hide_control_codes() {
        assert_eq!(ProgramName::new(&"é".repeat(30)).as_str(), "é".repeat(23));
        assert_eq!(ProgramName::new("ls\x1b[2J").as_str(), "ls");
    }
}
