//! Unions, intersections and differences of sorted sets. A plain set's members score one.

use alloc::format;
use alloc::vec::Vec;

use super::arguments::{Options, cardinality_limit, choice, integer};
use super::error::{Error, SYNTAX, WRONG_TYPE};
use super::sets::Operator::{self, Difference, Intersection, Union};
use super::{Call, Family, Result, borrow, collect, sorted_sets};
use crate::keyspace::{Entry, Kind};
use crate::number::parse_double;
use crate::value::{Bytes, Ranked, Score, Table};

pub const FAMILY: Family = family! { SortedSet:
    "zunion" => |call| run(call, Union, Output::Reply), -3, [READONLY], [READS.counted(1)],
        "numkeys key... [WEIGHTS weight...] [AGGREGATE (SUM|MIN|MAX)] [WITHSCORES]",
        "Gives the members that any of the sets has.";
    "zinter" => |call| run(call, Intersection, Output::Reply), -3, [READONLY], [READS.counted(1)],
        "numkeys key... [WEIGHTS weight...] [AGGREGATE (SUM|MIN|MAX)] [WITHSCORES]",
        "Gives the members that all the sets have.";
    "zdiff" => |call| run(call, Difference, Output::Reply), -3, [READONLY], [READS.counted(1)],
        "numkeys key... [WITHSCORES]", "Gives the members that only the first set has.";
    "zunionstore" => |call| run(call, Union, Output::Store),
        -4, [WRITE DENYOOM], [REPLACES.at(1), READS.counted(2)],
        "key numkeys key... [WEIGHTS weight...] [AGGREGATE (SUM|MIN|MAX)]",
        "Stores a union in the first key.";
    "zinterstore" => |call| run(call, Intersection, Output::Store),
        -4, [WRITE DENYOOM], [REPLACES.at(1), READS.counted(2)],
        "key numkeys key... [WEIGHTS weight...] [AGGREGATE (SUM|MIN|MAX)]",
        "Stores an intersection in the first key.";
    "zdiffstore" => |call| run(call, Difference, Output::Store),
        -4, [WRITE DENYOOM], [REPLACES.at(1), READS.counted(2)],
        "key numkeys key...", "Stores a difference in the first key.";
    "zintercard" => |call| run(call, Intersection, Output::Count),
        -3, [READONLY], [READS.counted(1)],
        "numkeys key... [LIMIT limit]", "Counts the members that all the sets have.";
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Reply,
    Store,
    Count,
}

#[derive(Clone, Copy)]
enum Merge {
    Sum,
    Least,
    Most,
}

impl Merge {
    fn apply(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum => or_zero(total + score),
            Self::Least if score < total => score,
            Self::Most if score > total => score,
            _ => total,
        }
    }
}

fn or_zero(number: f64) -> f64 {
    if number.is_nan() { 0.0 } else { number }
}

#[derive(Clone, Copy)]
struct Operand<'a> {
    entry: Option<&'a Entry>,
    weight: f64,
    place: usize,
}

impl<'a> Operand<'a> {
    fn len(self) -> usize {
        self.entry.map_or(0, |entry| entry.size().1)
    }

    fn members(self) -> impl Iterator<Item = (&'a Bytes, f64)> {
        let plain = self.entry.and_then(Entry::as_set).into_iter().flat_map(|set| set.keys());
        let sorted = self.entry.and_then(Entry::as_sorted_set).into_iter();
        let sorted = sorted.flat_map(|set| set.scores().iter());
        let all = sorted.map(|(name, score)| (name, score.get())).chain(plain.map(|it| (it, 1.0)));
        all.map(move |(member, score)| (member, or_zero(score * self.weight)))
    }

    fn score(self, member: &[u8]) -> Option<f64> {
        let score = match self.entry?.as_sorted_set() {
            Some(set) => set.score(member)?.get(),
            None => self.entry?.as_set()?.get(member).map(|()| 1.0)?,
        };
        Some(score * self.weight)
    }
}

fn intersection<'a>(sets: &[Operand<'a>], merge: Merge) -> impl Iterator<Item = (&'a Bytes, f64)> {
    sets[0].members().filter_map(move |(member, first)| {
        let add = |total, set: &Operand| Some(merge.apply(total, set.score(member)?));
        Some((member, sets[1..].iter().try_fold(first, add)?))
    })
}

fn combine(operator: Operator, sets: &[Operand], merge: Merge) -> Result<Vec<Ranked>> {
    let mut scores = Table::default();
    let mut add = |(member, score): (&Bytes, f64)| {
        let score = scores.get(member).map_or(score, |&total| merge.apply(total, score));
        scores.insert_shared(member, score).map_or_else(|| borrow(0, 1), |_| Ok(()))
    };
    match operator {
        Union => sets.iter().flat_map(|set| set.members()).try_for_each(&mut add)?,
        Intersection => intersection(sets, merge).try_for_each(&mut add)?,
        Difference => {
            let is_alone = |member| sets[1..].iter().all(|set| set.score(member).is_none());
            sets[0].members().filter(|(member, _)| is_alone(member)).try_for_each(&mut add)?;
        }
    }
    let mut members = collect(scores.iter().map(|(member, &score)| Ranked {
        score: Score::new(score).unwrap_or_default(),
        member: member.clone(),
    }))?;
    members.sort_unstable();
    Ok(members)
}

fn run(call: &mut Call, operator: Operator, output: Output) -> Result {
    let mut options = Options(&call.args[1 + usize::from(output == Output::Store)..]);
    let count @ 1.. = integer(options.value()?)? else {
        let name = call.name();
        return Err(format!("ERR at least 1 input key is needed for '{name}' command").into());
    };
    let keys = options.0.split_off(..count as usize).ok_or(SYNTAX)?;
    call.data.is_reading = true;
    for key in keys {
        let kind = call.data.find(key).map_or(Kind::Set, |found| found.entry.kind());
        matches!(kind, Kind::Set | Kind::SortedSet).then_some(()).ok_or(WRONG_TYPE)?;
    }
    let operand =
        |(place, key): (_, &&[u8])| Operand { entry: call.data.again(key), weight: 1.0, place };
    let mut sets = collect(keys.iter().enumerate().map(operand))?;

    let (mut merge, mut with_scores, mut limit) = (Merge::Sum, false, usize::MAX);
    let is_weighed = operator != Difference && output != Output::Count;
    while let Some(option) = options.next() {
        match &*option {
            b"weights" if is_weighed && options.0.len() >= sets.len() => {
                for set in &mut sets {
                    let weight = parse_double(options.value()?);
                    set.weight = weight.ok_or(Error::new("ERR weight value is not a float"))?;
                }
            }
            b"aggregate" if is_weighed => {
                let merges = [("sum", Merge::Sum), ("min", Merge::Least), ("max", Merge::Most)];
                merge = choice(options.value()?, &merges)?;
            }
            b"withscores" if output == Output::Reply => with_scores = true,
            b"limit" if output == Output::Count => limit = cardinality_limit(options.value()?)?,
            _ => return Err(SYNTAX),
        }
    }
    // The smallest first: that is quickest, and the order in which Redis rounds its sums.
    if operator != Difference {
        sets.sort_unstable_by_key(|set| (set.len(), set.place));
    }

    if output == Output::Count {
        call.reply.count(intersection(&sets, merge).take(limit).count());
        return Ok(());
    }
    let members = combine(operator, &sets, merge)?;
    if output == Output::Store {
        return sorted_sets::store(call, sorted_sets::gather(members.iter())?);
    }
    sorted_sets::give(call.reply, members.iter(), members.len(), with_scores);
    Ok(())
}
