//! The KV service's native path, beside Redis clients on loopback.

use skerry::kv::{MAX_LENT_BYTES, Reply, Store};
use skerry::net::TcpStream;
use skerry::prelude::*;
use skerry::process::{Command, ExitCode};
use skerry::time::{Duration, sleep};

use crate::puppet::group;
use crate::this_program;

crate::tests![
    kv_values_of_any_length_come_back,
    kv_forgets_a_cached_value_at_every_change,
    kv_caches_more_keys_than_it_has_handles_for,
    kv_leases_end_when_another_uses_the_key,
    kv_leases_lose_no_increment,
    kv_reads_are_neither_stale_nor_torn,
    kv_takes_its_loans_back_when_it_restarts,
];

const ROUNDS: u64 = 40;
/// Longer than a page, and than one DTU command moves.
const VERSION_BYTES: usize = 70_000;

/// A Redis client, for commands that give a string or a line.
struct Tcp(TcpStream);

impl Tcp {
    fn connect() -> Result<Self> {
        TcpStream::connect("127.0.0.1:6379").map(Self)
    }

    fn run(&mut self, words: &[&[u8]]) -> Result<Vec<u8>> {
        let mut request = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            request.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
        self.0.write_all(&request)?;
        let mut reply = Vec::new();
        while !reply.ends_with(b"\r\n") {
            let mut byte = [0];
            self.0.read_exact(&mut byte)?;
            reply.push(byte[0]);
        }
        let len =
            str::from_utf8(&reply).ok().and_then(|it| it.trim().strip_prefix('$')?.parse().ok());
        if let Some::<usize>(len) = len {
            reply.resize(len + 2, 0);
            self.0.read_exact(&mut reply)?;
        }
        reply.truncate(reply.len() - 2);
        Ok(reply)
    }

    fn line(&mut self, line: &str) -> Result<Vec<u8>> {
        self.run(&Vec::from_iter(line.split(' ').map(str::as_bytes)))
    }
}

fn connect() -> Result<Store> {
    Store::connect("kv")
}

/// A number, over and over. How often depends on the number.
fn version(number: u64) -> Vec<u8> {
    number.to_le_bytes().repeat([8, 700, VERSION_BYTES / 8][number as usize % 3])
}

fn number_of(value: Option<Vec<u8>>) -> u64 {
    let value = value.expect("the key exists");
    let number = u64::from_le_bytes(*value.first_chunk().expect("a version is not empty"));
    assert!(value == version(number), "version {number} is torn");
    number
}

/// `None` if a lease had ended.
fn unless_revoked<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error == Error::REVOKED => Ok(None),
        result => result.map(Some),
    }
}

/// The children's side of these tests, and of `cargo xtask soak kv`.
pub fn child(args: &[&str]) -> Result<ExitCode> {
    let mut store = connect()?;
    match *args {
        ["write", path] => {
            let mut tcp = Tcp::connect()?;
            let floor = format!("{path}:floor");
            for number in 1..=ROUNDS {
                let value = version(number);
                match path {
                    "tcp" => assert_eq!(tcp.run(&[b"SET", b"tcp", &value])?, b"+OK"),
                    "native" => store.set(path, value)?,
                    _ => loop {
                        let mut lease = store.lease(path, VERSION_BYTES)?.expect("it exists");
                        if unless_revoked(lease.write(&value))?.is_some() {
                            break;
                        }
                        // Readers end each lease, so it takes a pause to get ahead of them.
                        sleep(Duration::from_millis(1));
                    },
                }
                store.set(&floor, number.to_le_bytes())?;
            }
        }
        ["read", path] => read_versions(&mut store, path == "tcp")?,
        ["count"] => {
            let mut left = ROUNDS;
            while left > 0 {
                let mut lease = store.lease("count", 8)?.expect("it exists");
                let next = |old: Vec<u8>| u64::from_le_bytes(old.try_into().unwrap()) + 1;
                let added = lease.read().and_then(|old| lease.write(next(old).to_le_bytes()));
                left -= u64::from(unless_revoked(added)?.is_some());
            }
        }
        // Prints the number that it finds, and then each that it has written.
        ["churn"] => {
            store.command(&[&b"SETNX"[..], b"leased", &version(0)])?;
            let mut number = number_of(store.fetch("leased")?);
            println!("{number}");
            while let Some(mut lease) = store.lease("leased", VERSION_BYTES)? {
                while unless_revoked(lease.write(version(number + 1)))?.is_some() {
                    number += 1;
                    println!("{number}");
                    sleep(Duration::from_millis(5));
                }
            }
        }
        _ => return Err(Error::InvalidInput),
    }
    Ok(ExitCode::SUCCESS)
}

