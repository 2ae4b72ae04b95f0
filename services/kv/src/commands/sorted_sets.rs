//! Commands on single members of sorted sets.

use alloc::boxed::Box;

use super::arguments::{End, keyword};
use super::error::{Error, NOT_FLOAT, SYNTAX};
use super::random::Draw;
use super::{Call, Family, Result, borrow, encoding, scan};
use crate::engine::events::Events;
use crate::keyspace::{Entry, Value};
use crate::number::parse_double;
use crate::resp::Reply;
use crate::value::{Ranked, Score, SortedSet};

pub const FAMILY: Family = family! { SortedSet:
    "zadd" => |call| add(call, false), -4, [WRITE DENYOOM FAST], [UPDATES.at(1)],
        "key [NX|XX] [GT|LT] [CH] [INCR] (score member)...",
        "Adds members, or changes their scores.";
    "zincrby" => |call| add(call, true), 4, [WRITE DENYOOM FAST], [EXCHANGES.at(1)],
        "key amount member", "Adds to a member's score.";
    "zrem" => remove, -3, [WRITE FAST], [TRIMS.at(1)],
        "key member...", "Removes members.";
    "zcard" => length, 2, [READONLY FAST], [LOOKS.at(1)],
        "key", "Counts the members.";
    "zscore" => score, 3, [READONLY FAST], [READS.at(1)],
        "key member", "Gives a member's score.";
    "zmscore" => scores, -3, [READONLY FAST], [READS.at(1)],
        "key member...", "Gives the scores of several members.";
    "zrank" => |call| rank(call, End::Front), 3, [READONLY FAST], [READS.at(1)],
        "key member", "Counts the members below this one.";
    "zrevrank" => |call| rank(call, End::Back), 3, [READONLY FAST], [READS.at(1)],
        "key member", "Counts the members above this one.";
    "zrandmember" => random, -2, [READONLY], [READS.at(1)],
        "key [count [WITHSCORES]]", "Gives members at random.";
    "zscan" => |call| scan::collection(call, |data, key| data.sorted_set(key).map(drop)),
        -3, [READONLY], [READS.at(1)],
        "key cursor [MATCH pattern] [COUNT count]", "Takes one step through the members.";
};

/// A score as it is stored: zero has no sign.
fn stored(score: Score) -> Score {
    if score == Score::default() { Score::default() } else { score }
}

/// Gives `len` members as an array.
pub fn give<'a>(
    reply: &mut Reply,
    members: impl Iterator<Item = &'a Ranked>,
    len: usize,
    with_scores: bool,
) {
    if with_scores {
        reply.pairs(len)
    } else {
        reply.array(len)
    }
    for Ranked { member, score } in members {
        if with_scores {
            reply.pair();
        }
        reply.bulk(member);
        if with_scores {
            reply.double(score.get());
        }
    }
}

pub fn gather<'a>(members: impl Iterator<Item = &'a Ranked>) -> Result<SortedSet> {
    let mut set = SortedSet::default();
    for Ranked { member, score } in members {
        borrow(0, 1)?;
        set.insert_shared(member.clone(), stored(*score));
    }
    Ok(set)
}

/// Puts a result in the command's first key. The command's name is the event.
pub fn store(call: &mut Call, result: SortedSet) -> Result {
    let (target, event) = (call.args[1], call.name());
    let bytes = result.scores().keys().map(|member| member.len()).sum::<usize>();
    call.data.admit(target.len() + bytes, result.len())?;
    call.reply.count(result.len());
    call.data.store(target, Value::SortedSet(Box::new(result)), Events::SORTED_SET, event);
    Ok(())
}

#[derive(Default)]
struct Terms {
    only_new: bool,
    only_old: bool,
    only_higher: bool,
    only_lower: bool,
    counts_changes: bool,
    increments: bool,
}

impl Terms {
    /// Returns whether the word is an option.
    fn take(&mut self, word: &[u8]) -> bool {
        match &*keyword(word) {
            b"nx" => self.only_new = true,
            b"xx" => self.only_old = true,
            b"gt" => self.only_higher = true,
            b"lt" => self.only_lower = true,
            b"ch" => self.counts_changes = true,
            b"incr" => self.increments = true,
            _ => return false,
        }
        true
    }

