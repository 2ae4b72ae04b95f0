//! Turns words into the arguments of a command, in POSIX's order: parameters, commands and
//! arithmetic, then field splitting, then file names.

mod arithmetic;
mod fields;
mod glob;
mod pattern;
#[cfg(test)]
mod tests;

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

pub use arithmetic::integer;
pub use fields::split_line;
use fields::{Fields, Origin};
pub use pattern::Pattern;

use crate::stack;
use crate::state::State;
use crate::syntax::{Fallback, List, Modifier, Part, Word, is_name, leading_name};

/// The file system, as far as patterns and completion see it.
pub trait Files {
    /// The names in a directory, in any order, or none if it cannot be read.
    fn names(&self, directory: &str) -> Vec<String>;
    /// Whether the name is there, even as a dangling link.
    fn exists(&self, path: &str) -> bool;
    fn is_directory(&self, path: &str) -> bool;
}

/// The shell, as far as expansion needs it.
pub trait Host {
    type Stop;

    fn state(&mut self) -> &mut State;
    fn files(&self) -> &dyn Files;
    /// Runs the commands of `$(...)` and returns their output.
    fn output_of(&mut self, list: &List) -> Result<String, Self::Stop>;
    /// Reports why a word cannot be expanded.
    fn refuse(&mut self, message: String) -> Self::Stop;
}

/// Expands words into any number of fields each.
pub fn fields<H: Host>(host: &mut H, words: &[Word]) -> Result<Vec<String>, H::Stop> {
    let declaration = matches!(words.first().and_then(Word::bare), Some("export" | "local"));
    let mut expanded = Vec::new();
    for word in words {
        if declaration && is_assignment(word) {
            expanded.push(text(host, word)?);
            continue;
        }
        let fields = Fields::split_at(host.state().separators());
        for field in Expansion::run(host, word, fields)?.finish() {
            let paths = field.pattern().map(|pattern| glob::paths(host.files(), &pattern));
            match paths.filter(|paths| !paths.is_empty()) {
                Some(paths) => expanded.extend(paths),
                None => expanded.push(field.text),
            }
        }
    }
    Ok(expanded)
}

/// Expands a word that stays whole, such as the value in an assignment.
pub fn text<H: Host>(host: &mut H, word: &Word) -> Result<String, H::Stop> {
    Ok(Expansion::run(host, word, Fields::whole())?.into_whole().text)
}

/// Expands a word into a pattern, in which what was quoted matches only itself.
pub fn pattern<H: Host>(host: &mut H, word: &Word) -> Result<Pattern, H::Stop> {
    Ok(Pattern::new(&Expansion::run(host, word, Fields::whole())?.into_whole().escaped()))
}

fn is_assignment(word: &Word) -> bool {
    matches!(word.0.first(), Some(Part::Bare(text)) if text[leading_name(text).len()..].starts_with('='))
}

struct Expansion<'a, H> {
    host: &'a mut H,
    fields: Fields,
}

impl<H: Host> Expansion<'_, H> {
    fn run(host: &mut H, word: &Word, fields: Fields) -> Result<Fields, H::Stop> {
        let mut expansion = Expansion { host, fields };
        expansion.word(word, Origin::Typed)?;
        Ok(expansion.fields)
    }

    /// `origin` is that of the word's bare text.
    fn word(&mut self, word: &Word, origin: Origin) -> Result<(), H::Stop> {
        if !stack::has_room() {
            return Err(self.host.refuse(stack::EXHAUSTED.into()));
        }
        let results = if origin == Origin::Quoted { Origin::Quoted } else { Origin::Expanded };
        for part in &word.0 {
            match part {
                Part::Bare(text) => self.fields.push(text, origin),
                Part::Quoted(text) => self.fields.push(text, Origin::Quoted),
                Part::DoubleQuoted(inner) if inner.0.is_empty() => {
                    self.fields.push("", Origin::Quoted)
                }
                Part::DoubleQuoted(inner) => self.word(inner, Origin::Quoted)?,
                Part::Home => {
                    self.fields.push(self.host.state().home(), Origin::Quoted);
                }
                Part::Parameter { name, modifier: None } => self.parameter(name, results)?,
                Part::Parameter { name, modifier: Some(modified) } => {
                    self.modified(name, modified.0, &modified.1, results)?;
                }
                Part::Length(name) => {
                    let length = self.value(name)?.chars().count();
                    self.fields.push(&length.to_string(), results);
                }
                Part::Substitution(list) => {
                    let output = self.host.output_of(list)?;
                    self.fields.push(output.trim_end_matches('\n'), results);
                }
                Part::Arithmetic(expression) => {
                    let expression = text(self.host, expression)?;
                    let value = arithmetic::evaluate(&expression, self.host.state())
                        .map_err(|error| self.host.refuse(format!("$(({expression})): {error}")))?;
                    self.fields.push(&value.to_string(), results);
                }
            }
        }
        Ok(())
    }

    fn value(&mut self, name: &str) -> Result<String, H::Stop> {
        let state = self.host.state();
        match state.parameter(name) {
            None if state.options.unset_is_error => {
                Err(self.host.refuse(format!("{name}: not set")))
            }
            value => Ok(value.unwrap_or_default()),
        }
    }

    fn parameter(&mut self, name: &str, origin: Origin) -> Result<(), H::Stop> {
        if self.fields.splits() && (name == "@" || name == "*" && origin != Origin::Quoted) {
            for (position, argument) in self.host.state().arguments.iter().enumerate() {
                if position > 0 {
                    self.fields.end_field();
                }
                self.fields.push(argument, origin);
            }
        } else {
            let value = self.value(name)?;
            self.fields.push(&value, origin);
        }
        Ok(())
    }

    fn modified(
        &mut self,
        name: &str,
        modifier: Modifier,
        operand: &Word,
        origin: Origin,
    ) -> Result<(), H::Stop> {
        let (fallback, or_empty) = match modifier {
            Modifier::IfUnset { fallback, or_empty } => (fallback, or_empty),
            Modifier::Trim { suffix, longest } => {
                let value = self.value(name)?;
                self.fields
                    .push(pattern(self.host, operand)?.trim(&value, suffix, longest), origin);
                return Ok(());
            }
        };
        // In quotes, even nothing is a field.
        self.fields.push("", origin);
        let set =
            self.host.state().parameter(name).is_some_and(|value| !(or_empty && value.is_empty()));
        match (fallback, set) {
            (Fallback::Use, false) | (Fallback::Replace, true) => self.word(operand, origin),
            (Fallback::Replace, false) => Ok(()),
            (_, true) => self.parameter(name, origin),
            (Fallback::Assign, false) if is_name(name) => {
                let value = text(self.host, operand)?;
                self.host.state().set(name, value);
                self.parameter(name, origin)
            }
            (Fallback::Assign, false) => {
                Err(self.host.refuse(format!("{name}: cannot be assigned")))
            }
            (Fallback::Fail, false) => {
                let message = text(self.host, operand)?;
                let message = if message.is_empty() { "not set" } else { &message };
                Err(self.host.refuse(format!("{name}: {message}")))
            }
        }
    }
}
