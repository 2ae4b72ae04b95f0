//! Commands on a stretch of a sorted set. However it is given, it becomes a range of ranks.

use core::cmp::Ordering;
use core::ops::Range;

use super::arguments::End::{self, Back, Front};
use super::arguments::{Options, Span, integer};
use super::error::{Error, SYNTAX};
use super::{Call, Family, Result, sorted_sets};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::keyspace::Entry;
use crate::number::scan_double;
use crate::value::{Ranked, Score, SortedSet};

pub const FAMILY: Family = family! { SortedSet:
    "zrange" => |call| range(call, None, false), -4, [READONLY], [READS.at(1)],
        "key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
        "Gives a stretch of members.";
    "zrangestore" => |call| range(call, None, true),
        -5, [WRITE DENYOOM], [REPLACES.at(1), READS.at(2)],
        "key key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count]",
        "Stores a stretch of members in the first key.";
    "zrevrange" => |call| range(call, Some((By::Rank, Back)), false), -4, [READONLY], [READS.at(1)],
        "key first last [WITHSCORES]", "Gives members by rank, from the highest.";
    "zrangebyscore" => |call| range(call, Some((By::Score, Front)), false),
        -4, [READONLY], [READS.at(1)],
        "key min max [WITHSCORES] [LIMIT offset count]", "Gives the members between two scores.";
    "zrevrangebyscore" => |call| range(call, Some((By::Score, Back)), false),
        -4, [READONLY], [READS.at(1)],
        "key max min [WITHSCORES] [LIMIT offset count]",
        "Gives the members between two scores, from the highest.";
    "zrangebylex" => |call| range(call, Some((By::Name, Front)), false),
        -4, [READONLY], [READS.at(1)],
        "key min max [LIMIT offset count]", "Gives the members between two names.";
    "zrevrangebylex" => |call| range(call, Some((By::Name, Back)), false),
        -4, [READONLY], [READS.at(1)],
        "key max min [LIMIT offset count]",
        "Gives the members between two names, from the highest.";
    "zcount" => |call| count(call, By::Score), 4, [READONLY FAST], [READS.at(1)],
        "key min max", "Counts the members between two scores.";
    "zlexcount" => |call| count(call, By::Name), 4, [READONLY FAST], [READS.at(1)],
        "key min max", "Counts the members between two names.";
    "zremrangebyrank" => |call| remove(call, By::Rank), 4, [WRITE], [TRIMS.at(1)],
        "key first last", "Removes the members between two ranks.";
    "zremrangebyscore" => |call| remove(call, By::Score), 4, [WRITE], [TRIMS.at(1)],
        "key min max", "Removes the members between two scores.";
    "zremrangebylex" => |call| remove(call, By::Name), 4, [WRITE], [TRIMS.at(1)],
        "key min max", "Removes the members between two names.";
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Rank,
    Score,
    Name,
}

#[derive(Clone, Copy)]
enum Point<'a> {
    Lowest,
    Highest,
    Score(Score),
    Name(&'a [u8]),
}

#[derive(Clone, Copy)]
struct Bound<'a> {
    point: Point<'a>,
    is_open: bool,
}

impl<'a> Bound<'a> {
    fn score(word: &[u8]) -> Result<Self> {
        let number = scan_double(word.strip_prefix(b"(").unwrap_or(word));
        let score = number.and_then(|(number, _)| Score::new(number));
        let score = score.ok_or(Error::new("ERR min or max is not a float"))?;
        Ok(Self { point: Point::Score(score), is_open: word.starts_with(b"(") })
    }

    fn name(word: &'a [u8]) -> Result<Self> {
        let point = match word {
            b"-" => Point::Lowest,
            b"+" => Point::Highest,
            [b'(' | b'[', name @ ..] => Point::Name(name),
            _ => return Err(Error::new("ERR min or max not valid string range item")),
        };
        Ok(Self { point, is_open: word.starts_with(b"(") })
    }

    /// How many members are below the point, or else not above it.
    fn rank(self, set: &SortedSet, with_equals: bool) -> usize {
        let compare = |ranked: &Ranked| match self.point {
            Point::Lowest => Ordering::Greater,
            Point::Highest => Ordering::Less,
            Point::Score(score) => ranked.score.cmp(&score),
            Point::Name(name) => (*ranked.member).cmp(name),
        };
        let limit = if with_equals { Ordering::Greater } else { Ordering::Equal };
        set.order().partition_point(|ranked| compare(ranked) < limit)
    }
}

