//! The expressions of `test` and `[`.

use alloc::format;
use alloc::string::String;
use core::cmp::Ordering;

use crate::syntax::MAX_NESTING;

type Comparison = fn(Ordering) -> bool;

const FOR_TEXT: [(&str, Comparison); 5] = [
    ("=", Ordering::is_eq),
    ("==", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    ("<", Ordering::is_lt),
    (">", Ordering::is_gt),
];

const FOR_INTEGERS: [(&str, Comparison); 6] = [
    ("-eq", Ordering::is_eq),
    ("-ne", Ordering::is_ne),
    ("-lt", Ordering::is_lt),
    ("-le", Ordering::is_le),
    ("-gt", Ordering::is_gt),
    ("-ge", Ordering::is_ge),
];

/// Answers an operator such as `-f` for an operand, or gives `None` if there is no such operator.
pub type FileTest<'a> = &'a dyn Fn(&str, &str) -> Option<bool>;

pub fn evaluate(words: &[&str], file_test: FileTest) -> Result<bool, String> {
    if words.is_empty() {
        return Ok(false);
    }
    let mut expression = Expression { rest: words, file_test };
    let value = expression.any(0)?;
    expression.rest.first().map_or(Ok(value), |extra| Err(format!("unexpected argument `{extra}`")))
}

struct Expression<'a> {
    rest: &'a [&'a str],
    file_test: FileTest<'a>,
}

impl Expression<'_> {
    fn eat(&mut self, word: &str) -> bool {
        self.rest.first() == Some(&word) && self.rest.split_off_first().is_some()
    }

    fn any(&mut self, depth: usize) -> Result<bool, String> {
        let mut value = self.all(depth)?;
        while self.eat("-o") {
            value |= self.all(depth)?;
        }
        Ok(value)
    }

    fn all(&mut self, depth: usize) -> Result<bool, String> {
        let mut value = self.primary(depth)?;
        while self.eat("-a") {
            value &= self.primary(depth)?;
        }
        Ok(value)
    }

    /// A comparison comes first, so that its operands may look like operators.
    fn primary(&mut self, depth: usize) -> Result<bool, String> {
        let value;
        (value, self.rest) = match self.rest {
            _ if depth == MAX_NESTING => {
                return Err(format!("nested more than {MAX_NESTING} deep"));
            }
            [] => return Err("the expression is incomplete".into()),
            [left, operator, right, rest @ ..]
                if let Some(value) = compare(left, operator, right) =>
            {
                (value?, rest)
            }
            ["!", _, ..] => {
                self.eat("!");
                (!self.primary(depth + 1)?, self.rest)
            }
            ["(", _, ..] => {
                self.eat("(");
                let value = self.any(depth + 1)?;
                (self.eat(")").then_some(value).ok_or("missing `)`")?, self.rest)
            }
            ["-n", text, rest @ ..] => (!text.is_empty(), rest),
            ["-z", text, rest @ ..] => (text.is_empty(), rest),
            [operator, path, rest @ ..] if let Some(value) = (self.file_test)(operator, path) => {
                (value, rest)
            }
            [operator, _] if operator.starts_with('-') => {
                return Err(format!("`{operator}` needs two operands, or is no operator"));
            }
            [text, rest @ ..] => (!text.is_empty(), rest),
        };
        Ok(value)
    }
}

fn compare(left: &str, operator: &str, right: &str) -> Option<Result<bool, String>> {
    if let Some((_, holds)) = FOR_TEXT.iter().find(|(name, _)| *name == operator) {
        return Some(Ok(holds(left.cmp(right))));
    }
    let (_, holds) = FOR_INTEGERS.iter().find(|(name, _)| *name == operator)?;
    let integer = |text: &str| {
        text.trim().parse::<i64>().map_err(|_| format!("`{text}` is not a 64-bit integer"))
    };
    Some(integer(left).and_then(|left| Ok(holds(left.cmp(&integer(right)?)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `_` stands for an empty word. Only the file `here` exists.
    fn test(line: &str) -> Result<bool, String> {
        let words: Vec<_> = line.split_whitespace().map(|word| word.trim_matches('_')).collect();
        evaluate(&words, &|operator, path| (operator == "-e").then_some(path == "here"))
    }

    #[test]
    fn operands_may_look_like_operators() {
        for line in ["-n", "!", "! _", "! = !", "-z _", "( != )", "-e here", "9 -lt 10", "9 > 10"] {
            assert_eq!(test(line), Ok(true), "{line}");
        }
        for line in ["", "_", "! -n", "-e gone", "! a = a", "a -a _", "( a -o _ ) -a _"] {
            assert_eq!(test(line), Ok(false), "{line}");
        }
        assert_eq!(test("a -o _ -a _"), Ok(true));
    }

    #[test]
    fn a_bad_expression_is_not_merely_false() {
        assert_eq!(test("one -eq 1").unwrap_err(), "`one` is not a 64-bit integer");
        assert_eq!(test("a b").unwrap_err(), "unexpected argument `b`");
        assert_eq!(test("-eq 1").unwrap_err(), "`-eq` needs two operands, or is no operator");
        assert_eq!(test("( a").unwrap_err(), "missing `)`");
        assert_eq!(test(&"( ".repeat(10_000)).unwrap_err(), "nested more than 32 deep");
    }
}
