//! `SORT`.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::arguments::{Options, integer};
use super::error::{Error, SYNTAX, WRONG_TYPE};
use super::{Call, Result, borrow, collect};
use crate::engine::data::Data;
use crate::engine::events::Events;
use crate::keyspace::{Kind, Value};
use crate::number::scan_double;
use crate::resp::Args;
use crate::value::{Bytes, List, Score};

#[derive(Default)]
struct Plan<'a> {
    by: Option<&'a [u8]>,
    /// A pattern without a star gives every element the same weight.
    keeps_order: bool,
    alphabetic: bool,
    descending: bool,
    offset: usize,
    count: Option<usize>,
    gets: Vec<&'a [u8]>,
    target: Option<&'a [u8]>,
}

impl<'a> Plan<'a> {
    fn parse(words: Args<'a>, may_store: bool) -> Result<Self> {
        borrow(0, words.len())?;
        let (mut plan, mut options) = (Self::default(), Options(words));
        while let Some(option) = options.next() {
            match &*option {
                b"asc" => plan.descending = false,
                b"desc" => plan.descending = true,
                b"alpha" => plan.alphabetic = true,
                b"limit" => {
                    let [offset, count] = options.values()?;
                    plan.offset = integer(offset)?.max(0) as usize;
                    plan.count = integer(count)?.try_into().ok();
                }
                b"store" if may_store => plan.target = Some(options.value()?),
                b"by" => plan.keeps_order |= !plan.by.insert(options.value()?).contains(&b'*'),
                b"get" => plan.gets.push(options.value()?),
                _ => return Err(SYNTAX),
            }
        }
        Ok(plan)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// Equal numbers are ordered by their elements.
    Number(Score, Bytes),
    Text(Option<Bytes>),
}

struct Item {
    element: Bytes,
    weight: Weight,
    place: usize,
}

/// What a pattern like `weight_*` or `user_*->name` leads to for an element.
fn follow(data: &mut Data, pattern: &[u8], element: &Bytes) -> Result<Option<Bytes>> {
    if pattern == b"#" {
        return Ok(Some(element.clone()));
    }
    let Some(star) = pattern.iter().position(|&byte| byte == b'*') else { return Ok(None) };
    let rest = &pattern[star + 1..];
    let arrow = rest.windows(2).position(|pair| pair == b"->").filter(|at| at + 2 < rest.len());
    borrow(pattern.len() + element.len(), 0)?;
    let key = [&pattern[..star], element, &rest[..arrow.unwrap_or(rest.len())]].concat();
    Ok(match (data.find(&key).map(|found| found.value), arrow) {
        (Some(Value::Hash(hash)), Some(arrow)) => hash.get(&rest[arrow + 2..]).cloned(),
        (Some(Value::String(text)), None) => {
            borrow(text.len(), 1)?;
            Some(Bytes::from(&**text))
        }
        _ => None,
    })
}

fn weigh(data: &mut Data, plan: &Plan, element: &Bytes) -> Result<Weight> {
    let text = follow(data, plan.by.unwrap_or(b"#"), element)?;
    if plan.alphabetic {
        return Ok(Weight::Text(text));
    }
    let number = scan_double(text.as_deref().unwrap_or_default());
    let score = number.filter(|&(_, in_range)| in_range).and_then(|(number, _)| Score::new(number));
    let score = score.ok_or(Error::new("ERR One or more scores can't be converted into double"))?;
    Ok(Weight::Number(score, element.clone()))
}

fn items<'a>(elements: impl ExactSizeIterator<Item = &'a Bytes>) -> Result<Vec<Item>> {
    let weightless = |(place, element): (usize, &Bytes)| Item {
        element: element.clone(),
        weight: Weight::Text(None),
        place,
    };
    collect(elements.enumerate().map(weightless))
}

pub fn run(call: &mut Call, may_store: bool) -> Result {
    let (data, key) = (&mut call.data, call.args[1]);
    let mut plan = Plan::parse(&call.args[2..], may_store)?;
    data.is_reading = true;
    let value = data.find(key).map(|found| found.value);
    let mut items = match value {
        Some(Value::List(list)) => items(list.iter())?,
        Some(Value::Set(set)) => items(set.keys())?,
        Some(Value::SortedSet(set)) => items(set.order().iter().map(|ranked| &ranked.member))?,
        Some(_) => return Err(WRONG_TYPE),
        None => Vec::new(),
    };
    // A set has no order to keep, and what is stored has to have one.
    if plan.keeps_order && plan.target.is_some() && value.is_some_and(|it| it.kind() == Kind::Set) {
        (plan.keeps_order, plan.alphabetic, plan.by) = (false, true, None);
    }
    if !plan.keeps_order {
        for item in &mut items {
            item.weight = weigh(data, &plan, &item.element)?;
        }
        items.sort_unstable_by(|one, other| {
            let order = one.weight.cmp(&other.weight);
            if plan.descending { order.reverse() } else { order }.then(one.place.cmp(&other.place))
        });
    } else if plan.descending {
        items.reverse();
    }

    let chosen = items.iter().skip(plan.offset).take(plan.count.unwrap_or(usize::MAX));
    let gets = if plan.gets.is_empty() { &[&b"#"[..]][..] } else { &plan.gets };
    let len = chosen.len() * gets.len();
    let outputs = chosen.flat_map(|item| gets.iter().map(move |get| (get, &item.element)));
    let Some(target) = plan.target else {
        call.reply.array(len);
        for (pattern, element) in outputs {
            call.reply.optional(follow(data, pattern, element)?.as_deref());
            if call.reply.has_overflowed() {
                break;
            }
        }
        return Ok(());
    };
    data.admit(target.len(), len)?;
    let (mut list, mut bytes) = (List::default(), target.len());
    for (pattern, element) in outputs {
        let output = follow(data, pattern, element)?.unwrap_or_default();
        borrow(0, 1)?;
        bytes += output.len();
        list.push(output);
    }
    data.admit(bytes, len)?;
    data.store(target, Value::List(Box::new(list)), Events::LIST, "sortstore");
    call.reply.count(len);
    Ok(())
}
