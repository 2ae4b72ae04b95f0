//! Words: quotes, escapes and the expansions that begin with `$`.

use alloc::boxed::Box;
use alloc::string::String;

use super::parser::Opening;
use super::*;

/// Parameters whose name is one sign.
const SIGNS: [char; 7] = ['?', '!', '#', '@', '*', '$', '-'];

/// What a run of characters stands in. That decides where it ends and what quotes mean.
#[derive(Clone, Copy)]
pub(super) enum Context {
    Word,
    DoubleQuotes(Opening),
    HereDocument,
    /// The word in `${name-word}`.
    Operand {
        opening: Opening,
        quoted: bool,
    },
    Arithmetic(Opening),
}

impl Context {
    /// Whether single quotes, and most backslashes, are ordinary characters.
    fn quoted(self) -> bool {
        !matches!(self, Self::Word | Self::Operand { quoted: false, .. })
    }

    fn escapes(self, c: char) -> bool {
        match (self, c) {
            (Self::HereDocument, '"') => false,
            (Self::Operand { .. }, '}') | (_, '$' | '`' | '\\' | '"') => true,
            _ => !self.quoted(),
        }
    }
}

impl Word {
    fn push_bare(&mut self, c: char) {
        match self.0.last_mut() {
            Some(Part::Bare(text)) => text.push(c),
            _ => self.0.push(Part::Bare(c.into())),
        }
    }
}

