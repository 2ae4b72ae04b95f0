//! The references in docs/ have a row for every call, command and error, and for nothing else.

use std::collections::BTreeSet;
use std::fmt::Debug;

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
