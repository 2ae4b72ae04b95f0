//! Lists, pipelines, simple commands and redirections.

use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use skerry::io::Channel;

use super::cursor::Cursor;
use super::word::Context;
use super::*;
use crate::stack;

/// Tokens that end a list, and so cannot begin a command.
const CLOSERS: [&str; 11] =
    ["", ")", "}", ";;", "then", "elif", "else", "fi", "do", "done", "esac"];

/// Where a command could go on, what would make it one of another shell.
const FOREIGN_OPERATORS: [(&str, &str, &str); 7] = [
    ("&>", "`&>`", "write `>FILE 2>&1`"),
    ("|&", "`|&`", "write `2>&1 |`"),
    ("<<<", "`<<<`", "write `echo TEXT | COMMAND`"),
    ("<(", "`<(...)`", "use a pipe or a file"),
    (">(", "`>(...)`", "use a pipe or a file"),
    ("<>", "`<>`", "use `<` or `>`"),
    (">&-", "closing a stream", "redirect it to /dev/null"),
];

/// Reads commands from a [`Source`], one line's worth at a time.
pub struct Parser<'a> {
    pub(super) cursor: Cursor<'a>,
    depth: usize,
}

/// The start of a construct, for the error if it has no end.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    line: Line,
    opener: &'static str,
    closer: &'static str,
}