/// Each writer raises its floor after a write, so no later read may find less than the floor.
fn read_versions(store: &mut Store, over_tcp: bool) -> Result<()> {
    let (mut tcp, mut seen) = (Tcp::connect()?, [("tcp", 0), ("native", 0), ("leased", 0)]);
    while seen.iter().any(|&(_, last)| last < ROUNDS) {
        for (key, last) in &mut seen {
            let floor = store.fetch(format!("{key}:floor"))?;
            let floor = floor.map_or(0, |floor| u64::from_le_bytes(floor.try_into().unwrap()));
            let value = match over_tcp {
                true => Some(tcp.run(&[b"GET", key.as_bytes()])?),
                false => store.get(*key)?,
            };
            let number = number_of(value);
            assert!(number >= floor.max(*last), "{key}: read {number} after {floor} and {last}");
            *last = number;
        }
        sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Runs children side by side, each in the next group.
fn together(children: &[&[&str]]) -> Result<()> {
    let spawn = |(words, number): (&&[&str], _)| {
        this_program(&["--kv"]).args(*words).group(group(number)).kill_on_drop(true).spawn()
    };
    let children = children.iter().zip(0..).map(spawn).collect::<Result<Vec<_>>>()?;
    children.iter().try_for_each(|child| child.wait().map(|status| assert!(status.success())))
}

fn kv_values_of_any_length_come_back() -> Result<()> {
    let mut store = connect()?;
    for len in [0, 1, 3990, 4000, 4001, 4097, MAX_LENT_BYTES + 1] {
        let value = Vec::from_iter((0..len).map(|index| (index % 251) as u8));
        let key = &value[..len.min(5000)];
        store.set(key, &value)?;
        for read in [store.get(key)?, store.get(key)?, store.fetch(key)?] {
            assert!(read.as_ref() == Some(&value), "{len} bytes");
        }
        assert_eq!((store.remove(key)?, store.get(key)?, store.remove(key)?), (true, None, false));
    }
    assert_eq!(store.command(&["RPUSH", "list", "a", "b"])?, Reply::Integer(2));
    let elements = ["a", "b"].map(|element| Reply::Bytes(element.into()));
    assert_eq!(store.command(&["LRANGE", "list", "0", "-1"])?, Reply::Array(elements.into()));
    assert!(store.get("list").unwrap_err().to_string().starts_with("WRONGTYPE"));
    assert!(store.lease("list", 8).is_err() && store.select(16).is_err());
    assert!(store.command(&["subscribe", "news"]).is_err());
    assert_eq!(store.command(&["BLPOP", "nothing", "0.01"])?, Reply::Nil);
    store.remove("list").map(drop)
}

fn kv_forgets_a_cached_value_at_every_change() -> Result<()> {
    let (mut store, mut tcp) = (connect()?, Tcp::connect()?);
    store.select(3)?;
    tcp.line("SELECT 3")?;
    for (change, expected) in [
        ("SET key new", Some("new")),
        ("APPEND key er", Some("older")),
        ("SETBIT key 2 0", Some("Old")),
        ("RENAME other key", Some("other")),
        ("COPY other key REPLACE", Some("other")),
        ("DEL key", None),
        ("MOVE key 4", None),
        ("PEXPIRE key 1", None),
        ("SWAPDB 3 5", None),
        ("FLUSHDB", None),
    ] {
        tcp.line("MSET key old other other")?;
        assert_eq!([store.get("key")?, store.get("key")?], ["old"; 2].map(|it| Some(it.into())));
        tcp.line(change)?;
        sleep(Duration::from_millis(2));
        assert_eq!(store.get("key")?, expected.map(Vec::from), "after {change}");
    }
    tcp.line("FLUSHALL").map(drop)
}

fn kv_caches_more_keys_than_it_has_handles_for() -> Result<()> {
    let mut store = connect()?;
    let keys = Vec::from_iter((0..2100).map(|number| number.to_string()));
    let pairs = keys.iter().flat_map(|key| [key.as_str(); 2]);
    store.command(&Vec::from_iter(["MSET"].into_iter().chain(pairs)))?;
    for key in &keys {
        assert_eq!(store.get(key)?.as_deref(), Some(key.as_bytes()));
    }
    store.command(&["FLUSHALL"])?;
    assert_eq!([store.get("0")?, store.get("2099")?], [None, None]);
    Ok(())
}

fn kv_leases_end_when_another_uses_the_key() -> Result<()> {
    let (mut store, mut tcp) = (connect()?, Tcp::connect()?);
    assert!(store.lease("lent", 8)?.is_none());
    tcp.line("SET lent old EX 1000")?;
    assert!(store.lease("lent", 2).is_err() && store.lease("lent", MAX_LENT_BYTES + 1).is_err());
    tcp.line("WATCH lent")?;
    let mut lease = store.lease("lent", 8)?.expect("it exists");
    assert_eq!([tcp.line("MULTI")?, tcp.line("EXEC")?], [b"+OK", b"*-1"]);
    assert_eq!(lease.read()?, b"old");
    assert!(lease.write("too long!").is_err());
    lease.write("newer")?;
    assert_eq!(lease.read()?, b"newer");
    assert_eq!(tcp.line("GET lent")?, b"newer");
    assert_eq!(
        [lease.write("late").err(), lease.read().err()],
        [const { Some(Error::REVOKED) }; 2]
    );
    assert_eq!(tcp.line("PERSIST lent")?, b":1");
    assert_eq!(tcp.line("GETDEL lent")?, b"newer");
    Ok(())
}

fn kv_leases_lose_no_increment() -> Result<()> {
    let mut store = connect()?;
    store.set("count", [0; 8])?;
    together(&[&["count"][..]; 3])?;
    assert_eq!(store.get("count")?, Some((3 * ROUNDS).to_le_bytes().into()));
    store.remove("count").map(drop)
}

fn kv_reads_are_neither_stale_nor_torn() -> Result<()> {
    let store = connect()?;
    ["tcp", "native", "leased"].iter().try_for_each(|key| store.set(key, version(0)))?;
    together(&[
        &["read", "tcp"],
        &["read", "native"],
        &["write", "tcp"],
        &["write", "native"],
        &["write", "leased"],
    ])?;
    store.command(&["FLUSHALL"]).map(drop)
}

fn kv_takes_its_loans_back_when_it_restarts() -> Result<()> {
    let mut old = connect()?;
    old.command(&["MSET", "cached", "old", "written", "old"])?;
    assert_eq!(old.get("cached")?.as_deref(), Some(&b"old"[..]));
    let mut lease = old.lease("written", 8)?.expect("it exists");
    lease.write("new")?;
    assert!(Command::new("/bin/service").args(["restart", "kv"]).status()?.success());

    let mut store = connect()?;
    store.set("cached", "new")?;
    assert!(old.get("cached").unwrap_err().is_disconnected());
    assert_eq!(lease.write("late"), Err(Error::REVOKED));
    assert_eq!(store.get("written")?.as_deref(), Some(&b"new"[..]));
    store.command(&["FLUSHALL"]).map(drop)
}
