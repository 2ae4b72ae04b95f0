//! The layout of what goes to and from a kernel: system calls, replies, controls and messages.
//!
//! A value is its fields in the order of their declaration, with nothing in between. Integers are
//! little-endian and take their full width. An enum starts with one byte, the position of its
//! variant, and so do `bool`, `Option` (`None` is 0) and `Result` (`Ok` is 0). A variant takes no
//! room for the others, so adding one at the end changes no layout.
//!
//! In the guest all of this is inlined: a field costs a load and a store.

pub use skerry_derive::Packed;

use crate::syscall::MAX_SYSCALL_BYTES;
use crate::{Error, Note, Result};

/// Where a value is packed. A field fits at any offset that a byte can hold, so no access needs a
/// check, and a value's length is checked once, at its end.
pub type Room = [u8; u8::MAX as usize + size_of::<Note>()];

/// A type with such a layout.
pub trait Packed: Sized {
    /// The length of its longest value.
    const MOST_BYTES: usize;
    /// Some value, to read over.
    const BLANK: Self;

    fn write(&self, writer: &mut Writer);
    /// Replaces the value, field by field. Returning one would have the compiler merge the fields
    /// of all variants, which takes hundreds of moves.
    fn read(&mut self, reader: &mut Reader);
}

/// Writes `value` at the start of `room`, and returns its length.
#[inline(always)]
pub fn pack<T: Packed>(value: &T, room: &mut Room) -> usize {
    const { assert!(T::MOST_BYTES <= MAX_SYSCALL_BYTES as usize) };
    let mut writer = Writer { room, offset: 0 };
    value.write(&mut writer);
    writer.offset.into()
}

/// Reads a value that fills the first `len` bytes of `room` exactly.
#[inline(always)]
pub fn unpack<T: Packed>(room: &Room, len: usize) -> Result<T> {
    let mut value = T::BLANK;
    unpack_over(&mut value, room, len).map(|()| value)
}

/// The same, into a place. After an error it holds some other value.
#[inline(always)]
pub fn unpack_over<T: Packed>(value: &mut T, room: &Room, len: usize) -> Result<()> {
    const { assert!(T::MOST_BYTES <= MAX_SYSCALL_BYTES as usize) };
    let mut reader = Reader { room, offset: 0, refused: false };
    value.read(&mut reader);
    if !reader.refused && usize::from(reader.offset) == len {
        Ok(())
    } else {
        Err(Error::Malformed)
    }
}

/// Whether the value in `room` begins with the same `DEPTH` variants as `sample`. Where this is
/// asked first, [`unpack`] has no code for the others.
#[inline(always)]
pub fn begins_like<const DEPTH: usize>(room: &Room, sample: &impl Packed) -> bool {
    let mut wanted = [0; _];
    pack(sample, &mut wanted);
    (0..DEPTH).all(|level| room[level] == wanted[level])
}

/// The bytes of `value`, for whoever has no mailbox to pack it in.
pub fn to_bytes(value: &impl Packed) -> impl Iterator<Item = u8> {
    let mut room = [0; _];
    let len = pack(value, &mut room);
    room.into_iter().take(len)
}

/// The reverse of [`to_bytes`].
pub fn from_bytes<T: Packed>(bytes: &[u8]) -> Result<T> {
    let mut room: Room = [0; _];
    room.get_mut(..bytes.len()).ok_or(Error::Malformed)?.copy_from_slice(bytes);
    unpack(&room, bytes.len())
}

pub struct Writer<'a> {
    room: &'a mut Room,
    offset: u8,
}

impl Writer<'_> {
    #[inline(always)]
    pub(crate) fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        *self.room[self.offset.into()..].first_chunk_mut().expect("a field fits") = bytes;
        self.offset += N as u8;
    }
}

pub struct Reader<'a> {
    room: &'a Room,
    offset: u8,
    refused: bool,
}

impl<'a> Reader<'a> {
    /// Notes that the bytes are not a value of their type.
    #[inline(always)]
    pub fn refuse(&mut self) {
        self.refused = true;
    }

    #[inline(always)]
    pub fn byte(&mut self) -> u8 {
        u8::from_le_bytes(self.take())
    }

    #[inline(always)]
    pub(crate) fn peek<const N: usize>(&self) -> &'a [u8; N] {
        self.room[self.offset.into()..].first_chunk().expect("a field fits")
    }

    #[inline(always)]
    pub(crate) fn take<const N: usize>(&mut self) -> [u8; N] {
        let bytes = self.peek();
        self.offset += N as u8;
        *bytes
    }
}

