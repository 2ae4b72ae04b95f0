//! Commands that hold other commands.

use alloc::vec;
use alloc::vec::Vec;

use super::parser::Opening;
use super::*;

type Rule = fn(&mut Parser, Opening) -> Parsed<Body>;

/// Each compound command's first and last token, and the rule for what follows the first.
const COMPOUNDS: [(&str, &str, Rule); 7] = [
    ("{", "}", |parser, opening| parser.list_until("}", opening).map(Body::Braces)),
    ("(", ")", |parser, opening| parser.list_until(")", opening).map(Body::Subshell)),
    ("if", "fi", |parser, opening| parser.conditional(opening)),
    ("while", "done", |parser, opening| parser.repetition(false, opening)),
    ("until", "done", |parser, opening| parser.repetition(true, opening)),
    ("for", "done", |parser, opening| parser.iteration(opening)),
    ("case", "esac", |parser, opening| parser.selection(opening)),
];

impl Parser<'_> {
    pub(super) fn at_compound(&self) -> bool {
        COMPOUNDS.iter().any(|(opener, ..)| *opener == self.cursor.token())
    }

    /// A compound command, if one begins here.
    pub(super) fn compound(&mut self) -> Parsed<Option<Body>> {
        let token = self.cursor.token();
        match token {
            "[[" => return Err(self.unsupported("`[[ ]]`", "write `[ ]` or `case`")),
            "function" => return Err(self.unsupported("`function`", "write `NAME() { ...; }`")),
            "(" if self.cursor.rest().starts_with("((") => {
                return Err(self.unsupported("`(( ))`", "write `$(( ))`, or `( (` for subshells"));
            }
            _ => {}
        }
        let Some(&(opener, closer, rule)) = COMPOUNDS.iter().find(|entry| entry.0 == token) else {
            return Ok(None);
        };
        let opening = self.opening(opener, closer);
        self.cursor.eat(opener);
        self.nested(|parser| rule(parser, opening)).map(Some)
    }

    /// What follows the name in `name() body`.
    pub(super) fn function(&mut self, name: &Word) -> Parsed<Body> {
        let name = name.bare().filter(|name| !name.contains('/'));
        let name = name.ok_or_else(|| self.cursor.unexpected("the end of the command"))?.into();
        let opening = self.opening("(", ")");
        self.cursor.eat("(");
        self.cursor.skip_blanks()?;
        self.expect(")", opening)?;
        self.cursor.skip_lines()?;
        if !self.at_compound() {
            return Err(self.cursor.unexpected("`{`"));
        }
        Ok(Body::Function { name, body: self.command()? })
    }

    /// One or more commands.
    fn commands(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if list.0.is_empty() && !self.cursor.token().is_empty() {
            return Err(self.cursor.unexpected("a command"));
        }
        Ok(list)
    }

    fn list_until(&mut self, closer: &str, opening: Opening) -> Parsed<List> {
        let list = self.commands()?;
        self.expect(closer, opening)?;
        Ok(list)
    }

    fn conditional(&mut self, opening: Opening) -> Parsed<Body> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.cursor.eat_token("elif") {
            branches.push((self.list_until("then", opening)?, self.commands()?));
        }
        let otherwise =
            if self.cursor.eat_token("else") { self.commands()? } else { List::default() };
        self.expect("fi", opening)?;
        Ok(Body::If { branches, otherwise })
    }

    fn repetition(&mut self, until: bool, opening: Opening) -> Parsed<Body> {
        let condition = self.list_until("do", opening)?;
        Ok(Body::Loop { until, condition, body: self.list_until("done", opening)? })
    }

    fn iteration(&mut self, opening: Opening) -> Parsed<Body> {
        self.cursor.skip_blanks()?;
        if self.cursor.rest().starts_with("((") {
            return Err(self.unsupported("`for (( ))`", "count in a `while` loop"));
        }
        if !is_name(self.cursor.token()) {
            return Err(self.cursor.unexpected("a variable's name"));
        }
        let variable = self.cursor.take_part(leading_name);
        self.cursor.skip_lines()?;
        let words = if self.cursor.eat_token("in") { Some(self.words()?) } else { None };
        self.cursor.eat_token(";");
        self.cursor.skip_lines()?;
        self.expect("do", opening)?;
        Ok(Body::For { variable, words, body: self.list_until("done", opening)? })
    }

    fn words(&mut self) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        self.cursor.skip_blanks()?;
        while self.at_word() {
            words.push(self.word()?);
            self.cursor.skip_blanks()?;
        }
        Ok(words)
    }

    fn selection(&mut self, opening: Opening) -> Parsed<Body> {
        let subject = self.required_word("a word")?;
        self.cursor.skip_lines()?;
        self.expect("in", opening)?;
        let mut arms = Vec::new();
        loop {
            self.cursor.skip_lines()?;
            if matches!(self.cursor.token(), "" | "esac") {
                break;
            }
            arms.push((self.patterns(opening)?, self.list()?));
            if !self.cursor.eat_token(";;") {
                break;
            }
        }
        self.expect("esac", opening)?;
        Ok(Body::Case { subject, arms })
    }

    fn patterns(&mut self, opening: Opening) -> Parsed<Vec<Word>> {
        self.cursor.eat("(");
        let mut patterns = vec![];
        while patterns.is_empty() || self.cursor.eat_token("|") {
            patterns.push(self.required_word("a pattern")?);
            self.cursor.skip_blanks()?;
        }
        self.expect(")", opening)?;
        Ok(patterns)
    }
}
