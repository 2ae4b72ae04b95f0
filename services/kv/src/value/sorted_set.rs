//! Members with scores, in the order of the scores and then of the members' bytes.

use core::cmp::Ordering;

use super::{Bytes, Sequence, Table};

/// A number that is not NaN, so that any two can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score(f64);

impl Score {
    pub fn new(number: f64) -> Option<Self> {
        (!number.is_nan()).then_some(Self(number))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl Eq for Score {}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

/// A member, as it is ordered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranked {
    pub score: Score,
    pub member: Bytes,
}

#[derive(Clone, Default)]
pub struct SortedSet {
    scores: Table<Score>,
    order: Sequence<Ranked>,
}

impl SortedSet {
    pub fn len(&self) -> usize {
        self.scores.len()
    }

    pub fn is_empty(&self) -> bool {
        self.scores.is_empty()
    }

    /// The members by name.
    pub fn scores(&self) -> &Table<Score> {
        &self.scores
    }

    /// The members by rank.
    pub fn order(&self) -> &Sequence<Ranked> {
        &self.order
    }

    pub fn score(&self, member: &[u8]) -> Option<Score> {
        self.scores.get(member).copied()
    }

    pub fn rank(&self, member: &[u8]) -> Option<usize> {
        self.score(member).map(|score| self.rank_of(score, member))
    }

    /// Returns the score that the member had.
    pub fn insert(&mut self, member: &[u8], score: Score) -> Option<Score> {
        let known = self.scores.position(member).map(|index| self.scores.at(index).0.clone());
        self.insert_shared(known.unwrap_or_else(|| member.into()), score)
    }

    /// As [`insert`](Self::insert), without copying the member.
    pub fn insert_shared(&mut self, member: Bytes, score: Score) -> Option<Score> {
        let old = self.scores.insert_shared(&member, score);
        if let Some(old) = old {
            self.unrank(old, &member);
        }
        self.order.insert(self.rank_of(score, &member), Ranked { score, member });
        old
    }

    pub fn remove(&mut self, member: &[u8]) -> Option<Score> {
        let score = self.scores.remove(member)?;
        self.unrank(score, member);
        Some(score)
    }

    fn rank_of(&self, score: Score, member: &[u8]) -> usize {
        self.order.partition_point(|it| (it.score, &*it.member) < (score, member))
    }

    fn unrank(&mut self, score: Score, member: &[u8]) {
        let rank = self.rank_of(score, member);
        self.order.remove(rank..rank + 1);
    }
}
