//! The settings that `CONFIG` knows, and how their values are written.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use self::Form::{Count, OneOf, Schedule, Switch};
use self::Kind::{Fixed, Inert, Text};
use self::Scale::{Integer, Memory};
use super::arguments::{choice, keyword};
use crate::engine::config::{Class, Config, MAX_BULK_BYTES, OutputLimit};
use crate::engine::events::Events;
use crate::keyspace::Db;
use crate::number::{Digits, parse_integer};
use crate::value::Bytes;

const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;
const MIB: i64 = 1 << 20;

/// The error says what is wrong with the value.
type Result<T = ()> = core::result::Result<T, String>;

#[derive(Clone, Copy)]
enum Scale {
    /// The least and the most.
    Integer(i64, i64),
    /// The same, with units like `mb`.
    Memory(i64, i64),
}

#[derive(Clone, Copy)]
enum Form {
    Count(Scale),
    Switch,
    OneOf(&'static [&'static str]),
    /// Pairs of numbers.
    Schedule,
}

enum Kind {
    Number(Scale, fn(&Config) -> usize, fn(&mut Config, usize)),
    Text(fn(&Config) -> Bytes, fn(&mut Config, &[u8]) -> Result),
    /// It is checked and remembered, for the tools that set it, and has no effect.
    Inert(Form, &'static str),
    Fixed(fn(&Config) -> usize),
}

pub struct Setting {
    pub names: &'static [&'static str],
    kind: Kind,
}

macro_rules! settings {
    ($($($name:literal)|+ => $kind:expr,)*) => {
        &[$(Setting { names: &[$($name),+], kind: $kind }),*]
    };
}

macro_rules! number {
    ($form:expr, $($field:ident).+) => {
        Kind::Number($form, |config| config.$($field).+, |config, value| config.$($field).+ = value)
    };
}

pub const SETTINGS: &[Setting] = settings! {
    "databases" => Fixed(|_| Db::COUNT),
    "port" => Fixed(|config| config.port.into()),
    "requirepass" => Text(|config| config.password.clone(), set_password),
    "notify-keyspace-events" => Text(|it| it.events.letters().as_bytes().into(), set_events),
    "client-output-buffer-limit" => Text(output_limits, set_output_limits),
    "client-query-buffer-limit" => number!(Memory(MIB, LONG), max_input_bytes),
    "proto-max-bulk-len" => number!(Memory(MIB, MAX_BULK_BYTES as i64), max_bulk_bytes),
    "maxclients" => number!(Integer(1, u32::MAX as i64), max_clients),
    "maxmemory" => number!(Memory(0, LONG), max_memory_bytes),
    "maxmemory-policy" => Inert(OneOf(&["noeviction"]), "noeviction"),
    "timeout" => number!(Integer(0, INT), idle_seconds),
    "hash-max-listpack-entries" | "hash-max-ziplist-entries" =>
        number!(Integer(0, LONG), hash.entries),
    "hash-max-listpack-value" | "hash-max-ziplist-value" =>
        number!(Memory(0, LONG), hash.value_bytes),
    "zset-max-listpack-entries" | "zset-max-ziplist-entries" =>
        number!(Integer(0, LONG), sorted_set.entries),
    "zset-max-listpack-value" | "zset-max-ziplist-value" =>
        number!(Memory(0, LONG), sorted_set.value_bytes),
    "set-max-intset-entries" => number!(Integer(0, LONG), intset_entries),
    "list-max-listpack-size" | "list-max-ziplist-size" =>
        Inert(Count(Integer(-INT - 1, INT)), "-2"),
    "list-compress-depth" => Inert(Count(Integer(0, INT)), "0"),
    "stream-node-max-bytes" => Inert(Count(Memory(0, LONG)), "4096"),
    "stream-node-max-entries" => Inert(Count(Integer(0, LONG)), "100"),
    "hll-sparse-max-bytes" => Inert(Count(Memory(0, LONG)), "3000"),
    "save" => Inert(Schedule, ""),
    "appendonly" => Inert(Switch, "yes"),
    "appendfsync" => Inert(OneOf(&["everysec", "always", "no"]), "always"),
    "activerehashing" => Inert(Switch, "yes"),
    "lazyfree-lazy-eviction" => Inert(Switch, "no"),
    "lazyfree-lazy-expire" => Inert(Switch, "no"),
    "lazyfree-lazy-server-del" => Inert(Switch, "no"),
    "lazyfree-lazy-user-del" => Inert(Switch, "no"),
    "lazyfree-lazy-user-flush" => Inert(Switch, "no"),
    "hz" => Inert(Count(Integer(0, INT)), "10"),
    "tcp-keepalive" => Inert(Count(Integer(0, INT)), "0"),
};

