//! Short byte strings that need no heap.

use core::fmt;
use core::hash::{Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::packed::{Packed, Reader, Writer};

/// Up to 47 bytes that ride along with an exchange, from client to service or back.
///
/// It is packed as it is kept: room for them all, and then their number.
#[derive(Clone, Copy, Eq)]
pub struct Note([u8; Self::CAPACITY + 1]);

impl Note {
    pub const CAPACITY: usize = 47;
    pub const EMPTY: Self = Self([0; _]);

    /// A copy of `bytes`, if they fit.
    #[inline]
    pub fn new(bytes: &[u8]) -> Option<Self> {
        Self::fill(|room| {
            room.get_mut(..bytes.len())?.copy_from_slice(bytes);
            Some(bytes.len())
        })
    }

    /// The bytes that `write` puts at the start of the room. It returns their number, if they fit.
    #[inline(always)]
    pub fn fill(write: impl FnOnce(&mut [u8; Self::CAPACITY]) -> Option<usize>) -> Option<Self> {
        let mut note = Self::EMPTY;
        let [room @ .., len] = &mut note.0;
        *len = write(room).filter(|&len| len <= Self::CAPACITY)? as u8;
        Some(note)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let [room @ .., len] = &self.0;
        &room[..usize::from(*len)]
    }
}

impl PartialEq for Note {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Hash for Note {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes().hash(state);
    }
}

impl fmt::Debug for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.bytes().fmt(f)
    }
}

impl Packed for Note {
    const MOST_BYTES: usize = size_of::<Self>();
    const BLANK: Self = Self::EMPTY;

    #[inline(always)]
    fn write(&self, writer: &mut Writer) {
        writer.put(self.0);
    }

    #[inline(always)]
    fn read(&mut self, reader: &mut Reader) {
        let [.., len] = *reader.peek::<{ Self::MOST_BYTES }>();
        self.0 = reader.take();
        if usize::from(len) > Self::CAPACITY {
            self.0[Self::CAPACITY] = 0;
            reader.refuse();
        }
    }
}

/// What a VPE is called in listings and crash reports.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Packed)]
pub struct ProgramName(Note);

impl Serialize for ProgramName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0.bytes())
    }
}

impl<'de> Deserialize<'de> for ProgramName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let note = Note::new(<&[u8]>::deserialize(deserializer)?);
        note.map(Self).ok_or_else(|| de::Error::custom("too long"))
    }
}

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