impl Parser<'_> {
    pub(super) fn at_word(&self) -> bool {
        self.cursor.rest().starts_with(|c| !ends_word(c))
    }

    pub(super) fn required_word(&mut self, expected: &str) -> Parsed<Word> {
        self.cursor.skip_blanks()?;
        if self.at_word() { self.word() } else { Err(self.cursor.unexpected(expected)) }
    }

    pub(super) fn word(&mut self) -> Parsed<Word> {
        let after_tilde = self.cursor.rest().strip_prefix('~');
        let home = after_tilde.is_some_and(|rest| rest.starts_with(|c| c == '/' || ends_word(c)));
        if home {
            self.cursor.eat("~");
        }
        let mut word = self.parts(Context::Word)?;
        if home {
            word.0.insert(0, Part::Home);
        }
        Ok(word)
    }

    /// Reads to the end of `context`, and over its closing token if it has one.
    pub(super) fn parts(&mut self, context: Context) -> Parsed<Word> {
        let mut word = Word::default();
        let mut open_parentheses = 0_usize;
        loop {
            if matches!(context, Context::Word) && self.cursor.peek()?.is_some_and(ends_word) {
                return Ok(word);
            }
            match (self.cursor.take()?, context) {
                (None, Context::Word | Context::HereDocument)
                | (Some('"'), Context::DoubleQuotes(_))
                | (Some('}'), Context::Operand { .. }) => return Ok(word),
                (
                    None,
                    Context::DoubleQuotes(opening)
                    | Context::Operand { opening, .. }
                    | Context::Arithmetic(opening),
                ) => return Err(opening.unclosed()),
                (Some(')'), Context::Arithmetic(opening)) if open_parentheses == 0 => {
                    return self.expect(")", opening).map(|()| word);
                }
                (Some(c @ ('(' | ')')), Context::Arithmetic(_)) => {
                    open_parentheses =
                        if c == '(' { open_parentheses + 1 } else { open_parentheses - 1 };
                    word.push_bare(c);
                }
                (Some(c), _) => match self.special(c, context)? {
                    Some(part) => word.0.push(part),
                    None if c == '\\' && self.cursor.eat("\n") => {}
                    None => word.push_bare(c),
                },
            }
        }
    }

    /// The part that begins with `c`, which was just taken, unless `c` stands for itself.
    fn special(&mut self, c: char, context: Context) -> Parsed<Option<Part>> {
        Ok(match c {
            '\\' if self.cursor.rest().starts_with(|c| c != '\n' && context.escapes(c)) => {
                self.cursor.take()?.map(|escaped| Part::Quoted(escaped.into()))
            }
            '\'' if !context.quoted() => Some(self.single_quotes()?),
            '"' if !matches!(context, Context::HereDocument) => {
                let inside = Context::DoubleQuotes(self.opening("\"", "\""));
                Some(Part::DoubleQuoted(self.nested(|parser| parser.parts(inside))?))
            }
            '`' => Some(self.backquotes()?),
            '$' => self.nested(|parser| parser.dollar(context))?,
            _ => None,
        })
    }

    fn single_quotes(&mut self) -> Parsed<Part> {
        let opening = self.opening("'", "'");
        let mut text = String::new();
        loop {
            match self.cursor.take()?.ok_or_else(|| opening.unclosed())? {
                '\'' => return Ok(Part::Quoted(text)),
                c => text.push(c),
            }
        }
    }

    fn backquotes(&mut self) -> Parsed<Part> {
        let opening = self.opening("`", "`");
        let before = self.cursor.line().previous();
        let mut text = String::new();
        loop {
            match self.cursor.take()?.ok_or_else(|| opening.unclosed())? {
                '`' => break,
                '\\' if self.cursor.rest().starts_with(['$', '`', '\\']) => {
                    text.extend(self.cursor.take()?);
                }
                c => text.push(c),
            }
        }
        self.embedded(&text, before, |parser| match (parser.list()?, parser.cursor.token()) {
            (list, "") => Ok(Part::Substitution(list)),
            _ => Err(parser.cursor.unexpected("the end of the command")),
        })
    }

    fn dollar(&mut self, context: Context) -> Parsed<Option<Part>> {
        if self.cursor.eat("((") {
            let inside = Context::Arithmetic(self.opening("$((", "))"));
            Ok(Some(Part::Arithmetic(self.parts(inside)?)))
        } else if self.cursor.eat("(") {
            let opening = self.opening("$(", ")");
            let list = self.list()?;
            self.expect(")", opening)?;
            Ok(Some(Part::Substitution(list)))
        } else if self.cursor.eat("{") {
            self.braced_parameter(context).map(Some)
        } else if !context.quoted() && self.cursor.rest().starts_with('\'') {
            Err(self.unsupported("`$'...'`", "write `\"$(printf '...')\"`"))
        } else {
            let name = self.cursor.take_part(|rest| parameter_name(rest, 1));
            Ok((!name.is_empty()).then_some(Part::Parameter { name, modifier: None }))
        }
    }

    fn braced_parameter(&mut self, context: Context) -> Parsed<Part> {
        let opening = self.opening("${", "}");
        let length = !self.cursor.rest().starts_with("#}") && self.cursor.eat("#");
        let name = self.cursor.take_part(|rest| parameter_name(rest, usize::MAX));
        if name.is_empty() {
            return Err(self.cursor.unexpected("a variable's name after `${`"));
        }
        if self.cursor.eat("}") {
            return Ok(if length {
                Part::Length(name)
            } else {
                Part::Parameter { name, modifier: None }
            });
        }
        if self.cursor.rest() == "\n" {
            return Err(opening.unclosed());
        }
        let Some(modifier) = self.modifier().filter(|_| !length) else {
            let advice = "after the name may come -, =, ?, +, :-, :=, :?, :+, #, ##, % or %%";
            return Err(self.unsupported("this form of `${...}`", advice));
        };
        // A pattern keeps its meaning inside double quotes.
        let quoted = context.quoted() && !matches!(modifier, Modifier::Trim { .. });
        let operand = self.parts(Context::Operand { opening, quoted })?;
        Ok(Part::Parameter { name, modifier: Some(Box::new((modifier, operand))) })
    }

    fn modifier(&mut self) -> Option<Modifier> {
        for (sign, suffix) in [("#", false), ("%", true)] {
            if self.cursor.eat(sign) {
                return Some(Modifier::Trim { suffix, longest: self.cursor.eat(sign) });
            }
        }
        let or_empty = self.cursor.eat(":");
        let signs = [
            ("-", Fallback::Use),
            ("=", Fallback::Assign),
            ("?", Fallback::Fail),
            ("+", Fallback::Replace),
        ];
        let (_, fallback) = signs.into_iter().find(|(sign, _)| self.cursor.eat(sign))?;
        Some(Modifier::IfUnset { fallback, or_empty })
    }
}

/// The name, sign or number that `text` starts with.
fn parameter_name(text: &str, max_digits: usize) -> &str {
    match text.bytes().take(max_digits).take_while(u8::is_ascii_digit).count() {
        0 if text.starts_with(SIGNS) => &text[..1],
        0 => leading_name(text),
        digits => &text[..digits],
    }
}
