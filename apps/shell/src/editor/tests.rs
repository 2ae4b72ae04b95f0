//! The editor's output goes to a terminal emulator, and the tests look at its screen.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::expand::Files;
use crate::fake_files::FakeFiles;

const LEFT: &str = "\x1b[D";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";

impl Vocabulary for FakeFiles {
    fn commands(&self) -> Vec<String> {
        ["cat", "caps", "kernels", "cat"].map(String::from).into()
    }

    fn home(&self) -> &str {
        "/docs"
    }

    fn files(&self) -> &dyn Files {
        self
    }
}

struct Session {
    line: String,
    cursor: usize,
    outcome: Option<Outcome>,
    terminal: vt100::Parser,
}

impl Session {
    fn new(columns: u16, typed: impl AsRef<[u8]>) -> Self {
        let files = FakeFiles::new(["docs/it's $5", "docs/.hidden", "data", "my file", "é1", "è2"]);
        let mut history = History::default();
        ["first", "second", "second", " "].into_iter().for_each(|line| history.add(line));
        let mut editor = Editor::new("$ ", columns.into(), &history, &files);
        let mut decoder = Decoder::default();
        let outcome = typed.as_ref().iter().find_map(|&byte| editor.press(decoder.feed(byte)?));
        let mut terminal = vt100::Parser::new(100, columns, 0);
        terminal.process(editor.take_output().as_bytes());
        Self { line: editor.line, cursor: editor.cursor, outcome, terminal }
    }

    fn rows(&self) -> String {
        let rows =
            self.terminal.screen().rows(0, u16::MAX).map(|row| format!("{}\n", row.trim_end()));
        rows.collect::<String>().trim_end().into()
    }

    fn cell(&self) -> (u16, u16) {
        self.terminal.screen().cursor_position()
    }
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (typed, expected) in cases {
        assert_eq!(Session::new(80, typed).line, *expected, "{typed:?}");
    }
}

#[test]
fn keys_move_and_delete_by_character_word_and_line() {
    check(&[
        ("bc\x01a\x05d\x1b[H\x1b[C\x1b[3~", "acd"),
        ("é漢e\u{301}\x7f\x02x", "éx漢"),
        ("cat /a/b  \x17", "cat "),
        ("cat /a/b\x1b\x7f", "cat /a/"),
        ("one two three\x1bb\x1b[1;5D\x1bd\x01\x19 ", "two one  three"),
        ("one two\x1bb\x0b\x01\x19\x15", "one "),
        ("ab\x02\x04\x04", "a"),
        ("a\x1b[15~\x1b[200~b\x07", "ab"),
    ]);
    assert_eq!(Session::new(80, b"a\xff\xc3b\xc3\xa9").line, "abé");
}

#[test]
fn a_line_ends_with_enter_interrupt_or_end_of_input() {
    assert_eq!(Session::new(80, "ab\x02\r").outcome, Some(Outcome::Line("ab".into())));
    assert_eq!(Session::new(80, "\x04").outcome, Some(Outcome::EndOfInput));
    let interrupted = Session::new(80, "ab\x01\x03");
    assert_eq!((interrupted.rows().as_str(), interrupted.cell()), ("$ ab^C", (1, 0)));
    assert_eq!(interrupted.outcome, Some(Outcome::Interrupted));
}

#[test]
fn history_keeps_the_unfinished_line() {
    check(&[
        (UP, "second"),
        (&UP.repeat(5), "first"),
        (&format!("new{UP}{UP}{DOWN}"), "second"),
        (&format!("new{UP}{DOWN}{DOWN}"), "new"),
    ]);
}

#[test]
fn history_forgets_its_oldest_lines_but_not_their_numbers() {
    let mut history = History::default();
    (1..=History::CAPACITY + 5).for_each(|number| history.add(&number.to_string()));
    assert_eq!(history.numbered(usize::MAX).next(), Some((6, &"6".to_string())));
}

#[test]
fn completion_knows_commands_from_paths_and_quotes_what_it_adds() {
    check(&[
        ("k\t", "kernels "),
        ("a | x=1 time on 3 k\t", "a | x=1 time on 3 kernels "),
        ("cat k\t", "cat k"),
        ("> m\t", r"> my\ file "),
        ("cat my\\ \t", r"cat my\ file "),
        ("cat do\t\t", r"cat docs/it\'s\ \$5 "),
        ("cat 'docs/\t", r"cat 'docs/it'\''s $5' "),
        ("cat \"docs/i\t", r#"cat "docs/it's \$5" "#),
        ("cat ~/.\t", "cat ~/.hidden "),
        ("cd d\t", "cd docs/"),
        ("cat \t", "cat "),
    ]);
    assert_eq!(Session::new(80, "c\t\t").rows(), "$ ca\ncaps  cat\n$ ca");
}

#[test]
fn long_lines_wrap_and_wide_characters_are_not_split() {
    let session = Session::new(8, format!("abcde漢字f{LEFT}{LEFT}{LEFT}"));
    assert_eq!((session.rows().as_str(), session.cell()), ("$ abcde\n漢字f", (1, 0)));
    let session = Session::new(8, "abcdef");
    assert_eq!((session.rows().as_str(), session.cell()), ("$ abcdef", (1, 0)));
    assert_eq!(Session::new(8, "abcdef\r").cell(), (1, 0));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1024,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_screen_looks_as_if_the_line_had_been_typed_straight(
        columns in 4_u16..12,
        keys in prop::collection::vec(prop::sample::select(vec![
            "a", "bc ", "漢", "e\u{301}", LEFT, LEFT, "\x06", UP, DOWN, "\x01", "\x05", "\x7f",
            "\x1b[3~", "\x17", "\x0b", "\x19", "\x0c", "\x1bb",
        ]), 0..30),
    ) {
        let edited = Session::new(columns, keys.concat());
        let steps = edited.line[edited.cursor..].chars().filter(|&c| !is_combining(c)).count();
        let straight = Session::new(columns, edited.line.clone() + &LEFT.repeat(steps));
        prop_assert_eq!((edited.rows(), edited.cell()), (straight.rows(), straight.cell()));
    }
}
