//! The keys that some client has given to `WATCH`. Each has a version, which a change raises.

use core::mem;

use super::client::Session;
use crate::keyspace::Db;
use crate::value::Table;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Version(u64);

#[derive(Default)]
struct Watch {
    watchers: usize,
    version: Version,
}

#[derive(Default)]
pub struct Watches([Table<Watch>; Db::COUNT]);

impl Watches {
    pub fn watch(&mut self, session: &mut Session, key: &[u8]) {
        let watch = self.0[session.db.index()].get_or_insert_with(key, Watch::default);
        session.watched.entry((session.db, key.into())).or_insert_with(|| {
            watch.watchers += 1;
            watch.version
        });
    }

    pub fn unwatch_all(&mut self, session: &mut Session) {
        for (db, key) in mem::take(&mut session.watched).into_keys() {
            let table = &mut self.0[db.index()];
            let Some(watch) = table.get_mut(&key) else { continue };
            watch.watchers -= 1;
            if watch.watchers == 0 {
                table.remove(&key);
            }
        }
    }

    /// Whether a key that the client watches has changed since.
    pub fn is_stale(&self, session: &Session) -> bool {
        session.watched.iter().any(|((db, key), &version)| {
            self.0[db.index()].get(key).is_some_and(|watch| watch.version != version)
        })
    }

    #[inline]
    pub fn touch(&mut self, db: Db, key: &[u8]) {
        let table = &mut self.0[db.index()];
        if !table.is_empty()
            && let Some(watch) = table.get_mut(key)
        {
            watch.version.0 += 1;
        }
    }

    pub fn touch_if(&mut self, db: Db, changes: impl Fn(&[u8]) -> bool) {
        let table = &mut self.0[db.index()];
        for index in 0..table.len() {
            let (key, watch) = table.at_mut(index);
            watch.version.0 += u64::from(changes(key));
        }
    }
}