    fn check(&self, pairs: usize) -> Result {
        let exclusive = [self.only_new, self.only_higher, self.only_lower];
        Err(Error::new(if self.only_new && self.only_old {
            "ERR XX and NX options at the same time are not compatible"
        } else if exclusive.into_iter().filter(|&given| given).count() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.increments && pairs > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        }))
    }

    /// The score that a member gets, unless it is to be left alone.
    fn decide(&self, old: Option<Score>, given: Score) -> Result<Option<Score>> {
        let Some(old) = old else { return Ok((!self.only_old).then_some(given)) };
        if self.only_new {
            return Ok(None);
        }
        let new = if self.increments { Score::new(old.get() + given.get()) } else { Some(given) };
        let new = new.ok_or(Error::new("ERR resulting score is not a number (NaN)"))?;
        Ok((!(self.only_higher && new <= old || self.only_lower && new >= old)).then_some(new))
    }
}

fn add(call: &mut Call, increments: bool) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    let mut terms = Terms { increments, ..Terms::default() };
    let options = call.args[2..].iter().take_while(|word| terms.take(word)).count();
    let (pairs @ [_, ..], []) = call.args[2 + options..].as_chunks() else { return Err(SYNTAX) };
    terms.check(pairs.len())?;
    let parse = |word| parse_double(word).and_then(Score::new).ok_or(NOT_FLOAT);
    pairs.iter().try_for_each(|&[score, _]| parse(score).map(drop))?;
    data.sorted_set(key)?;

    let (mut added, mut changed, mut last) = (0, 0, None);
    for &[score, member] in pairs {
        let old = data.again(key).and_then(Entry::as_sorted_set).and_then(|set| set.score(member));
        last = terms.decide(old, parse(score)?)?;
        if let Some(new) = last.filter(|&new| Some(new) != old) {
            data.prepare(key);
            data.keyspace.zset_set(data.db, key, member, stored(new));
            if old.is_none() {
                encoding::note_growth(data, key, [member]);
            }
            (added, changed) = (added + usize::from(old.is_none()), changed + 1);
        }
    }
    if changed > 0 {
        data.announce(Events::SORTED_SET, if terms.increments { "zincr" } else { "zadd" }, key);
    }
    match terms.increments {
        true => give_score(call.reply, last),
        false => call.reply.count(if terms.counts_changes { changed } else { added }),
    }
    Ok(())
}

fn give_score(reply: &mut Reply, score: Option<Score>) {
    match score {
        Some(score) => reply.double(score.get()),
        None => reply.null(),
    }
}

fn remove(call: &mut Call) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    data.sorted_set(key)?;
    let members = call.args[2..].iter();
    let removed = members.filter(|member| data.keyspace.zset_remove(data.db, key, member)).count();
    if removed > 0 {
        data.announce_removal(Events::SORTED_SET, "zrem", key);
    }
    call.reply.count(removed);
    Ok(())
}

fn length(call: &mut Call) -> Result {
    call.reply.count(call.data.sorted_set(call.args[1])?.map_or(0, SortedSet::len));
    Ok(())
}

fn score(call: &mut Call) -> Result {
    let set = call.data.sorted_set(call.args[1])?;
    for member in &call.args[2..] {
        give_score(call.reply, set.and_then(|set| set.score(member)));
    }
    Ok(())
}

fn scores(call: &mut Call) -> Result {
    call.reply.array(call.args.len() - 2);
    score(call)
}

fn rank(call: &mut Call, from: End) -> Result {
    let set = call.data.sorted_set(call.args[1])?;
    match set.and_then(|set| Some((set.rank(call.args[2])?, set.len()))) {
        Some((rank, _)) if from == End::Front => call.reply.count(rank),
        Some((rank, len)) => call.reply.count(len - 1 - rank),
        None => call.reply.null(),
    }
    Ok(())
}

fn random(call: &mut Call) -> Result {
    let draw = Draw::parse(call, Some("withscores"))?;
    let scores = call.data.sorted_set(call.args[1])?.map(SortedSet::scores);
    draw.answer(call.reply, scores, |reply, score| reply.double(score.get()))
}
