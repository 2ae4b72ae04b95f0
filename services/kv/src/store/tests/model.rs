//! What a keyspace should hold, in the standard collections, and random changes to both.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::iter;

use fastrand::Rng;

use crate::keyspace::{Db, Keyspace, Kind, UnixMillis, Usage, Value};
use crate::value::Score;

const KINDS: [Kind; 5] = [Kind::String, Kind::Hash, Kind::List, Kind::Set, Kind::SortedSet];

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    String(Vec<u8>),
    List(Vec<Vec<u8>>),
    /// Fields or members, with their values, the bytes of their scores, or nothing.
    Table(Kind, BTreeMap<Vec<u8>, Vec<u8>>),
}

type Key = (Db, Vec<u8>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model(pub BTreeMap<Key, (Content, Option<UnixMillis>)>);

impl Content {
    fn empty(kind: Kind) -> Self {
        match kind {
            Kind::String => Self::String(Vec::new()),
            Kind::List => Self::List(Vec::new()),
            kind => Self::Table(kind, BTreeMap::new()),
        }
    }

    fn of(value: &Value) -> Self {
        let pairs = match value {
            Value::String(text) => return Self::String(text.to_vec()),
            Value::List(list) => return Self::List(list.iter().map(|it| it.to_vec()).collect()),
            Value::Hash(hash) => hash.iter().map(|(it, to)| (it.to_vec(), to.to_vec())).collect(),
            Value::Set(set) => set.keys().map(|it| (it.to_vec(), Vec::new())).collect(),
            Value::SortedSet(set) => {
                let ranked = set.order().iter();
                ranked.map(|it| (it.member.to_vec(), it.score.get().to_le_bytes().into())).collect()
            }
        };
        Self::Table(value.kind(), pairs)
    }
}

impl Model {
    /// Also checks what the keyspace keeps beside its keys.
    pub fn of(keyspace: &mut Keyspace) -> Self {
        let (mut model, mut afresh) = (Self::default(), Keyspace::new());
        for db in Db::all() {
            for key in Vec::from_iter(keyspace.keys(db).keys().cloned()) {
                let found = keyspace.get(db, &key).unwrap();
                let deadline = found.entry.deadline();
                model.0.insert((db, key.to_vec()), (Content::of(found.value), deadline));
                afresh.put(db, &key, found.value.clone(), deadline);
            }
            assert_eq!(keyspace.expiring(db), afresh.expiring(db));
        }
        assert_eq!(keyspace.usage(), afresh.usage());
        assert_eq!(keyspace.usage() == Usage::default(), model.0.is_empty());
        assert_eq!(keyspace.next_deadline(), model.0.values().filter_map(|it| it.1).min());
        model
    }

    /// Makes one random change to the model and to the keyspace. Few keys are used, so that changes
    /// meet each other and the lap.
    pub fn change(&mut self, keyspace: &mut Keyspace, random: &mut Rng) {
        let (at, other) = (key(random), key(random));
        let (db, name) = (at.0, &at.1[..]);
        let deadline = random.bool().then(|| UnixMillis(random.i64(1..9)));
        match random.u8(..200) {
            0 => {
                keyspace.flush(db);
                self.0.retain(|(it, _), _| *it != db);
            }
            1..8 => {
                keyspace.swap(db, other.0);
                let swapped = |it| {
                    if it == db {
                        other.0
                    } else if it == other.0 {
                        db
                    } else {
                        it
                    }
                };
                let keys = core::mem::take(&mut self.0).into_iter();
                self.0 = keys.map(|((it, name), entry)| ((swapped(it), name), entry)).collect();
            }
            8..12 => assert_eq!(keyspace.remove(db, name), self.0.remove(&at).is_some()),
            12..28 => {
                let entry = self.0.remove(&at);
                assert_eq!(keyspace.rename(db, name, other.0, &other.1), entry.is_some());
                self.0.extend(entry.map(|entry| (other, entry)));
            }
            28..36 => {
                let entry = self.0.get_mut(&at).map(|entry| entry.1 = deadline);
                assert_eq!(keyspace.set_deadline(db, name, deadline), entry.is_some());
            }
            36..42 => {
                let bytes = bytes(random, 1500);
                if keyspace.admit(name.len() + bytes.len(), 0).is_ok() {
                    keyspace.set_string(db, name, &bytes, deadline);
                    self.0.insert(at, (Content::String(bytes), deadline));
                }
            }
            42..46 => {
                let Some(found) = keyspace.get(db, name) else { return };
                let (value, (bytes, elements)) = (found.value.clone(), found.entry.size());
                if keyspace.admit(other.1.len() + bytes, elements).is_ok() {
                    keyspace.put(other.0, &other.1, value, deadline);
                    self.0.insert(other, (self.0[&at].0.clone(), deadline));
                }
            }
            _ => (0..random.u8(1..24)).for_each(|_| self.edit(keyspace, &at, random)),
        }
    }

    fn edit(&mut self, keyspace: &mut Keyspace, at: &Key, random: &mut Rng) {
        let (db, key) = (at.0, &at.1[..]);
        let (name, value) = (format!("{}", random.u8(..160)).into_bytes(), bytes(random, 30));
        let grows = random.u8(..4) > 0 && keyspace.admit(256, 1).is_ok();
        if !grows && !self.0.contains_key(at) {
            return;
        }
        let fresh = (Content::empty(KINDS[random.usize(..KINDS.len())]), None);
        let is_emptied = match &mut self.0.entry(at.clone()).or_insert(fresh).0 {
            Content::String(text) => {
                let offset = random.usize(..text.len() + 50);
                if grows {
                    keyspace.write_string(db, key, offset, &value).unwrap();
                    text.resize(text.len().max(offset + value.len()), 0);
                    text[offset..][..value.len()].copy_from_slice(&value);
                }
                false
            }
            Content::List(list) => {
                let index = random.usize(..=list.len());
                if !grows {
                    let end = list.len().min(index + random.usize(..4));
                    keyspace.list_remove(db, key, index..end);
                    list.drain(index..end);
                } else if index < list.len() && random.u8(..4) == 0 {
                    keyspace.list_set(db, key, index, &value);
                    list[index] = value;
                } else {
                    keyspace.list_insert(db, key, index, &value);
                    list.insert(index, value);
                }
                list.is_empty()
            }
            Content::Table(kind, table) if grows => {
                let score = f64::from(random.i8(..)) / 4.0;
                let (is_new, value) = match kind {
                    Kind::Hash => (keyspace.hash_set(db, key, &name, &value), value),
                    Kind::Set => (keyspace.set_add(db, key, &name), vec![]),
                    _ => {
                        let is_new = keyspace.zset_set(db, key, &name, Score::new(score).unwrap());
                        (is_new, score.to_le_bytes().into())
                    }
                };
                assert_eq!(is_new, table.insert(name, value).is_none());
                false
            }
            Content::Table(kind, table) => {
                let name = table.keys().nth(random.usize(..=table.len())).cloned().unwrap_or(name);
                let existed = match kind {
                    Kind::Hash => keyspace.hash_remove(db, key, &name),
                    Kind::Set => keyspace.set_remove(db, key, &name),
                    _ => keyspace.zset_remove(db, key, &name),
                };
                assert_eq!(existed, table.remove(&name).is_some());
                table.is_empty()
            }
        };
        if is_emptied {
            self.0.remove(at);
        }
    }
}

fn key(random: &mut Rng) -> Key {
    let names: [&[u8]; 4] = [b"", b"a", b"b", b"a key that is too long to lie inline"];
    (Db::new(15 * random.usize(..2)).unwrap(), names[random.usize(..names.len())].to_vec())
}

fn bytes(random: &mut Rng, most: usize) -> Vec<u8> {
    let len = random.usize(..most);
    iter::repeat_with(|| random.u8(..)).take(len).collect()
}
