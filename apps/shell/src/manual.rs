//! A command's description, from which come its option parsing, its `--help` and its line in `help`.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

#[derive(Clone, Copy)]
pub struct Manual {
    /// The name, then the operands. `[A]` may be left out and `A...` may repeat.
    pub synopsis: &'static str,
    pub summary: &'static str,
    pub flags: &'static [Flag],
    pub order: Order,
}

/// Where among the arguments options may stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Anywhere,
    /// Before the first operand, because the rest belongs to another command.
    First,
    /// Nowhere: the command reads its arguments itself. Only a lone `--help` is seen.
    Never,
}

pub struct Flag {
    /// The letter that stands for it, then any others that do.
    pub letters: &'static str,
    /// Its long name, then its value's name if it takes one.
    pub long: &'static str,
    pub help: &'static str,
}

impl Flag {
    pub const fn new(letters: &'static str, long: &'static str, help: &'static str) -> Self {
        Self { letters, long, help }
    }
}

/// Why a command is not to run.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Help,
    Usage(String),
}

/// Arguments that agree with a [`Manual`], in their options and in the number of operands.
#[derive(Default)]
pub struct Arguments<'a> {
    flags: Vec<(&'static Flag, &'a str)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    pub fn has(&self, letter: char) -> bool {
        self.value(letter).is_some()
    }

    /// The value that the option was given last. For one that takes none, the letter it was given as.
    pub fn value(&self, letter: char) -> Option<&'a str> {
        self.flags.iter().rfind(|(flag, _)| flag.letters.contains(letter)).map(|&(_, value)| value)
    }

    /// The operands, or `default` if there are none.
    pub fn operands_or(&self, default: &'a str) -> Vec<&'a str> {
        if self.operands.is_empty() { [default].into() } else { self.operands.clone() }
    }
}

impl Manual {
    pub const fn new(synopsis: &'static str, summary: &'static str) -> Self {
        Self { synopsis, summary, flags: &[], order: Order::Anywhere }
    }

    pub const fn flags(self, flags: &'static [Flag]) -> Self {
        Self { flags, ..self }
    }

    pub const fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.synopsis.split_once(' ').map_or(self.synopsis, |(name, _)| name)
    }

    pub fn parse<'a>(&self, words: &'a [String]) -> Result<Arguments<'a>, Refusal> {
        let mut arguments = Arguments::default();
        if words == ["--help"] {
            return Err(Refusal::Help);
        }
        let mut words = words.iter().map(String::as_str);
        while self.order != Order::Never
            && let Some(word) = words.next()
        {
            match word.strip_prefix('-') {
                Some("-") => break,
                Some("-help") => return Err(Refusal::Help),
                Some(option) if !option.is_empty() => {
                    self.option(option, &mut words, &mut arguments)?
                }
                _ => {
                    arguments.operands.push(word);
                    if self.order == Order::First {
                        break;
                    }
                }
            }
        }
        arguments.operands.extend(words);
        self.check_count(&arguments.operands).map(|()| arguments)
    }

    /// Reads one word of options, less its first dash.
    fn option<'a>(
        &self,
        mut rest: &'a str,
        words: &mut dyn Iterator<Item = &'a str>,
        arguments: &mut Arguments<'a>,
    ) -> Result<(), Refusal> {
        let unknown = |option: &str| Refusal::Usage(format!("unknown option `-{option}`"));
        let mut value_of = |flag: &Flag, attached: &'a str| match attached {
            "" => words
                .next()
                .ok_or_else(|| Refusal::Usage(format!("--{} lacks its value", flag.long))),
            _ => Ok(attached),
        };
        if let Some(long) = rest.strip_prefix('-') {
            let (name, attached) = long.split_once('=').unwrap_or((long, ""));
            let flag = self.flags.iter().find(|flag| flag.long.split(' ').next() == Some(name));
            let flag = flag.filter(|flag| flag.long.contains(' ') || attached.is_empty());
            let flag = flag.ok_or_else(|| unknown(rest))?;
            let value = if flag.long.contains(' ') { value_of(flag, attached)? } else { "" };
            arguments.flags.push((flag, value));
            return Ok(());
        }
        // `-5` is short for the value of `-n`.
        if rest.parse::<u64>().is_ok()
            && let Some(flag) =
                self.flags.iter().find(|flag| flag.letters == "n" && flag.long.contains(' '))
        {
            arguments.flags.push((flag, rest));
            return Ok(());
        }
        while !rest.is_empty() {
            let (letter, after) = rest.split_at(rest.ceil_char_boundary(1));
            let flag = self.flags.iter().find(|flag| flag.letters.contains(letter));
            let flag = flag.ok_or_else(|| unknown(letter))?;
            let (value, after) = if flag.long.contains(' ') {
                (value_of(flag, after)?, "")
            } else {
                (letter, after)
            };
            arguments.flags.push((flag, value));
            rest = after;
        }
        Ok(())
    }

    fn check_count(&self, operands: &[&str]) -> Result<(), Refusal> {
        let names = self.synopsis.split(' ').skip(1);
        if let Some(missing) =
            names.clone().filter(|name| !name.starts_with('[')).nth(operands.len())
        {
            return Err(Refusal::Usage(format!("missing {}", missing.trim_end_matches('.'))));
        }
        match operands.get(names.count()).filter(|_| !self.synopsis.contains("...")) {
            Some(extra) => Err(Refusal::Usage(format!("unexpected argument `{extra}`"))),
            None => Ok(()),
        }
    }

    /// The line that follows a complaint about the arguments.
    pub fn usage(&self) -> String {
        let (name, operands) = self.synopsis.split_at(self.name().len());
        let letters: String = self.flags.iter().map(|flag| &flag.letters[..1]).collect();
        match letters.as_str() {
            "" => format!("usage: {name}{operands}"),
            _ => format!("usage: {name} [-{letters}]{operands}"),
        }
    }
}