enum Stretch<'a> {
    Ranks(Span, End),
    Between(Bound<'a>, Bound<'a>),
}

impl<'a> Stretch<'a> {
    /// `start` and `stop` are as seen from one end.
    fn parse(by: By, from: End, start: &'a [u8], stop: &'a [u8]) -> Result<Self> {
        let (low, high) = if from == Front { (start, stop) } else { (stop, start) };
        Ok(match by {
            By::Rank => Self::Ranks(Span::parse(start, stop)?, from),
            By::Score => Self::Between(Bound::score(low)?, Bound::score(high)?),
            By::Name => Self::Between(Bound::name(low)?, Bound::name(high)?),
        })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        match *self {
            Self::Ranks(span, from) => part(0..set.len(), from, span.of_elements(set.len())),
            Self::Between(low, high) => {
                let start = low.rank(set, low.is_open);
                start..high.rank(set, !high.is_open).max(start)
            }
        }
    }
}

/// Those of the ranks that are at `positions`, as seen from one end.
fn part(ranks: Range<usize>, from: End, positions: Range<usize>) -> Range<usize> {
    let (near, far) = (positions.start.min(ranks.len()), positions.end.min(ranks.len()));
    match from {
        Front => ranks.start + near..ranks.start + far,
        Back => ranks.end - far..ranks.end - near,
    }
}

/// Without a `fixed` kind and direction, options choose them.
fn range(call: &mut Call, fixed: Option<(By, End)>, stores: bool) -> Result {
    let mut options = Options(&call.args[1 + usize::from(stores)..]);
    let [key, start, stop] = options.values()?;
    let ((mut by, mut from), mut with_scores, mut offset, mut count) =
        (fixed.unzip(), false, 0, -1);
    while let Some(option) = options.next() {
        match &*option {
            b"withscores" if !stores => with_scores = true,
            b"limit" => {
                let words = options.values::<2>()?;
                (offset, count) = (integer(words[0])?, integer(words[1])?);
            }
            b"rev" if from.is_none() => from = Some(Back),
            b"byscore" if by.is_none() => by = Some(By::Score),
            b"bylex" if by.is_none() => by = Some(By::Name),
            _ => return Err(SYNTAX),
        }
    }
    let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(Front));
    if by == By::Rank && count != -1 {
        return Err(Error::new(
            "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        ));
    }
    if by == By::Name && with_scores {
        return Err(Error::new(
            "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
        ));
    }
    let stretch = Stretch::parse(by, from, start, stop)?;
    // As an unsigned number, a negative one is beyond any set.
    let offset = if by == By::Rank { 0 } else { offset as usize };
    let wanted = offset..offset.saturating_add(count as usize);

    call.data.is_reading = true;
    let set = call.data.sorted_set(key)?;
    let ranks = set.map_or(0..0, |set| part(stretch.ranks(set), from, wanted));
    let members = set.into_iter().flat_map(|set| from.walk(set.order().range(ranks.clone())));
    if stores {
        let result = sorted_sets::gather(members)?;
        return sorted_sets::store(call, result);
    }
    sorted_sets::give(call.reply, members, ranks.len(), with_scores);
    Ok(())
}

fn ranks(call: &mut Call, by: By) -> Result<Range<usize>> {
    let stretch = Stretch::parse(by, Front, call.args[2], call.args[3])?;
    Ok(call.data.sorted_set(call.args[1])?.map_or(0..0, |set| stretch.ranks(set)))
}

fn count(call: &mut Call, by: By) -> Result {
    ranks(call, by).map(|ranks| call.reply.count(ranks.len()))
}

fn remove(call: &mut Call, by: By) -> Result {
    let (ranks, event) = (ranks(call, by)?, call.name());
    call.reply.count(ranks.len());
    discard(&mut call.data, call.args[1], ranks, event);
    Ok(())
}

pub fn discard(data: &mut Data, key: &[u8], ranks: Range<usize>, event: &str) {
    if ranks.is_empty() {
        return;
    }
    for rank in ranks.rev() {
        let set = data.again(key).and_then(Entry::as_sorted_set);
        let Some(ranked) = set.and_then(|set| set.order().get(rank)).cloned() else { break };
        data.keyspace.zset_remove(data.db, key, &ranked.member);
    }
    data.announce_removal(Events::SORTED_SET, event, key);
}
