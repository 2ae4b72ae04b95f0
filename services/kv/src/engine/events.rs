//! Keyspace notifications: which are on, and how they are published.

use alloc::format;
use alloc::string::String;

use super::channels::Scope;
use super::server::Server;
use crate::keyspace::Db;
use crate::memory;

bitflags::bitflags! {
    /// The setting `notify-keyspace-events`. The bits are in the order of `LETTERS`.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Events: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        /// These seven, and three that nothing here causes.
        const USUAL = (1 << 10) - 1;
        const NEW = 1 << 10;
        const BY_KEY = 1 << 11;
        const BY_EVENT = 1 << 12;
        const MISS = 1 << 13;
    }
}

const LETTERS: &str = "g$lshzxetdnKEm";

impl Events {
    pub fn parse(letters: &[u8]) -> Option<Self> {
        let class = |&letter: &u8| match letter {
            b'A' => Some(Self::USUAL),
            _ => LETTERS.find(char::from(letter)).map(|bit| Self::from_bits_retain(1 << bit)),
        };
        letters.iter().map(class).collect()
    }

    pub fn letters(self) -> String {
        let (all, rest) = match self.contains(Self::USUAL) {
            true => (Some('A'), self - Self::USUAL - Self::NEW),
            false => (None, self),
        };
        let each = LETTERS.char_indices().filter(|(bit, _)| rest.bits() & 1 << bit != 0);
        all.into_iter().chain(each.map(|(_, letter)| letter)).collect()
    }
}

impl Server {
    #[inline]
    pub fn notify(&mut self, class: Events, event: &str, db: Db, key: &[u8]) {
        if self.config.events.intersects(class) {
            self.publish_event(event, db, key);
        }
    }

    #[cold]
    fn publish_event(&mut self, event: &str, db: Db, key: &[u8]) {
        let (db, events) = (db.index(), self.config.events);
        if events.contains(Events::BY_KEY) && memory::can_borrow(key.len()) {
            let channel = [format!("__keyspace@{db}__:").as_bytes(), key].concat();
            self.publish(Scope::Channel, &channel, event.as_bytes());
        }
        if events.contains(Events::BY_EVENT) {
            self.publish(Scope::Channel, format!("__keyevent@{db}__:{event}").as_bytes(), key);
        }
    }
}
