//! Patterns with `*`, `?` and `[...]`. They match characters, not bytes.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::str::Chars;

type Class = fn(char) -> bool;

const CLASSES: [(&str, Class); 12] = [
    ("[:alnum:]", char::is_alphanumeric),
    ("[:alpha:]", char::is_alphabetic),
    ("[:blank:]", |c| c == ' ' || c == '\t'),
    ("[:cntrl:]", char::is_control),
    ("[:digit:]", |c| c.is_ascii_digit()),
    ("[:graph:]", |c| !c.is_control() && !c.is_whitespace()),
    ("[:lower:]", char::is_lowercase),
    ("[:print:]", |c| !c.is_control()),
    ("[:punct:]", |c| c.is_ascii_punctuation()),
    ("[:space:]", char::is_whitespace),
    ("[:upper:]", char::is_uppercase),
    ("[:xdigit:]", |c| c.is_ascii_hexdigit()),
];

pub struct Pattern(Vec<Token>);

enum Token {
    Literal(char),
    AnyCharacter,
    AnyRun,
    Set { negated: bool, ranges: Vec<RangeInclusive<char>>, classes: Vec<Class> },
}

impl Token {
    fn accepts(&self, c: char) -> bool {
        match self {
            Self::Literal(literal) => *literal == c,
            Self::AnyCharacter | Self::AnyRun => true,
            Self::Set { negated, ranges, classes } => {
                let in_range = ranges.iter().any(|range| range.contains(&c));
                *negated != (in_range || classes.iter().any(|class| class(c)))
            }
        }
    }

    /// Reads what follows a `[`. Without a closing `]` it is no set.
    fn set(mut rest: Chars<'_>) -> Option<(Self, Chars<'_>)> {
        let negated = rest.as_str().starts_with(['!', '^']);
        if negated {
            rest.next();
        }
        let (mut ranges, mut classes) = (Vec::new(), Vec::new());
        loop {
            let text = rest.as_str();
            if let Some(after) = text.strip_prefix(']').filter(|_| ranges.len() + classes.len() > 0)
            {
                return Some((Self::Set { negated, ranges, classes }, after.chars()));
            }
            if let Some((name, class)) = CLASSES.iter().find(|(name, _)| text.starts_with(name)) {
                classes.push(*class);
                rest = text[name.len()..].chars();
                continue;
            }
            let low = unescaped(&mut rest)?;
            let mut high = low;
            if let Some(after) =
                rest.as_str().strip_prefix('-').filter(|after| !after.starts_with(']'))
            {
                rest = after.chars();
                high = unescaped(&mut rest)?;
            }
            ranges.push(low..=high);
        }
    }
}

fn unescaped(rest: &mut Chars) -> Option<char> {
    rest.next().map(|c| if c == '\\' { rest.next().unwrap_or(c) } else { c })
}

impl Pattern {
    /// A backslash makes the next character match only itself.
    pub fn new(text: &str) -> Self {
        let mut tokens = Vec::new();
        let mut rest = text.chars();
        while let Some(c) = rest.next() {
            tokens.push(match c {
                '*' => Token::AnyRun,
                '?' => Token::AnyCharacter,
                '[' if let Some((set, after)) = Token::set(rest.clone()) => {
                    rest = after;
                    set
                }
                '\\' => Token::Literal(rest.next().unwrap_or(c)),
                _ => Token::Literal(c),
            });
        }
        Self(tokens)
    }

    /// The only text that matches, if there are no wildcards.
    pub fn literal(&self) -> Option<String> {
        self.0
            .iter()
            .map(|token| if let Token::Literal(c) = token { Some(*c) } else { None })
            .collect()
    }

    /// Like [`Self::matches`], but only a dot matches the dot that hides a file.
    pub fn matches_file(&self, name: &str) -> bool {
        (!name.starts_with('.') || matches!(self.0.first(), Some(Token::Literal('.'))))
            && self.matches(name)
    }

    pub fn matches(&self, text: &str) -> bool {
        let (mut position, mut rest) = (0, text.chars());
        // Only the last `*` ever needs to take more, so there is no deeper backtracking.
        let mut last_run = None;
        loop {
            let token = self.0.get(position);
            position += 1;
            if let Some(Token::AnyRun) = token {
                if position == self.0.len() {
                    return true;
                }
                last_run = Some((position, rest.clone()));
                continue;
            }
            match (token, rest.next(), &mut last_run) {
                (None, None, _) => return true,
                (Some(token), Some(c), _) if token.accepts(c) => {}
                (_, Some(_), Some((after_run, taken))) => {
                    taken.next();
                    (position, rest) = (*after_run, taken.clone());
                }
                _ => return false,
            }
        }
    }

    /// `text` without its shortest or longest matching prefix or suffix.
    pub fn trim<'a>(&self, text: &'a str, suffix: bool, longest: bool) -> &'a str {
        let mut cuts = (0..=text.len()).filter_map(|at| text.split_at_checked(at));
        let remainder = |(before, after)| {
            if suffix {
                self.matches(after).then_some(before)
            } else {
                self.matches(before).then_some(after)
            }
        };
        if suffix == longest { cuts.find_map(remainder) } else { cuts.rev().find_map(remainder) }
            .unwrap_or(text)
    }
}
