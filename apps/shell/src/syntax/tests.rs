use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use skerry::io::Channel;

use super::*;

fn parse(script: impl AsRef<[u8]>) -> Result<Vec<Chain>, SyntaxError> {
    let mut source = Text(script.as_ref());
    let mut parser = Parser::new(&mut source);
    let mut chains = Vec::new();
    while let Some(list) = parser.next_list()? {
        chains.extend(list.0);
    }
    Ok(chains)
}

fn command(script: &str) -> Command {
    Command::clone(&parse(script).unwrap()[0].first.stages[0])
}

fn error(script: impl AsRef<[u8]>) -> String {
    let SyntaxError { line, problem } = parse(script).unwrap_err();
    format!("{}: {problem}", line.0)
}

fn bare(text: &str) -> Word {
    Word(vec![Part::Bare(text.into())])
}

#[test]
fn operators_bind_in_posix_order() {
    let chains = parse("! time a | b && c ||\n d & e; f # g; h").unwrap();
    let [first, _, _] = chains.as_slice() else { panic!("{chains:?}") };
    assert!(first.first.negated && first.first.timed);
    assert_eq!(first.first.stages.len(), 2);
    assert!(matches!(first.rest[..], [(Connector::And, _), (Connector::Or, _)]));
    assert_eq!(first.background.as_deref(), Some("! time a | b && c ||\n d"));
}

#[test]
fn redirections_and_assignments_are_not_words() {
    let Command { body, redirections, .. } = command("<in x=1 cmd y=2 2 >>log a2>out 2>&1");
    let assignments = vec![("x".into(), bare("1"))];
    assert_eq!(
        body,
        Body::Simple { assignments, words: ["cmd", "y=2", "2", "a2"].map(bare).into() }
    );
    let expected = [
        (Channel::Input, Target::File(Access::Read, bare("in"))),
        (Channel::Output, Target::File(Access::Append, bare("log"))),
        (Channel::Output, Target::File(Access::Truncate, bare("out"))),
        (Channel::Error, Target::Duplicate(Channel::Output)),
    ];
    assert_eq!(redirections, expected.map(|(channel, target)| Redirection { channel, target }));
}

#[test]
fn keywords_count_only_where_a_command_begins() {
    assert!(matches!(command("echo if done }").body, Body::Simple { .. }));
    assert!(matches!(command("'if' x").body, Body::Simple { .. }));
    assert!(matches!(command("on 3 echo for").body, Body::Simple { .. }));
    assert!(matches!(command("on 3 for x in a; do b; done").body, Body::On { .. }));
    assert!(matches!(command("case a in (a|b) ;; *) c; esac").body, Body::Case { .. }));
}

#[test]
fn a_here_document_leaves_the_rest_of_its_line() {
    let chains = parse("cat <<-'END' | wc\n\t$x\n\tEND\nnext").unwrap();
    let text = Target::Text(Word(vec![Part::Quoted("$x\n".into())]));
    assert_eq!(chains[0].first.stages[0].redirections[0].target, text);
    assert_eq!(chains[0].first.stages.len(), 2);
    assert_eq!(chains[1].first.stages[0].line, Line(4));
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_change_nothing() {
    let clean = "#!/bin/sh\nif a \\\n b\nthen\n echo 'x\ny' <<E\nz\nE\nfi\n";
    assert_eq!(parse(format!("\u{feff}{}", clean.replace('\n', "\r\n"))), parse(clean));
    assert_eq!(parse(clean.trim_end()).unwrap().len(), 1);
}

#[test]
fn a_complete_command_asks_for_no_further_line() {
    for first in
        ["a", "a;", "a &", "", "# c", "if a\nthen b; fi", "f() { a; }", "a <<E\nE", "a \\\nb"]
    {
        let script = format!("{first}\nrest");
        let mut source = Text(script.as_bytes());
        Parser::new(&mut source).next_list().unwrap();
        assert_eq!(source.0, b"rest", "{first}");
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (script, expected) in [
        ("a\nb 'c\nd", "2: syntax error: `'` is not closed by `'`"),
        ("\nif a; then\nb\n", "2: syntax error: `if` is not closed by `fi`"),
        ("a $(b", "1: syntax error: `$(` is not closed by `)`"),
        ("# a\rb\r", "1: a lone carriage return is not supported; end lines with LF or CRLF"),
        ("if\u{a0}a", "1: a no-break space between words is not supported; type a plain space"),
        ("a <<E\n E", "1: a blank beside the word that ends `<<` is not supported; remove it"),
        ("a <<E\nb", "1: syntax error: `<<` is not closed by `E`"),
        ("while a; b; done", "1: syntax error: expected `do`, found `done`"),
        ("if a; then fi", "1: syntax error: expected a command, found `fi`"),
        ("a | | b", "1: syntax error: expected a command, found `|`"),
        ("a &&", "1: syntax error: expected a command, found the end of the input"),
        ("a >", "1: syntax error: expected a file name, found the end of the line"),
        ("a b )", "1: syntax error: expected the end of the command, found `)`"),
        ("\n\na &> b", "3: `&>` is not supported; write `>FILE 2>&1`"),
        ("[[ a ]]", "1: `[[ ]]` is not supported; write `[ ]` or `case`"),
        ("a 3> b", "1: a stream above 2 is not supported; programs have 0, 1 and 2"),
    ] {
        assert_eq!(error(script), expected);
    }
    assert_eq!(error(b"a\ncaf\xe9"), "2: not UTF-8 text; a script must be saved as UTF-8");
}

#[test]
fn nesting_is_bounded_and_length_is_not() {
    let nest = |depth: usize| format!("{}a{}", "{ ".repeat(depth), "; }".repeat(depth));
    assert!(parse(nest(MAX_NESTING)).is_ok());
    assert_eq!(parse(nest(MAX_NESTING + 1)).unwrap_err().problem, Problem::TooDeep);
    for opener in ["( ", "$(", "\"${a-", "$((", "if ", "f() { ", "on 1 { "] {
        assert_eq!(parse(opener.repeat(10_000)).unwrap_err().problem, Problem::TooDeep, "{opener}");
    }
    assert_eq!(parse(format!("{}a", "! a | a && ".repeat(10_000))).unwrap()[0].rest.len(), 10_000);
}

fn fragments() -> impl Strategy<Value = String> {
    let tokens = "if then elif else fi while for in do done case esac on time x x= f() { } ( ) ! | || \
        & && ; ;; < > >> << <<- 2 >& $ $( $(( ${ :- # % ' \" ` \\ ~ é 漢";
    let tokens: Vec<_> =
        tokens.split(' ').chain([" "; 12]).chain(["\n", "\n", "\r", "\t"]).collect();
    prop::collection::vec(prop::sample::select(tokens), 0..24).prop_map(|tokens| tokens.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4096,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_input_parses_or_fails_on_one_of_its_lines(script in prop_oneof![fragments(), ".*"]) {
        if let Err(SyntaxError { line, .. }) = parse(&script) {
            prop_assert!((1..=script.split('\n').count()).contains(&(line.0 as usize)));
        }
    }

    #[test]
    fn quoted_text_reads_back_as_one_word(text in fragments()) {
        let text = text.replace('\r', "");
        let Body::Simple { words, .. } = command(&format!("a {}", Quote(&text))).body else {
            panic!("not a simple command");
        };
        let read = words[1].0.iter().map(|part| match part {
            Part::Bare(text) | Part::Quoted(text) => text.as_str(),
            _ => "an expansion",
        });
        prop_assert_eq!((words.len(), read.collect::<String>()), (2, text));
    }
}