/// The text of `--help`.
impl fmt::Display for Manual {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n{}.", self.usage(), self.summary)?;
        let width = self.flags.iter().map(|flag| flag.long.len()).max().unwrap_or(0);
        for Flag { letters, long, help } in self.flags {
            writeln!(f, "  -{}, --{long:width$}  {help}", &letters[..1])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COPY: Manual = Manual::new("copy FROM [TO]", "Copy a file").flags(&[
        Flag::new("rR", "recursive", "with its contents"),
        Flag::new("n", "lines COUNT", "so many"),
    ]);

    fn parse(manual: &Manual, line: &str) -> String {
        let words: Vec<String> = line.split_whitespace().map(String::from).collect();
        match manual.parse(&words) {
            Ok(parsed) => format!(
                "{} {} {:?}",
                parsed.has('r'),
                parsed.value('n').unwrap_or("-"),
                parsed.operands
            ),
            Err(Refusal::Help) => "help".into(),
            Err(Refusal::Usage(message)) => message,
        }
    }

    #[test]
    fn options_are_read_as_getopt_reads_them() {
        for (line, expected) in [
            ("a -R -", r#"true - ["a", "-"]"#),
            ("-rn5 a", r#"true 5 ["a"]"#),
            ("--lines=1 -n 2 --recursive a", r#"true 2 ["a"]"#),
            ("-30 -- -r --help", r#"false 30 ["-r", "--help"]"#),
            ("a --help", "help"),
            ("-ré a", "unknown option `-é`"),
            ("--recursive=no a", "unknown option `--recursive=no`"),
            ("a -n", "--lines COUNT lacks its value"),
            ("-r", "missing FROM"),
            ("a b c", "unexpected argument `c`"),
        ] {
            assert_eq!(parse(&COPY, line), expected, "{line}");
        }
        assert_eq!(parse(&COPY.order(Order::First), "-r a --help"), r#"true - ["a", "--help"]"#);
        assert_eq!(parse(&COPY.order(Order::Never), "-- -r"), r#"false - ["--", "-r"]"#);
    }

    #[test]
    fn help_lists_the_options() {
        let expected = "usage: copy [-rn] FROM [TO]\nCopy a file.\n  \
            -r, --recursive    with its contents\n  -n, --lines COUNT  so many\n";
        assert_eq!(COPY.to_string(), expected);
    }
}
