//! The reference model. It keeps every capability that there ever was, and shares no code with the
//! server.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;

use skerry::cep::{Fault, Metadata, ObjectType, Permissions as P};
use skerry::{Error, Result};

use crate::call::{Answer, Call, Change, Hand, Revocation, Who};
use crate::memory::fault;

/// A position in [`Model::caps`].
pub type CapId = usize;

#[derive(Clone)]
pub struct Cap {
    pub parent: Option<CapId>,
    /// A position in [`Model::objects`].
    pub object: usize,
    pub allows: Metadata,
    pub is_revoked: bool,
}

/// An allocation or a type.
#[derive(Clone)]
pub struct Object {
    pub first: CapId,
    /// `None` for a type.
    pub bytes: Option<Vec<u8>>,
    /// By address.
    pub slots: BTreeMap<u64, CapId>,
}

#[derive(Clone)]
pub struct Handle {
    pub client: Who,
    pub cap: CapId,
    pub is_dropped: bool,
    sender: Option<Who>,
}

#[derive(Clone)]
pub struct Client {
    pub realm: usize,
    /// The client that it is a clone of a clone of, or itself.
    family: Who,
    pub has_left: bool,
    consents: BTreeMap<Who, u32>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub caps: Vec<Cap>,
    pub objects: Vec<Object>,
    pub handles: Vec<Handle>,
    pub clients: Vec<Client>,
    pub roots: BTreeMap<(usize, &'static str), CapId>,
}

/// A capability whose descendants are revoked, and whether it is too.
pub type Target = (CapId, bool);

fn require(cap: Metadata, needed: P) -> Result<()> {
    let missing = needed & !cap.permissions;
    if missing.is_empty() { Ok(()) } else { fault(Fault::Lacks(missing)) }
}

/// The address that an access starts at.
fn check(cap: Metadata, offset: u64, len: u64, needed: P) -> Result<u64> {
    if cap.sealed.is_some() {
        return fault(Fault::Sealed);
    }
    require(cap, needed)?;
    match u128::from(offset) + u128::from(len) {
        end if end > u64::MAX.into() => fault(Fault::WrappingRange),
        end if end > cap.len.into() => fault(Fault::OutOfBounds),
        _ => Ok(cap.base + offset),
    }
}

fn check_slot(cap: Metadata, offset: u64, needed: P) -> Result<u64> {
    let address = check(cap, offset, 16, needed)?;
    if address % 16 == 0 { Ok(address) } else { fault(Fault::Misaligned) }
}

fn key_type(key: Metadata, needed: P) -> Result<Option<ObjectType>> {
    Ok(NonZeroU64::new(check(key, 0, 1, needed)?).map(ObjectType))
}

impl Model {
    /// Ends every client, and makes two in the first realm and one in the second.
    pub fn boot(&mut self) {
        self.present().collect::<Vec<_>>().into_iter().for_each(|who| self.leave(who));
        [0, 0, 1].into_iter().for_each(|realm| self.join(realm, self.clients.len()));
    }

    pub fn present(&self) -> impl Iterator<Item = Who> {
        (0..self.clients.len()).filter(|&who| !self.clients[who].has_left)
    }

    /// A clone has its family's numbers for handles of its own, and a boot starts them again.
    pub fn has_one_meaning(&self, who: Who, hand: Hand) -> bool {
        let owner = self.handles[hand].client;
        let is_stranger = self.clients[owner].family != self.clients[who].family;
        owner == who || (is_stranger && !self.clients[owner].has_left)
    }

    fn join(&mut self, realm: usize, family: Who) {
        self.clients.push(Client { realm, family, has_left: false, consents: BTreeMap::new() });
    }

    fn leave(&mut self, who: Who) {
        self.clients[who].has_left = true;
        self.handles.iter_mut().for_each(|handle| handle.is_dropped |= handle.client == who);
    }

    fn held(&self, who: Who, hand: Hand) -> Result<CapId> {
        match self.handles[hand] {
            Handle { client, .. } if client != who => fault(Fault::ForeignHandle),
            Handle { is_dropped: true, .. } => fault(Fault::StaleHandle),
            Handle { cap, .. } => Ok(cap),
        }
    }