impl Opening {
    pub(super) fn unclosed(self) -> SyntaxError {
        let (opener, closer) = (self.opener.into(), self.closer.into());
        SyntaxError { line: self.line, problem: Problem::Unclosed { opener, closer } }
    }
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Self::after(source, Line(0))
    }

    /// A parser that numbers its lines on from `line`.
    pub fn after(source: &'a mut dyn Source, line: Line) -> Self {
        Self { cursor: Cursor::new(source, line), depth: 0 }
    }

    /// The commands of the next line, and of as many more as they take. `None` is the end.
    ///
    /// After an error, the next call starts on a new line.
    pub fn next_list(&mut self) -> Result<Option<List>, SyntaxError> {
        self.cursor.begin_command();
        if self.cursor.peek()?.is_none() {
            return Ok(None);
        }
        let mut chains = Vec::new();
        loop {
            self.cursor.skip_blanks()?;
            if matches!(self.cursor.token(), "" | "\n") {
                return Ok(Some(List(chains)));
            }
            let (chain, separated) = self.chain()?;
            if !separated && !matches!(self.cursor.token(), "" | "\n") {
                return Err(self.cursor.unexpected("the end of the command"));
            }
            chains.push(chain);
        }
    }

    /// Runs `parse` one level deeper.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(self.cursor.error(Problem::TooDeep));
        }
        if !stack::has_room() {
            return Err(self.cursor.error(Problem::NoStack));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Runs `parse` on `text`, which was cut out of the input after the line `before`.
    pub(super) fn embedded<T>(
        &self,
        text: &str,
        before: Line,
        parse: impl FnOnce(&mut Parser) -> Parsed<T>,
    ) -> Parsed<T> {
        let mut source = Text(text.as_bytes());
        Parser { cursor: Cursor::new(&mut source, before), depth: self.depth }.nested(parse)
    }

    pub(super) fn opening(&self, opener: &'static str, closer: &'static str) -> Opening {
        Opening { line: self.cursor.line(), opener, closer }
    }

    /// Steps over `token`, which the construct that began at `opening` needs next.
    pub(super) fn expect(&mut self, token: &str, opening: Opening) -> Parsed<()> {
        if self.cursor.eat_token(token) {
            Ok(())
        } else if self.cursor.token().is_empty() {
            Err(opening.unclosed())
        } else {
            Err(self.cursor.unexpected(&format!("`{token}`")))
        }
    }

    pub(super) fn unsupported(&self, syntax: &'static str, advice: &'static str) -> SyntaxError {
        self.cursor.error(Problem::Unsupported { syntax, advice })
    }

    /// Commands on any number of lines, up to a token that cannot begin one.
    pub(super) fn list(&mut self) -> Parsed<List> {
        let mut chains = Vec::new();
        loop {
            self.cursor.skip_lines()?;
            if CLOSERS.contains(&self.cursor.token()) {
                return Ok(List(chains));
            }
            let (chain, separated) = self.chain()?;
            chains.push(chain);
            if !separated && self.cursor.token() != "\n" {
                return Ok(List(chains));
            }
        }
    }

    /// A chain, and whether `;` or `&` came after it.
    fn chain(&mut self) -> Parsed<(Chain, bool)> {
        let start = self.cursor.mark();
        let mut chain = Chain { first: self.pipeline()?, rest: Vec::new(), background: None };
        loop {
            let connector = match self.cursor.token() {
                "&&" => Connector::And,
                "||" => Connector::Or,
                _ => break,
            };
            self.cursor.take_part(|rest| &rest[..2]);
            self.cursor.skip_lines()?;
            chain.rest.push((connector, self.pipeline()?));
        }
        if self.cursor.token() == "&" {
            chain.background = Some(self.cursor.since(start).trim_end().into());
        }
        Ok((chain, self.cursor.eat_token("&") || self.cursor.eat_token(";")))
    }

    fn pipeline(&mut self) -> Parsed<Pipeline> {
        let mut pipeline = Pipeline { negated: false, timed: false, stages: Vec::new() };
        loop {
            if self.cursor.eat_token("!") {
                pipeline.negated ^= true;
            } else if self.at_timed_pipeline() && self.cursor.eat("time") {
                pipeline.timed = true;
            } else {
                break;
            }
            self.cursor.skip_blanks()?;
        }
        pipeline.stages.push(self.command()?);
        while self.cursor.eat_token("|") {
            self.cursor.skip_lines()?;
            pipeline.stages.push(self.command()?);
        }
        Ok(pipeline)
    }

    /// Alone or before an option, `time` is the built-in, which explains itself.
    fn at_timed_pipeline(&self) -> bool {
        self.cursor.token() == "time"
            && !self.cursor.rest()["time".len()..]
                .trim_start_matches(' ')
                .starts_with(['-', '\n', ';'])
    }

    /// A command with its redirections, and the blanks after it.
    pub(super) fn command(&mut self) -> Parsed<Rc<Command>> {
        let line = self.cursor.line();
        let mut redirections = Vec::new();
        let body = match self.compound()? {
            Some(body) => body,
            None => self.simple(&mut redirections)?,
        };
        while let Some(redirection) = self.redirection()? {
            redirections.push(redirection);
        }
        Ok(Rc::new(Command { line, body, redirections }))
    }

    fn simple(&mut self, redirections: &mut Vec<Redirection>) -> Parsed<Body> {
        if CLOSERS.contains(&self.cursor.token()) {
            return Err(self.cursor.unexpected("a command"));
        }
        if self
            .cursor
            .token()
            .split(['=', '\'', '"'])
            .next()
            .is_some_and(|name| name.contains('\u{a0}'))
        {
            return Err(self.unsupported("a no-break space between words", "type a plain space"));
        }
        let (mut assignments, mut words) = (Vec::new(), Vec::<Word>::new());
        loop {
            if let Some(redirection) = self.redirection()? {
                redirections.push(redirection);
                continue;
            }
            let alone = assignments.is_empty() && redirections.is_empty();
            match words.as_slice() {
                [name] if alone && self.cursor.token() == "(" => return self.function(name),
                [on, group] if alone && on.bare() == Some("on") && self.at_compound() => {
                    let command = self.nested(Self::command)?;
                    return Ok(Body::On { group: group.clone(), command });
                }
                [] if let Some(name) = self.assigned_name()? => {
                    assignments.push((name, self.word()?));
                }
                [] if alone && !self.at_word() => return Err(self.cursor.unexpected("a command")),
                _ if !self.at_word() => return Ok(Body::Simple { assignments, words }),
                _ => words.push(self.word()?),
            }
        }
    }

    /// Steps over `NAME=`.
    fn assigned_name(&mut self) -> Parsed<Option<String>> {
        let rest = self.cursor.rest();
        let name = leading_name(rest);
        let after = &rest[name.len()..];
        if name.is_empty() {
            Ok(None)
        } else if after.starts_with("=(") {
            Err(self.unsupported("an array", "use `set -- WORDS` and `\"$@\"`"))
        } else if after.starts_with("+=") {
            Err(self.unsupported("`+=`", "write `NAME=\"${NAME}more\"`"))
        } else if after.starts_with('=') {
            let name = self.cursor.take_part(leading_name);
            self.cursor.eat("=");
            Ok(Some(name))
        } else {
            Ok(None)
        }
    }

    /// Steps over blanks, and then over a redirection if one follows.
    fn redirection(&mut self) -> Parsed<Option<Redirection>> {
        self.cursor.skip_blanks()?;
        let rest = self.cursor.rest();
        let operator = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let foreign = FOREIGN_OPERATORS.iter().find(|(start, ..)| operator.starts_with(start));
        if let Some((_, syntax, advice)) = foreign {
            return Err(self.unsupported(syntax, advice));
        }
        let channel = match operator.as_bytes().first() {
            Some(b'<' | b'>') if operator.len() < rest.len() => self.channel()?,
            Some(b'<') => Channel::Input,
            Some(b'>') => Channel::Output,
            _ => return Ok(None),
        };
        let target = if self.cursor.eat("<<") {
            Target::Text(self.here_document()?)
        } else if self.cursor.eat(">&") || self.cursor.eat("<&") {
            self.cursor.skip_blanks()?;
            Target::Duplicate(self.channel()?)
        } else {
            let access = if self.cursor.eat(">>") {
                Access::Append
            } else if self.cursor.eat(">|") || self.cursor.eat(">") {
                Access::Truncate
            } else {
                self.cursor.eat("<");
                Access::Read
            };
            Target::File(access, self.required_word("a file name")?)
        };
        Ok(Some(Redirection { channel, target }))
    }

    fn channel(&mut self) -> Parsed<Channel> {
        let token = self.cursor.token();
        let channel = channel_numbered(token).ok_or_else(|| match token.parse::<u64>() {
            Ok(_) => self.unsupported("a stream above 2", "programs have 0, 1 and 2"),
            Err(_) => self.cursor.unexpected("0, 1 or 2"),
        })?;
        self.cursor.take_part(|rest| rest.split(ends_word).next().unwrap_or_default());
        Ok(channel)
    }

    /// Reads the lines of a here-document at once, ahead of the rest of the current line.
    fn here_document(&mut self) -> Parsed<Word> {
        let strip_tabs = self.cursor.eat("-");
        self.cursor.skip_blanks()?;
        let start = self.cursor.mark();
        let literal = self.required_word("the word that ends the text")?.bare().is_none();
        let delimiter = self.cursor.since(start).replace(['\'', '"', '\\'], "");
        while self.cursor.rest().ends_with("\\\n") && self.cursor.extend()? {}

        let line = self.cursor.line();
        let mut text = String::new();
        loop {
            let Some(next) = self.cursor.take_line()? else {
                if text.lines().any(|line| line.trim() == delimiter) {
                    let (syntax, advice) = ("a blank beside the word that ends `<<`", "remove it");
                    return Err(self.unsupported(syntax, advice));
                }
                let problem = Problem::Unclosed { opener: "<<".into(), closer: delimiter };
                return Err(SyntaxError { line, problem });
            };
            let next = if strip_tabs { next.trim_start_matches('\t') } else { &next };
            if next == delimiter {
                break;
            }
            text += next;
            text.push('\n');
        }
        if literal {
            return Ok(Word(vec![Part::Quoted(text)]));
        }
        let word = self.embedded(&text, line, |parser| parser.parts(Context::HereDocument))?;
        Ok(Word(vec![Part::DoubleQuoted(word)]))
    }
}