#[doc(hidden)]
pub const fn longest(sizes: &[usize]) -> usize {
    let [first, rest @ ..] = sizes else { return 0 };
    let rest = longest(rest);
    if *first > rest { *first } else { rest }
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Packed for $int {
            const MOST_BYTES: usize = size_of::<Self>();
            const BLANK: Self = 0;

            #[inline(always)]
            fn write(&self, writer: &mut Writer) {
                writer.put(self.to_le_bytes());
            }

            #[inline(always)]
            fn read(&mut self, reader: &mut Reader) {
                *self = Self::from_le_bytes(reader.take());
            }
        }
    )*};
}

integers!(u8, u16, u32, u64);

impl Packed for bool {
    const MOST_BYTES: usize = 1;
    const BLANK: Self = false;

    #[inline(always)]
    fn write(&self, writer: &mut Writer) {
        u8::from(*self).write(writer);
    }

    #[inline(always)]
    fn read(&mut self, reader: &mut Reader) {
        match reader.byte() {
            byte @ (0 | 1) => *self = byte == 1,
            _ => reader.refuse(),
        }
    }
}

impl<T: Packed> Packed for Option<T> {
    const MOST_BYTES: usize = 1 + T::MOST_BYTES;
    const BLANK: Self = None;

    #[inline(always)]
    fn write(&self, writer: &mut Writer) {
        self.is_some().write(writer);
        if let Some(value) = self {
            value.write(writer);
        }
    }

    #[inline(always)]
    fn read(&mut self, reader: &mut Reader) {
        match reader.byte() {
            0 => *self = None,
            1 => {
                *self = Some(T::BLANK);
                if let Some(value) = self {
                    value.read(reader);
                }
            }
            _ => reader.refuse(),
        }
    }
}

impl<T: Packed> Packed for Result<T> {
    const MOST_BYTES: usize = 1 + longest(&[T::MOST_BYTES, Error::MOST_BYTES]);
    const BLANK: Self = Err(Error::BLANK);

    #[inline(always)]
    fn write(&self, writer: &mut Writer) {
        self.is_err().write(writer);
        match self {
            Ok(value) => value.write(writer),
            Err(error) => error.write(writer),
        }
    }

    #[inline(always)]
    fn read(&mut self, reader: &mut Reader) {
        match reader.byte() {
            0 => {
                *self = Ok(T::BLANK);
                if let Ok(value) = self {
                    value.read(reader);
                }
            }
            1 => {
                let mut error = Error::BLANK;
                error.read(reader);
                *self = Err(error);
            }
            _ => reader.refuse(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscall::{Reply, Syscall};
    use crate::{GroupId, Selector, Time};

    fn obtain() -> Syscall {
        Syscall::Obtain {
            via: Selector(0x0102),
            group: Some(GroupId(3)),
            into: Selector(4),
            activate: true,
            note: Note::new(b"hi").unwrap(),
            deadline: Some(Time(5)),
        }
    }

    #[test]
    fn fields_follow_each_other_at_their_full_width() {
        let note = [&b"hi"[..], &[0; 45], &[2]].concat();
        let bytes =
            [&[12, 2, 1, 0, 0, 1, 3, 4, 0, 0, 0, 1][..], &note, &[1, 5, 0, 0, 0, 0, 0, 0, 0]]
                .concat();
        assert_eq!(to_bytes(&obtain()).collect::<Vec<_>>(), bytes);
        assert_eq!(from_bytes(&bytes), Ok(obtain()));
        assert_eq!(to_bytes(&Result::<Reply>::Err(Error::Busy)).collect::<Vec<_>>(), [1, 10]);
    }

    #[test]
    fn a_wrong_length_or_variant_is_malformed() {
        let good: Vec<_> = to_bytes(&obtain()).collect();
        let resized = (0..400).filter(|&len| len != good.len()).map(|len| {
            let mut bytes = good.clone();
            bytes.resize(len, 0);
            bytes
        });
        // The call, an option, a `bool` and the note's length.
        let changed = [(0, 0xff), (5, 2), (11, 2), (59, 48)].map(|(offset, byte)| {
            let mut bytes = good.clone();
            bytes[offset] = byte;
            bytes
        });
        for bytes in resized.chain(changed) {
            assert_eq!(from_bytes::<Syscall>(&bytes), Err(Error::Malformed), "{bytes:?}");
        }
    }
}