    fn live(&self, cap: CapId) -> Result<Metadata> {
        if self.caps[cap].is_revoked { Err(Error::REVOKED) } else { Ok(self.caps[cap].allows) }
    }

    pub fn metadata(&self, who: Who, hand: Hand) -> Result<Metadata> {
        self.live(self.held(who, hand)?)
    }

    /// A capability, its parent, and so on.
    pub fn lineage(&self, cap: CapId) -> impl Iterator<Item = CapId> {
        std::iter::successors(Some(cap), |&cap| self.caps[cap].parent)
    }

    fn child(&mut self, parent: CapId, allows: Metadata) -> CapId {
        self.caps.push(Cap { parent: Some(parent), allows, ..self.caps[parent] });
        self.caps.len() - 1
    }

    fn give(&mut self, client: Who, parent: CapId, allows: Metadata, sender: Option<Who>) {
        let cap = self.child(parent, allows);
        self.handles.push(Handle { client, cap, is_dropped: false, sender });
    }

    fn create(&mut self, who: Who, allows: Metadata, bytes: Option<Vec<u8>>) {
        let (first, object) = (self.caps.len(), self.objects.len());
        self.caps.push(Cap { parent: None, object, allows, is_revoked: false });
        self.objects.push(Object { first, bytes, slots: BTreeMap::new() });
        self.give(who, first, allows, None);
    }

    fn object(&self, hand: Hand) -> usize {
        self.caps[self.handles[hand].cap].object
    }

    fn bytes(&mut self, hand: Hand, address: u64, len: usize) -> &mut [u8] {
        let object = self.object(hand);
        let start = address - self.caps[self.objects[object].first].allows.base;
        &mut self.objects[object].bytes.as_mut().unwrap()[start as usize..][..len]
    }

    fn write(&mut self, hand: Hand, address: u64, bytes: &[u8]) {
        self.bytes(hand, address, bytes.len()).copy_from_slice(bytes);
        let object = self.object(hand);
        for byte in address..address + bytes.len() as u64 {
            self.objects[object].slots.remove(&(byte & !15));
        }
    }

    pub fn stored(&self, who: Who, hand: Hand, offset: u64, needed: P) -> Result<CapId> {
        let slot = check_slot(self.metadata(who, hand)?, offset, needed)?;
        Ok(*self.objects[self.object(hand)].slots.get(&slot).ok_or(Fault::Untagged)?)
    }

    fn root(&self, who: Who, name: &'static str) -> Result<CapId> {
        Ok(*self.roots.get(&(self.clients[who].realm, name)).ok_or(Fault::NoSuchRoot)?)
    }

    fn narrowed(&self, who: Who, hand: Hand, range: &Range<u64>, kept: P) -> Result<Metadata> {
        let cap = self.metadata(who, hand)?;
        check(cap, 0, 0, kept)?;
        if range.start > range.end {
            return fault(Fault::WrappingRange);
        }
        let len = range.end - range.start;
        Ok(Metadata { base: check(cap, range.start, len, kept)?, len, permissions: kept, ..cap })
    }

    fn may_send(&self, who: Who, hand: Hand, to: Who) -> Result<()> {
        require(self.metadata(who, hand)?, P::GLOBAL)?;
        let held = self.handles.iter().filter(|it| it.client == to && !it.is_dropped);
        let held = held.filter(|it| it.sender == Some(who)).count() as u32;
        match self.clients[to].consents.get(&who) {
            _ if self.clients[to].has_left => fault(Fault::NoSuchClient),
            None | Some(0) => fault(Fault::NoConsent),
            Some(&limit) if held >= limit => fault(Fault::ConsentSpent),
            Some(_) => Ok(()),
        }
    }