impl Setting {
    pub fn is_fixed(&self) -> bool {
        matches!(self.kind, Fixed(_))
    }

    pub fn get(&self, config: &Config) -> Bytes {
        match self.kind {
            Kind::Number(_, get, _) | Fixed(get) => Bytes::from(&*Digits::of(get(config) as i64)),
            Text(get, _) => get(config),
            Inert(_, default) => {
                config.inert.get(self.names[0]).cloned().unwrap_or(default.as_bytes().into())
            }
        }
    }

    pub fn set(&self, config: &mut Config, word: &[u8]) -> Result {
        match self.kind {
            Kind::Number(form, _, set) => set(config, form.parse(word)? as usize),
            Text(_, set) => set(config, word)?,
            Inert(form, _) => {
                config.inert.insert(self.names[0], form.normalise(word)?.as_bytes().into());
            }
            Fixed(_) => {}
        }
        Ok(())
    }
}

impl Scale {
    fn parse(self, word: &[u8]) -> Result<i64> {
        let (Integer(least, most) | Memory(least, most)) = self;
        let number = match self {
            Integer(..) => parse_integer(word).ok_or("argument couldn't be parsed into an integer"),
            Memory(..) => parse_memory(word).ok_or("argument must be a memory value"),
        }?;
        let error = || format!("argument must be between {least} and {most} inclusive");
        (least..=most).contains(&number).then_some(number).ok_or_else(error)
    }
}

impl Form {
    fn normalise(self, word: &[u8]) -> Result<String> {
        Ok(match self {
            Count(scale) => scale.parse(word)?.to_string(),
            Switch => choice(word, &[("yes", "yes"), ("no", "no")])
                .map_err(|_| "argument must be 'yes' or 'no'")?
                .into(),
            OneOf(names) => {
                let name = names.iter().find(|name| word.eq_ignore_ascii_case(name.as_bytes()));
                let start = "argument(s) must be one of the following";
                name.ok_or_else(|| format!("{start}: {}", names.join(", ")))?.to_string()
            }
            Schedule => {
                let numbers =
                    words(word).into_iter().map(|word| Some(parse_natural(word)?.to_string()));
                let numbers = numbers.collect::<Option<Vec<_>>>();
                numbers.filter(|all| all.len() % 2 == 0).ok_or("Invalid save parameters")?.join(" ")
            }
        })
    }
}

fn words(text: &[u8]) -> Vec<&[u8]> {
    text.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).collect()
}

fn parse_natural(word: &[u8]) -> Option<i64> {
    parse_integer(word).filter(|&number| number >= 0)
}

fn parse_memory(word: &[u8]) -> Option<i64> {
    let (digits, unit) = word.split_at(word.iter().take_while(|it| it.is_ascii_digit()).count());
    let unit = match &*keyword(unit) {
        _ if unit.is_empty() => 1,
        b"b" => 1,
        b"k" => 1000,
        b"kb" => 1 << 10,
        b"m" => 1_000_000,
        b"mb" => 1 << 20,
        b"g" => 1_000_000_000,
        b"gb" => 1 << 30,
        _ => return None,
    };
    str::from_utf8(digits).ok()?.parse::<i64>().ok()?.checked_mul(unit)
}

fn set_password(config: &mut Config, word: &[u8]) -> Result {
    config.password = word.into();
    Ok(())
}

fn set_events(config: &mut Config, word: &[u8]) -> Result {
    let error = "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.";
    config.events = Events::parse(word).ok_or(error)?;
    Ok(())
}

fn output_limits(config: &Config) -> Bytes {
    let each = ["normal", "slave", "pubsub"].iter().zip(config.output_limits).map(|(name, it)| {
        format!("{name} {} {} {}", it.hard_bytes, it.soft_bytes, it.soft_seconds)
    });
    each.collect::<Vec<_>>().join(" ").as_bytes().into()
}

fn set_output_limits(config: &mut Config, text: &[u8]) -> Result {
    let error = |what| format!("{what} in buffer limit configuration.");
    let words = words(text);
    let (limits, []) = words.as_chunks() else { return Err(error("Wrong number of arguments")) };
    for &[class, hard, soft, seconds] in limits {
        let class = Class::named(class).ok_or_else(|| error("Invalid client class specified"))?;
        let (Some(hard), Some(soft), Some(soft_seconds)) =
            (parse_memory(hard), parse_memory(soft), parse_natural(seconds))
        else {
            return Err(error("Error in hard, soft or soft_seconds setting"));
        };
        config.output_limits[class as usize] =
            OutputLimit { hard_bytes: hard as usize, soft_bytes: soft as usize, soft_seconds };
    }
    Ok(())
}
