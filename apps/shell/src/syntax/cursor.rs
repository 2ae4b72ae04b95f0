//! Characters for the parser. This is the one place where a script's bytes become text.

use alloc::format;
use alloc::string::String;

use super::{Line, Parsed, Problem, Prompt, Source, SyntaxError, ends_word};

/// Longest first, so that the first match is the right one.
const OPERATORS: [&str; 12] = ["&&", "||", ";;", ">>", "<<", ";", "&", "|", "<", ">", "(", ")"];

/// A place in the text of the command being read.
#[derive(Clone, Copy)]
pub struct Mark(usize);

pub struct Cursor<'a> {
    source: &'a mut dyn Source,
    /// The lines of the current command so far, each with its line feed.
    text: String,
    offset: usize,
    /// The line that `offset` is in, and the last one that the source gave. They differ after a
    /// here-document.
    line: Line,
    last_line: Line,
    ended: bool,
}

impl<'a> Cursor<'a> {
    /// `before` is the line that precedes the source's first.
    pub fn new(source: &'a mut dyn Source, before: Line) -> Self {
        Self {
            source,
            text: String::new(),
            offset: 0,
            line: before,
            last_line: before,
            ended: false,
        }
    }

    /// Forgets the last command, and whatever an error left unread of it.
    pub fn begin_command(&mut self) {
        self.text.clear();
        self.offset = 0;
        self.ended = false;
    }

    pub fn line(&self) -> Line {
        self.line
    }

    pub fn error(&self, problem: Problem) -> SyntaxError {
        SyntaxError { line: self.line, problem }
    }

    /// Takes a line from the source, leaving the current one as it is.
    pub fn take_line(&mut self) -> Parsed<Option<String>> {
        if self.ended {
            return Ok(None);
        }
        let prompt = if self.text.is_empty() { Prompt::First } else { Prompt::Continuation };
        let line = Line(self.last_line.0.saturating_add(1));
        let error = |problem| SyntaxError { line, problem };
        let Some(bytes) = self.source.line(prompt).map_err(error)? else {
            self.ended = true;
            return Ok(None);
        };
        self.last_line = line;
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or(error(Problem::NotText))?;
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\r');
        if text.contains('\r') {
            let (syntax, advice) = ("a lone carriage return", "end lines with LF or CRLF");
            return Err(error(Problem::Unsupported { syntax, advice }));
        }
        Ok(Some(text.into()))
    }

    /// Appends the source's next line, if it has one.
    pub fn extend(&mut self) -> Parsed<bool> {
        let Some(line) = self.take_line()? else { return Ok(false) };
        self.text += &line;
        self.text.push('\n');
        self.line = self.last_line;
        Ok(true)
    }

    /// What is left of the current line. It never asks the source.
    pub fn rest(&self) -> &str {
        &self.text[self.offset..]
    }

    /// The next character, which after a line feed takes a new line.
    pub fn peek(&mut self) -> Parsed<Option<char>> {
        if self.rest().is_empty() {
            self.extend()?;
        }
        Ok(self.rest().chars().next())
    }

    pub fn take(&mut self) -> Parsed<Option<char>> {
        Ok(self.peek()?.inspect(|c| self.offset += c.len_utf8()))
    }

    /// Takes the start of [`Self::rest`] that `part` picks.
    pub fn take_part(&mut self, part: impl FnOnce(&str) -> &str) -> String {
        let taken = String::from(part(self.rest()));
        self.offset += taken.len();
        taken
    }

    /// Steps over `expected` if the current line goes on with it.
    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        self.offset += if found { expected.len() } else { 0 };
        found
    }

    /// Steps over blanks, escaped line feeds and a comment, but not over the end of a line.
    pub fn skip_blanks(&mut self) -> Parsed<()> {
        while self.peek()?.is_some() && (self.eat(" ") || self.eat("\t") || self.eat("\\\n")) {}
        if self.rest().starts_with('#') {
            self.offset += self.rest().find('\n').unwrap_or(self.rest().len());
        }
        Ok(())
    }

    /// Steps over blanks, comments and empty lines.
    pub fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks()?;
        while self.eat("\n") {
            self.skip_blanks()?;
        }
        Ok(())
    }

    /// The operator, line feed or raw word that comes next. It is empty at the end of the input.
    pub fn token(&self) -> &str {
        let rest = self.rest();
        match rest.find(ends_word) {
            Some(0) => OPERATORS.into_iter().find(|op| rest.starts_with(op)).unwrap_or(&rest[..1]),
            end => &rest[..end.unwrap_or(rest.len())],
        }
    }

    /// Steps over the next token if it is `expected`.
    pub fn eat_token(&mut self, expected: &str) -> bool {
        self.token() == expected && self.eat(expected)
    }

    /// The error for the next token, where `expected` should be.
    pub fn unexpected(&self, expected: &str) -> SyntaxError {
        let found = match self.token() {
            "" => "the end of the input".into(),
            "\n" => "the end of the line".into(),
            " " | "\t" => "a blank".into(),
            token => format!("`{}`", &token[..token.floor_char_boundary(40)]),
        };
        self.error(Problem::Unexpected { found, expected: expected.into() })
    }

    pub fn mark(&self) -> Mark {
        Mark(self.offset)
    }

    pub fn since(&self, mark: Mark) -> &str {
        &self.text[mark.0..self.offset]
    }
}
