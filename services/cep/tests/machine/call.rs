//! Calls, and a source of random ones that mostly succeed.

use std::ops::Range;

use fastrand::Rng;
use skerry::cep::{Metadata, Permissions};

use crate::model::Model;

pub const REALMS: [&str; 2] = ["main", "other"];
const NAMES: [&str; 3] = ["a", "b", "c"];

/// A handle, by the order in which the history made it.
pub type Hand = usize;
/// A client, likewise.
pub type Who = usize;

#[derive(Clone, Debug)]
pub enum Change {
    Expect(Vec<u8>),
    Store(Vec<u8>),
    StoreCap(Hand),
}

#[derive(Clone, Debug)]
pub enum Call {
    Allocate {
        len: u64,
        is_local: bool,
    },
    NewType,
    Copy(Hand),
    Derive(Hand, Range<u64>, Permissions),
    Seal(Hand, Hand),
    Unseal(Hand, Hand),
    CheckType(Hand, Hand),
    Accept(Who, u32),
    Transfer(Hand, Who),
    Grant(Hand, Range<u64>, Permissions, Who),
    CloneTable,
    Load(Hand, u64, usize),
    Store(Hand, u64, Vec<u8>),
    Swap(Hand, u64, u64, u64),
    Batch(Vec<(Hand, u64, Change)>),
    LoadCap(Hand, u64),
    NextTag(Hand, u64),
    Window(Hand),
    Root(&'static str),
    SetRoot {
        name: &'static str,
        handle: Hand,
        may_replace: bool,
    },
    RemoveRoot(&'static str),
    Invalidate(Hand),
    Revoke(Revocation),
    /// The client ends, and another joins its realm.
    Reconnect,
}

#[derive(Clone, Debug)]
pub enum Revocation {
    Handle(Hand),
    Discard(Hand),
    Stored(Hand, u64),
    Free(Hand),
    TakeBack(&'static str),
}

/// What a call returns. New handles are found by the order that they were made in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Nothing,
    Bytes(Vec<u8>),
    Number(Option<u64>),
}

struct Source<'a> {
    rng: Rng,
    model: &'a Model,
    who: Who,
}

/// The call that `seed` stands for in the state `model`, and who makes it.
pub fn choose(model: &Model, seed: u64) -> (Who, Call) {
    let mut rng = Rng::with_seed(seed);
    let present: Vec<_> = model.present().collect();
    // The first is the busiest, so that it holds enough to combine.
    let who = if rng.u8(..3) > 0 { present[0] } else { rng.choice(present).unwrap() };
    let call = Source { rng, model, who }.call();
    (who, call.unwrap_or(Call::Allocate { len: 64, is_local: false }))
}

impl Source<'_> {
    fn seldom(&mut self) -> bool {
        self.rng.u8(..16) == 0
    }

    /// Mostly a live handle of the client's that is `wanted`. Seldom any that it could try.
    fn hand_with(&mut self, wanted: impl Fn(&Metadata) -> bool) -> Option<Hand> {
        let (model, who, any) = (self.model, self.who, self.seldom());
        let fits = |&hand: &Hand| match model.metadata(who, hand) {
            _ if any => model.has_one_meaning(who, hand),
            found => found.is_ok_and(|metadata| wanted(&metadata)),
        };
        let hands: Vec<_> = (0..model.handles.len()).filter(fits).collect();
        let recent = if self.rng.bool() { hands.len().saturating_sub(3) } else { 0 };
        self.rng.choice(&hands[recent..]).copied()
    }

    fn hand(&mut self, needed: Permissions) -> Option<Hand> {
        self.hand_with(|it| it.sealed.is_none() && it.permissions.contains(needed))
    }

    fn any(&mut self) -> Option<Hand> {
        self.hand_with(|_| true)
    }

    /// A handle, and an offset in it that is near its start or a page's end.
    fn place(&mut self, needed: Permissions) -> Option<(Hand, u64)> {
        let hand = self.hand(needed)?;
        let len = self.model.metadata(self.who, hand).map_or(0, |it| it.len);
        let offset = match self.rng.u8(..24) {
            0 => u64::MAX - self.rng.u64(..20),
            1 => len,
            2..12 if len > 4096 => 4096 - self.rng.u64(..24),
            _ => self.rng.u64(..=len.min(64) * 3 / 4),
        };
        Some((hand, offset))
    }

    fn slot(&mut self, needed: Permissions) -> Option<(Hand, u64)> {
        let (hand, offset) = self.place(needed)?;
        let base = self.model.metadata(self.who, hand).map_or(0, |it| it.base);
        let excess = if self.seldom() { 0 } else { base.wrapping_add(offset) % 16 };
        Some((hand, offset.wrapping_sub(excess)))
    }

    /// Mostly a slot that holds something.
    fn tagged(&mut self, needed: Permissions) -> Option<(Hand, u64)> {
        let tries: Vec<_> = (0..12).filter_map(|_| self.slot(needed)).collect();
        let is_tagged =
            |&&(hand, offset): &&_| self.model.stored(self.who, hand, offset, needed).is_ok();
        tries.iter().find(is_tagged).or(tries.first()).copied()
    }

