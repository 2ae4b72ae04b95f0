//! The references in docs/ have a row for every call, command and error, and for nothing else. The
//! code and the tests that pages name are there.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;
use std::path::Path;

use skerry_abi::Error;
use skerry_abi::control::Control;
use skerry_abi::dtu::{COMMAND_BASE, Command};
use skerry_abi::packed::{self, Packed, Room};
use skerry_abi::syscall::{Notice, Syscall};

const DTU: &str = include_str!("../../../docs/dtu.md");
const SYSTEM_CALLS: &str = include_str!("../../../docs/system-calls.md");

/// Each variant's name, with its number. Zeros are a value of any field.
fn variants<T: Packed + Debug>() -> BTreeSet<(String, u64)> {
    let variant = |number| {
        let mut room: Room = [0; _];
        room[0] = number;
        let value: T = (1..=T::MOST_BYTES).find_map(|len| packed::unpack(&room, len).ok())?;
        Some((format!("{value:?}").split([' ', '(']).next()?.to_owned(), number.into()))
    };
    (0..=u8::MAX).filter_map(variant).collect()
}

/// The first two cells of each row of the tables that have `heading` over their first column.
fn rows(page: &str, heading: &str) -> BTreeSet<(String, u64)> {
    let tables = page.split("\n\n").filter(|it| it.starts_with(&format!("| {heading} | No. |")));
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        (cells[1].to_owned(), cells[2].parse().expect(line))
    };
    tables.flat_map(|table| table.lines().skip(2)).map(row).collect()
}

#[test]
fn system_calls_notices_and_errors_are_in_their_reference() {
    assert_eq!(rows(SYSTEM_CALLS, "Call"), variants::<Syscall>());
    assert_eq!(rows(SYSTEM_CALLS, "Notice"), variants::<Notice>());
    assert_eq!(rows(SYSTEM_CALLS, "Error"), variants::<Error>());
}

#[test]
fn commands_and_controls_are_in_their_reference() {
    let commands = (0..256).filter_map(|number| {
        let command = Command::from_registers([COMMAND_BASE + number, 0, 0, 0, 0]).ok()?;
        Some((format!("{command:?}").split(' ').next()?.to_owned(), number))
    });
    assert_eq!(rows(DTU, "Command"), commands.collect());
    assert_eq!(rows(DTU, "Control"), variants::<Control>());
}

/// Each is a `PATH` or a `PATH::TEST`, in a code span.
#[test]
fn the_paths_and_tests_that_pages_name_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let read = |path: &str| fs::read_to_string(root.join(path)).unwrap_or_default();
    let exists = |span: &str| match span.split_once("::") {
        Some((path, test)) => read(path).contains(&format!("fn {test}(")),
        None => root.join(span).exists(),
    };
    for page in ["docs/papers.md", "docs/security.md"] {
        let text = read(page);
        let spans = text.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
        let named: Vec<_> = spans.filter(|span| span.contains('/')).collect();
        assert!(!named.is_empty(), "{page} names nothing");
        let missing: Vec<_> = named.into_iter().filter(|span| !exists(span)).collect();
        assert!(missing.is_empty(), "{page} names {missing:?}");
    }
}