    fn batch(&mut self, who: Who, steps: &[(Hand, u64, Change)]) -> Result<()> {
        let mut after = self.clone();
        for &(hand, offset, ref change) in steps {
            let cap = self.metadata(who, hand)?;
            match change {
                Change::Expect(bytes) => {
                    let address = check(cap, offset, bytes.len() as u64, P::LOAD)?;
                    if self.bytes(hand, address, bytes.len()) != bytes {
                        return fault(Fault::Unexpected);
                    }
                }
                Change::Store(bytes) => {
                    after.write(hand, check(cap, offset, bytes.len() as u64, P::STORE)?, bytes);
                }
                &Change::StoreCap(stored) => {
                    let allows = self.metadata(who, stored)?;
                    let is_local = !allows.permissions.contains(P::GLOBAL);
                    let needed = P::STORE_CAP | if is_local { P::STORE_LOCAL } else { P::empty() };
                    let slot = check_slot(cap, offset, needed)?;
                    after.write(hand, slot, &[0; 16]);
                    let child = after.child(self.handles[stored].cap, allows);
                    after.objects[self.object(hand)].slots.insert(slot, child);
                }
            }
        }
        *self = after;
        Ok(())
    }

    /// Checks a revocation, and does all of it but [`revoke`](Self::revoke).
    pub fn aim(&mut self, who: Who, revocation: &Revocation) -> Result<Target> {
        Ok(match *revocation {
            Revocation::Handle(hand) => (self.held(who, hand)?, true),
            Revocation::Discard(hand) => {
                let cap = self.held(who, hand)?;
                self.handles[hand].is_dropped = true;
                (cap, true)
            }
            Revocation::Stored(hand, offset) => {
                (self.stored(who, hand, offset, P::LOAD_CAP | P::STORE_CAP)?, true)
            }
            Revocation::Free(hand) => {
                let (cap, first) =
                    (self.metadata(who, hand)?, self.objects[self.object(hand)].first);
                check(cap, 0, 0, P::FREE)?;
                let whole = self.caps[first].allows;
                if (cap.base, cap.len) != (whole.base, whole.len) {
                    return fault(Fault::NotWhole);
                }
                (first, true)
            }
            Revocation::TakeBack(name) => (self.root(who, name)?, false),
        })
    }

    pub fn revoke(&mut self, (top, itself): Target) {
        for cap in 0..self.caps.len() {
            let is_hit = self.lineage(cap).skip(usize::from(!itself)).any(|it| it == top);
            self.caps[cap].is_revoked |= is_hit;
        }
    }