    fn bytes(&mut self) -> Vec<u8> {
        (0..self.rng.usize(..20)).map(|_| self.rng.u8(1..)).collect()
    }

    fn part(&mut self) -> Option<(Hand, Range<u64>, Permissions)> {
        let hand = self.hand(Permissions::empty())?;
        let own = self.model.metadata(self.who, hand).ok();
        let (len, has) = own.map_or((0, Permissions::all()), |it| (it.len, it.permissions));
        let range = match self.rng.u8(..12) {
            0 => self.rng.u64(..70)..self.rng.u64(..70),
            1 => 1..u64::MAX,
            2..6 => self.rng.u64(..=len / 3)..len - self.rng.u64(..=len / 3),
            _ => 0..len,
        };
        let lost =
            Permissions::from_bits_truncate(self.rng.u32(..) & self.rng.u32(..) & self.rng.u32(..));
        Some((hand, range, if self.seldom() { !lost } else { has - lost }))
    }

    fn other(&mut self) -> Who {
        let present: Vec<_> = self.model.present().collect();
        if self.seldom() {
            self.rng.usize(..self.model.clients.len())
        } else {
            self.rng.choice(present).unwrap()
        }
    }

    fn name(&mut self) -> &'static str {
        self.rng.choice(NAMES).unwrap()
    }

    fn change(&mut self) -> Option<(Hand, u64, Change)> {
        Some(match self.rng.u8(..8) {
            0 => {
                let (hand, offset) = self.place(Permissions::LOAD)?;
                (hand, offset, Change::Expect(vec![0; self.rng.usize(..3)]))
            }
            1..4 => {
                let (hand, offset) = self.place(Permissions::STORE)?;
                (hand, offset, Change::Store(self.bytes()))
            }
            _ => self.store_cap()?,
        })
    }

    fn store_cap(&mut self) -> Option<(Hand, u64, Change)> {
        let (hand, offset) = self.slot(Permissions::STORE_CAP)?;
        Some((hand, offset, Change::StoreCap(self.any()?)))
    }

    fn revocation(&mut self) -> Option<Revocation> {
        Some(match self.rng.u8(..9) {
            0..4 => Revocation::Handle(self.any()?),
            4 => Revocation::Discard(self.any()?),
            5 | 6 => {
                let (hand, offset) = self.tagged(Permissions::LOAD_CAP | Permissions::STORE_CAP)?;
                Revocation::Stored(hand, offset)
            }
            7 => Revocation::Free(self.hand(Permissions::FREE)?),
            _ => Revocation::TakeBack(self.name()),
        })
    }

    fn call(&mut self) -> Option<Call> {
        use Permissions as P;
        let sealed = |it: &Metadata| it.sealed.is_some();
        Some(match self.rng.u8(..100) {
            0..5 => {
                let len = self.rng.choice([0, 40, 64, 64, 200, 200, 4200]).unwrap();
                Call::Allocate { len, is_local: self.rng.u8(..5) == 0 }
            }
            5..7 => Call::NewType,
            7..9 => Call::Copy(self.any()?),
            9..17 => self.part().map(|(hand, range, kept)| Call::Derive(hand, range, kept))?,
            17..21 => Call::Seal(self.hand(P::empty())?, self.hand(P::SEAL)?),
            21..24 => Call::Unseal(self.hand_with(sealed)?, self.hand(P::UNSEAL)?),
            24 => Call::CheckType(self.hand_with(sealed)?, self.any()?),
            25..29 => Call::Accept(self.other(), self.rng.u32(..6)),
            29..34 => Call::Transfer(self.any()?, self.other()),
            34..36 => {
                let (hand, range, kept) = self.part()?;
                Call::Grant(hand, range, kept, self.other())
            }
            36 if self.model.present().count() < 5 => Call::CloneTable,
            36..40 => {
                let (hand, offset) = self.place(P::LOAD)?;
                Call::Load(hand, offset, self.rng.usize(..40))
            }
            40..46 => self.place(P::STORE).map(|(hand, at)| Call::Store(hand, at, self.bytes()))?,
            46..48 => {
                let (hand, offset) = self.place(P::LOAD | P::STORE)?;
                Call::Swap(hand, offset, 0, self.rng.u64(..))
            }
            48..53 => Call::Batch((0..self.rng.u8(..5)).filter_map(|_| self.change()).collect()),
            53..65 => Call::Batch(vec![self.store_cap()?]),
            65..73 => self.tagged(P::LOAD_CAP).map(|(hand, at)| Call::LoadCap(hand, at))?,
            73 => self.place(P::LOAD_CAP).map(|(hand, at)| Call::NextTag(hand, at))?,
            74..77 => Call::Window(self.hand(P::LOAD)?),
            77..81 => Call::Root(self.name()),
            81..86 => {
                let (name, handle) = (self.name(), self.hand(P::STORE_CAP)?);
                Call::SetRoot { name, handle, may_replace: self.rng.u8(..4) == 0 }
            }
            86 => Call::RemoveRoot(self.name()),
            87..93 => Call::Invalidate(self.any()?),
            93..99 => Call::Revoke(self.revocation()?),
            _ => Call::Reconnect,
        })
    }
}
