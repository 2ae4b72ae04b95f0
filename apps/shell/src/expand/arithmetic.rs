//! `$((...))`: C's integer operators on 64 bits, wrapping on overflow.

use alloc::string::{String, ToString};
use core::fmt;

use crate::state::State;
use crate::syntax::{MAX_NESTING, leading_name};

/// `None` is a division by zero.
type Operation = fn(i64, i64) -> Option<i64>;

/// Each operator with its precedence. One that begins with another comes before that.
const OPERATORS: [(&str, u8, Operation); 18] = [
    ("||", 1, |a, b| Some((a != 0 || b != 0).into())),
    ("&&", 2, |a, b| Some((a != 0 && b != 0).into())),
    ("|", 3, |a, b| Some(a | b)),
    ("^", 4, |a, b| Some(a ^ b)),
    ("&", 5, |a, b| Some(a & b)),
    ("==", 6, |a, b| Some((a == b).into())),
    ("!=", 6, |a, b| Some((a != b).into())),
    ("<<", 8, |a, b| Some(a.wrapping_shl(b as u32))),
    (">>", 8, |a, b| Some(a.wrapping_shr(b as u32))),
    ("<=", 7, |a, b| Some((a <= b).into())),
    (">=", 7, |a, b| Some((a >= b).into())),
    ("<", 7, |a, b| Some((a < b).into())),
    (">", 7, |a, b| Some((a > b).into())),
    ("+", 9, |a, b| Some(a.wrapping_add(b))),
    ("-", 9, |a, b| Some(a.wrapping_sub(b))),
    ("*", 10, |a, b| Some(a.wrapping_mul(b))),
    ("/", 10, |a, b| (b != 0).then(|| a.wrapping_div(b))),
    ("%", 10, |a, b| (b != 0).then(|| a.wrapping_rem(b))),
];

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Expected(&'static str),
    NotANumber(String),
    DivisionByZero,
    Increment,
    TooDeep,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Expected(what) => write!(f, "expected {what}"),
            Self::NotANumber(text) => write!(f, "`{text}` is not a 64-bit integer"),
            Self::DivisionByZero => f.write_str("division by zero"),
            Self::Increment => f.write_str("`++` and `--` are not supported; write `NAME += 1`"),
            Self::TooDeep => write!(f, "nested more than {MAX_NESTING} deep"),
        }
    }
}

pub fn evaluate(expression: &str, state: &mut State) -> Result<i64, Error> {
    let mut evaluator = Evaluator { rest: expression.trim_start(), state, live: true, depth: 0 };
    let value = evaluator.expression()?;
    if evaluator.rest.is_empty() { Ok(value) } else { Err(Error::Expected("an operator")) }
}

struct Evaluator<'a> {
    /// Never starts with white space.
    rest: &'a str,
    state: &'a mut State,
    /// False in an operand that `&&`, `||` or `?:` skips: it assigns nothing and cannot fail.
    live: bool,
    depth: usize,
}

impl Evaluator<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expect(&mut self, token: &str, shown: &'static str) -> Result<(), Error> {
        self.eat(token).then_some(()).ok_or(Error::Expected(shown))
    }

    /// Runs `rule` one level deeper, for its value only if that is `needed`.
    fn operand(
        &mut self,
        needed: bool,
        rule: impl FnOnce(&mut Self) -> Result<i64, Error>,
    ) -> Result<i64, Error> {
        if self.depth == MAX_NESTING {
            return Err(Error::TooDeep);
        }
        let outer = (self.live, self.depth);
        (self.live, self.depth) = (self.live && needed, self.depth + 1);
        let value = rule(self);
        (self.live, self.depth) = outer;
        value
    }

    fn apply(&self, operation: Operation, left: i64, right: i64) -> Result<i64, Error> {
        if self.live { operation(left, right).ok_or(Error::DivisionByZero) } else { Ok(0) }
    }

    fn expression(&mut self) -> Result<i64, Error> {
        if let Some(value) = self.assignment()? {
            return Ok(value);
        }
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let if_true = self.operand(condition != 0, Self::expression)?;
        self.expect(":", "`:`")?;
        let if_false = self.operand(condition == 0, Self::expression)?;
        Ok(if condition != 0 { if_true } else { if_false })
    }

    /// `name = value`, or `name += value` and the like.
    fn assignment(&mut self) -> Result<Option<i64>, Error> {
        let name = leading_name(self.rest);
        let after_name = self.rest[name.len()..].trim_start();
        let operator = OPERATORS.iter().find(|(sign, ..)| after_name.starts_with(sign));
        let value = after_name[operator.map_or(0, |(sign, ..)| sign.len())..].strip_prefix('=');
        let Some(value) = value.filter(|_| !name.is_empty()) else { return Ok(None) };
        self.rest = value.trim_start();
        let mut value = self.operand(true, Self::expression)?;
        if let Some(&(_, _, operation)) = operator {
            value = self.apply(operation, self.variable(name)?, value)?;
        }
        if self.live {
            self.state.set(name, value.to_string());
        }
        Ok(Some(value))
    }

    /// Operands joined by operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Result<i64, Error> {
        let mut left = self.unary()?;
        while let Some(&(sign, precedence, operation)) =
            OPERATORS.iter().find(|(sign, ..)| self.rest.starts_with(sign))
            && precedence > floor
        {
            self.eat(sign);
            let needed = !matches!((sign, left != 0), ("||", true) | ("&&", false));
            let right = self.operand(needed, |this| this.binary(precedence))?;
            left = self.apply(operation, left, right)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<i64, Error> {
        let steps = |text: &str| text.starts_with("++") || text.starts_with("--");
        let name = leading_name(self.rest);
        if steps(&self.rest[name.len()..])
            && (!name.is_empty() || !leading_name(&self.rest[2..]).is_empty())
        {
            return Err(Error::Increment);
        }
        if self.eat("(") {
            let value = self.operand(true, Self::expression)?;
            self.expect(")", "`)`").map(|()| value)
        } else if self.eat("-") {
            self.operand(true, Self::unary).map(i64::wrapping_neg)
        } else if self.eat("+") {
            self.operand(true, Self::unary)
        } else if self.eat("!") {
            self.operand(true, Self::unary).map(|value| (value == 0).into())
        } else if self.eat("~") {
            self.operand(true, Self::unary).map(|value| !value)
        } else if !name.is_empty() {
            self.eat(name);
            self.variable(name)
        } else {
            let digits = self.rest.split(|c: char| !c.is_alphanumeric() && c != '.').next();
            let digits =
                digits.filter(|digits| !digits.is_empty()).ok_or(Error::Expected("a number"))?;
            self.eat(digits);
            number(digits)
        }
    }

    fn variable(&self, name: &str) -> Result<i64, Error> {
        match self.state.get(name).map(str::trim) {
            Some(value) if self.live && !value.is_empty() => number(value),
            _ => Ok(0),
        }
    }
}

fn number(text: &str) -> Result<i64, Error> {
    integer(text).ok_or_else(|| Error::NotANumber(text.into()))
}

/// Reads a decimal, hexadecimal (`0x`) or octal (`0`) integer.
pub fn integer(text: &str) -> Option<i64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => i64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