    /// `base` is where the server has put the allocation or type, if the call made one.
    pub fn apply(&mut self, who: Who, call: &Call, base: u64) -> Result<Answer> {
        let keys = P::SEAL | P::UNSEAL;
        let realm = self.clients[who].realm;
        let cap = |hand: Hand| self.handles[hand].cap;
        match *call {
            Call::Allocate { len, is_local } => {
                let permissions = !(keys | if is_local { P::GLOBAL } else { P::STORE_LOCAL });
                let allows = Metadata { base, len, permissions, sealed: None };
                self.create(who, allows, Some(vec![0; len as usize]));
            }
            Call::NewType => {
                let permissions = keys | P::GLOBAL | P::FREE | P::SOFTWARE;
                self.create(who, Metadata { base, len: 1, permissions, sealed: None }, None);
            }
            Call::Copy(hand) => self.give(who, cap(hand), self.metadata(who, hand)?, None),
            Call::Derive(hand, ref range, kept) => {
                self.give(who, cap(hand), self.narrowed(who, hand, range, kept)?, None);
            }
            Call::Seal(hand, key) => {
                let (open, key) = (self.metadata(who, hand)?, self.metadata(who, key)?);
                check(open, 0, 0, P::empty())?;
                self.give(
                    who,
                    cap(hand),
                    Metadata { sealed: key_type(key, P::SEAL)?, ..open },
                    None,
                );
            }
            Call::Unseal(hand, key) => {
                let (mut open, key) = (self.metadata(who, hand)?, self.metadata(who, key)?);
                if Some(open.sealed.take().ok_or(Fault::NotSealed)?) != key_type(key, P::UNSEAL)? {
                    return fault(Fault::WrongType);
                }
                open.permissions &= key.permissions | !P::GLOBAL;
                self.give(who, cap(hand), open, None);
            }
            Call::CheckType(hand, other) => {
                let (own, other) = (self.metadata(who, hand)?, self.metadata(who, other)?);
                let is_key = other.sealed.is_none() && other.permissions.intersects(keys);
                own.sealed.ok_or(Fault::NotSealed)?;
                let expected = if is_key { key_type(other, P::empty())? } else { other.sealed };
                if own.sealed != Some(expected.ok_or(Fault::NotSealed)?) {
                    return fault(Fault::WrongType);
                }
            }
            Call::Accept(sender, limit) if limit > 0 && self.clients[sender].has_left => {
                return fault(Fault::NoSuchClient);
            }
            Call::Accept(sender, limit) => _ = self.clients[who].consents.insert(sender, limit),
            Call::Transfer(hand, to) => {
                self.may_send(who, hand, to)?;
                self.give(to, cap(hand), self.metadata(who, hand)?, Some(who));
            }
            Call::Grant(hand, ref range, kept, to) => {
                self.may_send(who, hand, to)?;
                let allows = self.narrowed(who, hand, range, kept)?;
                self.give(who, cap(hand), allows, None);
                self.give(to, self.caps.len() - 1, allows, Some(who));
            }
            Call::CloneTable => {
                let originals = self.handles.iter().filter(|it| it.client == who && !it.is_dropped);
                for cap in originals.map(|it| it.cap).collect::<Vec<_>>() {
                    self.give(self.clients.len(), cap, self.caps[cap].allows, None);
                }
                self.join(realm, self.clients[who].family);
            }
            Call::Load(hand, offset, len) => {
                let address = check(self.metadata(who, hand)?, offset, len as u64, P::LOAD)?;
                return Ok(Answer::Bytes(self.bytes(hand, address, len).to_vec()));
            }
            Call::Store(hand, offset, ref bytes) => {
                self.batch(who, &[(hand, offset, Change::Store(bytes.clone()))])?;
            }
            Call::Swap(hand, offset, old, new) => {
                let address = check(self.metadata(who, hand)?, offset, 8, P::LOAD | P::STORE)?;
                let found = u64::from_le_bytes(self.bytes(hand, address, 8).try_into().unwrap());
                if found == old {
                    self.write(hand, address, &new.to_le_bytes());
                }
                return Ok(Answer::Number(Some(found)));
            }
            Call::Batch(ref steps) => self.batch(who, steps)?,
            Call::LoadCap(hand, offset) => {
                let stored = self.stored(who, hand, offset, P::LOAD_CAP)?;
                let (mut allows, container) = (self.live(stored)?, self.metadata(who, hand)?);
                if allows.sealed.is_none() && !container.permissions.contains(P::LOAD_MUTABLE) {
                    allows.permissions -=
                        P::STORE | P::STORE_CAP | P::STORE_LOCAL | P::FREE | P::LOAD_MUTABLE;
                }
                self.give(who, stored, allows, None);
            }
            Call::NextTag(hand, offset) => {
                let cap = self.metadata(who, hand)?;
                check(cap, offset, 0, P::LOAD_CAP)?;
                let slots = self.objects[self.object(hand)].slots.keys();
                let mut inside = slots.filter_map(|slot| slot.checked_sub(cap.base));
                return Ok(Answer::Number(inside.find(|at| *at >= offset && at + 16 <= cap.len)));
            }
            Call::Window(hand) => {
                let cap = self.metadata(who, hand)?;
                let address = check(cap, 0, cap.len, P::LOAD)?;
                return Ok(Answer::Bytes(self.bytes(hand, address, cap.len as usize).to_vec()));
            }
            Call::Root(name) => {
                let root = self.root(who, name)?;
                self.give(who, root, self.live(root)?, None);
            }
            Call::SetRoot { name, handle, may_replace } => {
                let allows = self.metadata(who, handle)?;
                require(allows, P::GLOBAL)?;
                if !may_replace && self.root(who, name).is_ok() {
                    return fault(Fault::RootExists);
                }
                let child = self.child(cap(handle), allows);
                self.roots.insert((realm, name), child);
            }
            Call::RemoveRoot(name) => {
                _ = self.roots.remove(&(realm, name)).ok_or(Fault::NoSuchRoot)?
            }
            Call::Invalidate(hand) => {
                self.held(who, hand)?;
                self.handles[hand].is_dropped = true;
            }
            Call::Revoke(ref revocation) => {
                let target = self.aim(who, revocation)?;
                self.revoke(target);
            }
            Call::Reconnect => {
                self.leave(who);
                self.join(realm, self.clients.len());
            }
        }
        Ok(Answer::Nothing)
    }
}
