//! One client's handles.
//!
//! A handle's number is the table's tag, a generation and a position. The tag only serves to tell
//! a client that it has used another's handle: no number reaches beyond the client's own table.

use alloc::vec::Vec;

use skerry::cep::{ClientId, Fault, HandleId, MAX_HANDLES};

use crate::tree::NodeId;
use crate::{Result, full};

const POSITION_BITS: u32 = MAX_HANDLES.ilog2();
const GENERATION_BITS: u32 = 24;
const TAG_SHIFT: u32 = POSITION_BITS + GENERATION_BITS;
/// A position that has come to this generation is not used again.
const LAST_GENERATION: u32 = (1 << GENERATION_BITS) - 1;

/// A client's place among the server's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seat(pub u16);

/// A handle's place in its table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position(pub u32);

/// A place among a client's consents.
#[derive(Clone, Copy)]
pub struct ConsentId(pub u16);

/// What a handle stands for.
#[derive(Clone, Copy)]
pub struct Held {
    /// `None` once it is revoked.
    pub node: Option<NodeId>,
    /// What it counts against, if it was transferred.
    pub consent: Option<ConsentId>,
}

#[derive(Clone, Copy)]
enum Content {
    /// It leads to the next vacant position.
    Vacant(Option<Position>),
    Held(Held),
}

#[derive(Clone, Copy)]
struct Entry {
    /// That of the last handle that was given out here.
    generation: u32,
    content: Content,
}

pub struct Table {
    /// The low bits of the client that it, or the table that it is a clone of, was made for.
    tag: u64,
    entries: Vec<Entry>,
    vacant: Option<Position>,
    len: u32,
    limit: u32,
}

impl Table {
    pub fn new(client: ClientId) -> Self {
        let tag = client.0 << TAG_SHIFT >> TAG_SHIFT;
        Self { tag, entries: Vec::new(), vacant: None, len: 0, limit: MAX_HANDLES }
    }

    /// An empty table, in which [`copy_next`](Self::copy_next) can give handles this one's numbers.
    pub fn twin(&self) -> Self {
        Self { entries: Vec::new(), vacant: None, len: 0, ..*self }
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    /// Every position is below this.
    pub fn extent(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn lower_limit(&mut self, limit: u32) {
        self.limit = self.limit.min(limit);
    }

    /// Finds a handle. `newest` is the last client that the server has had.
    #[inline]
    pub fn find(&self, handle: HandleId, newest: ClientId) -> Result<(Position, Held), Fault> {
        let (tag, position) = (handle.0 >> TAG_SHIFT, handle.0 as u32 % MAX_HANDLES);
        let generation = (handle.0 >> POSITION_BITS) as u32 & LAST_GENERATION;
        if tag != self.tag {
            let is_known = (1..=newest.0).contains(&tag);
            return Err(if is_known { Fault::ForeignHandle } else { Fault::ForgedHandle });
        }
        let entry = self.entries.get(position as usize).ok_or(Fault::ForgedHandle)?;
        match entry.content {
            Content::Held(held) if generation == entry.generation => Ok((Position(position), held)),
            _ if generation > entry.generation => Err(Fault::ForgedHandle),
            _ => Err(Fault::StaleHandle),
        }
    }

    pub fn get(&self, position: Position) -> Option<Held> {
        match self.entries[position.0 as usize].content {
            Content::Held(held) => Some(held),
            Content::Vacant(_) => None,
        }
    }

    /// Makes room for a handle, and says where [`insert`](Self::insert) will put it.
    #[inline]
    pub fn reserve(&mut self) -> Result<Position> {
        match self.vacant {
            _ if self.len >= self.limit => Err(Fault::TableFull.into()),
            Some(position) => Ok(position),
            None if self.extent() == MAX_HANDLES => Err(Fault::TableFull.into()),
            None => self.entries.try_reserve(1).map(|()| Position(self.extent())).map_err(full),
        }
    }

    #[inline]
    pub fn insert(&mut self, held: Held) -> HandleId {
        let content = Content::Held(held);
        let (position, generation) = match self.vacant {
            Some(Position(position)) => {
                let entry = &mut self.entries[position as usize];
                if let Content::Vacant(next) = entry.content {
                    self.vacant = next;
                }
                *entry = Entry { generation: entry.generation + 1, content };
                (position, entry.generation)
            }
            None => {
                self.entries.push(Entry { generation: 0, content });
                (self.extent() - 1, 0)
            }
        };
        self.len += 1;
        let within = u64::from(generation) << POSITION_BITS | u64::from(position);
        HandleId(self.tag << TAG_SHIFT | within)
    }

    /// The generation at a position, for [`copy_next`](Self::copy_next).
    pub fn generation(&self, position: Position) -> u32 {
        self.entries[position.0 as usize].generation
    }

    /// Adds a position that holds a revoked handle, or none.
    pub fn copy_next(&mut self, generation: u32, is_held: bool) -> Result<()> {
        self.entries.try_reserve(1).map_err(full)?;
        let content = Content::Held(Held { node: None, consent: None });
        self.entries.push(Entry { generation, content });
        self.len += 1;
        if !is_held {
            self.remove(Position(self.extent() - 1));
        }
        Ok(())
    }

    /// Changes what the handle at `position` stands for.
    pub fn set(&mut self, position: Position, node: Option<NodeId>) {
        if let Content::Held(held) = &mut self.entries[position.0 as usize].content {
            held.node = node;
        }
    }

    /// There must be a handle at `position`.
    pub fn remove(&mut self, position: Position) {
        let entry = &mut self.entries[position.0 as usize];
        let is_spent = entry.generation == LAST_GENERATION;
        entry.content =
            Content::Vacant(if is_spent { None } else { self.vacant.replace(position) });
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_position_is_not_used_again() {
        let (client, held) = (ClientId(1), Held { node: None, consent: None });
        let mut table = Table::new(client);
        table.copy_next(LAST_GENERATION - 1, false).unwrap();
        let last = table.insert(held);
        table.remove(Position(0));
        assert_eq!(table.reserve().unwrap().0, 1);
        assert_ne!(table.insert(held), last);
        assert_eq!(table.find(last, client).err(), Some(Fault::StaleHandle));
    }
}
