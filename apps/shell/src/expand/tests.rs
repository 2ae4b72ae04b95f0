use super::*;
use crate::fake_files::FakeFiles;
use crate::syntax::{Body, Parser, Text};

#[derive(Default)]
struct FakeShell {
    state: State,
    files: FakeFiles,
}

impl Host for FakeShell {
    type Stop = String;

    fn state(&mut self) -> &mut State {
        &mut self.state
    }

    fn files(&self) -> &dyn Files {
        &self.files
    }

    /// Every command prints its words, then two line feeds.
    fn output_of(&mut self, list: &List) -> Result<String, String> {
        let Body::Simple { words, .. } = &list.0[0].first.stages[0].body else {
            panic!("{list:?}")
        };
        Ok(fields(self, words)?.join(" ") + "\n\n")
    }

    fn refuse(&mut self, message: String) -> String {
        message
    }
}

impl FakeShell {
    fn with(variables: &[(&str, &str)]) -> Self {
        let mut shell = Self::default();
        for (name, value) in variables {
            shell.state.set(name, (*value).into());
        }
        shell
    }

    /// Each field in angle brackets, or the error.
    fn expand(&mut self, line: &str) -> String {
        let list = Parser::new(&mut Text(line.as_bytes())).next_list().unwrap().unwrap();
        let Body::Simple { words, .. } = &list.0[0].first.stages[0].body else { panic!("{line}") };
        fields(self, words).map_or_else(
            |error| error,
            |fields| fields.iter().map(|field| format!("<{field}>")).collect(),
        )
    }

    #[track_caller]
    fn check(&mut self, cases: &[(&str, &str)]) {
        for (line, expected) in cases {
            assert_eq!(self.expand(line), *expected, "{line}");
        }
    }
}

#[test]
fn quotes_keep_fields_whole() {
    FakeShell::with(&[("x", " a  b "), ("empty", ""), ("HOME", "/my home")]).check(&[
        (r#"$x "$x" '$x' \$x"#, "<a><b>< a  b ><$x><$x>"),
        (r#"1${x}2 $empty "$empty" '' $unset"""#, "<1><a><b><2><><><>"),
        (r#""a\b\"\\ 'c'" a\ b $ a#b"#, r#"<a\b"\ 'c'><a b><$><a#b>"#),
        (r#"$(a "b  c") "$(a "b  c")" `d`"#, "<a><b><c><a b  c><d>"),
        ("~ ~/a '~' a~", "</my home></my home/a><~><a~>"),
        ("export y=$x $x", "<export><y= a  b ><a><b>"),
    ]);
}

#[test]
fn arguments_expand_one_by_one() {
    let mut shell = FakeShell::default();
    shell.check(&[(r#"$# "$@" "$*" "a$@b""#, "<0><><ab>")]);
    shell.state.arguments = ["a b", "", "c"].map(String::from).into();
    shell.check(&[
        (r#""$@""#, "<a b><><c>"),
        (r#""1$@2" $@"#, "<1a b><><c2><a><b><c>"),
        (r#""$*" "$1" $30 ${3} ${30}"#, "<a b  c><a b><c0><c>"),
    ]);
}

#[test]
fn separators_other_than_space_make_empty_fields() {
    FakeShell::with(&[("IFS", ": "), ("x", ":a::b : c:")])
        .check(&[("$x d:e", "<><a><><b><c><d:e>")]);
}

#[test]
fn the_last_variable_of_read_takes_the_rest() {
    assert_eq!(split_line("  a  b\\ c  d  ", " ", 2, true), ["a", "b c  d"]);
    assert_eq!(split_line(" a\\ ", "", 2, false), [" a\\ ", ""]);
    assert_eq!(split_line("a : :c:d", ": ", 3, false), ["a", "", "c:d"]);
}

#[test]
fn modifiers_follow_posix() {
    let mut shell = FakeShell::with(&[("empty", ""), ("path", "/ä/b.tar.gz")]);
    shell.check(&[
        (r#"${u-a b} "${empty-a}" "${empty:-a b}" ${u:-"c d"}"#, "<a><b><><a b><c d>"),
        (r#"${u+a} ${empty+b} "${empty:+c}" ${new:=d} $new"#, "<b><><d><d>"),
        (
            r#"${#path} ${path##*/} "${path%.*}" ${path%%.*} ${path#*/}"#,
            "<11><b.tar.gz></ä/b.tar></ä/b><ä/b.tar.gz>",
        ),
        (r#"${path%"*"}"#, "</ä/b.tar.gz>"),
        ("${u:?give a name}", "u: give a name"),
    ]);
    shell.state.options.unset_is_error = true;
    shell.check(&[("$u", "u: not set"), ("${u-a} $@", "<a>")]);
}

#[test]
fn arithmetic_follows_c() {
    FakeShell::with(&[("n", " 7"), ("word", "seven")]).check(&[
        ("$((1 + 2 * (3 + 4) - 10 / 3 % 2)) $((10 - 3 - 2))", "<14><5>"),
        ("$((n > 5 && $n <= 7)) $((!n)) $((-n)) $((1 << 4 | 0x0f & 010))", "<1><0><-7><24>"),
        ("$((n += 1)) $((m = n == 8 ? 1 : 1 / 0)) $m $((0 && (m = 5))) $m", "<8><1><1><0><1>"),
        ("$((9223372036854775807 + 1))", "<-9223372036854775808>"),
        ("$((1 / unset))", "$((1 / unset)): division by zero"),
        ("$((word))", "$((word)): `seven` is not a 64-bit integer"),
        ("$((1.5))", "$((1.5)): `1.5` is not a 64-bit integer"),
        ("$((1 +))", "$((1 +)): expected a number"),
        ("$((++n))", "$((++n)): `++` and `--` are not supported; write `NAME += 1`"),
    ]);
    let deep = arithmetic::evaluate(&"(".repeat(100_000), &mut State::default());
    assert_eq!(deep, Err(arithmetic::Error::TooDeep));
}

#[test]
fn patterns_find_files_in_byte_order() {
    let mut shell = FakeShell::with(&[("star", "*.c")]);
    shell.files =
        FakeFiles::new(["b.c", "é.c", "Z.c", "a b.c", ".hid.c", "d/x.c", "d/.y", "e/z", "[a]"]);
    shell.check(&[
        ("*.c", "<Z.c><a b.c><b.c><é.c>"),
        ("?.c", "<Z.c><b.c><é.c>"),
        (".* [.]* */.*", "<.hid.c><[.]*><d/.y>"),
        ("[!a-c].c [[:upper:]]* []b].c", "<Z.c><é.c><Z.c><b.c>"),
        ("*/ */x.c ./d/* /e/*", "<d/><e/><d/x.c><./d/x.c></e/z>"),
        (r#"'*'.c \[a]* "a "* "$star" *.none ["#, "<*.c><[a]><a b.c><*.c><*.none><[>"),
        ("d/$star", "<d/x.c>"),
    ]);
}

#[test]
fn a_pattern_may_match_thousands_of_files() {
    let names: Vec<_> = (0..5000).map(|number| format!("f{number:04}")).collect();
    let files = FakeFiles::new(names.iter().rev().map(String::as_str));
    assert_eq!(glob::paths(&files, "f*"), names);
}

#[test]
fn many_stars_do_not_multiply_the_work() {
    let pattern = Pattern::new(&("*a".repeat(50) + "b"));
    assert!(!pattern.matches(&"a".repeat(1000)));
    assert!(pattern.matches(&("a".repeat(1000) + "b")));
}
