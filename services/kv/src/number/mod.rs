//! Numbers as Redis reads and writes them.

mod extended;
mod natural;

use core::fmt::{self, Write};
use core::ops::Deref;

pub use extended::Extended;

/// The text of a number.
pub struct Digits {
    bytes: [u8; 32],
    start: usize,
    end: usize,
}

impl Digits {
    const EMPTY: Self = Self { bytes: [0; 32], start: 0, end: 0 };

    pub fn of(number: i64) -> Self {
        let mut digits = Self { start: 32, end: 32, ..Self::EMPTY };
        let mut prepend = |byte| {
            digits.start -= 1;
            digits.bytes[digits.start] = byte;
        };
        let mut rest = number.unsigned_abs();
        loop {
            prepend(b'0' + (rest % 10) as u8);
            rest /= 10;
            if rest == 0 {
                break;
            }
        }
        if number < 0 {
            prepend(b'-');
        }
        digits
    }

    fn formatted(text: fmt::Arguments) -> Self {
        let mut digits = Self::EMPTY;
        digits.write_fmt(text).expect("17 digits and an exponent fit");
        digits
    }

    fn as_str(&self) -> &str {
        str::from_utf8(self).expect("digits are ASCII")
    }
}

impl Deref for Digits {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }
}

impl Write for Digits {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let place = self.bytes.get_mut(self.end..self.end + text.len()).ok_or(fmt::Error)?;
        place.copy_from_slice(text.as_bytes());
        self.end += text.len();
        Ok(())
    }
}

/// As C's `isspace`.
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Takes only an integer's one plain spelling: no plus sign, no leading zero and no `-0`.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        b"0" => return Some(0),
        [b'-', b'1'..=b'9', ..] => (true, &text[1..]),
        [b'1'..=b'9', ..] => (false, text),
        _ => return None,
    };
    let size = digits.iter().try_fold(0_u64, |size, &digit| {
        size.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })?;
    if negative { 0_i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
}

/// As C's `strtod` when it reads to the end, but for NaN. Also tells whether the number is in range.
pub fn scan_double(text: &[u8]) -> Option<(f64, bool)> {
    if text.is_empty() {
        return Some((0.0, true));
    }
    let text = &text[text.iter().position(|&byte| !is_space(byte))?..];
    let Ok(number) = str::from_utf8(text).ok()?.parse::<f64>() else {
        let exact = Extended::parse(text)?;
        let number = exact.to_double();
        return Some((number, number.is_finite() && (number != 0.0 || exact.is_zero())));
    };
    let mut digits = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_lost = number == 0.0 || number.is_infinite();
    let in_range = !(is_lost && digits.any(|digit| matches!(digit, b'1'..=b'9')));
    (!number.is_nan()).then_some((number, in_range))
}

/// A number in range, with nothing around it.
pub fn parse_double(text: &[u8]) -> Option<f64> {
    text.first().filter(|&&first| !is_space(first))?;
    scan_double(text).filter(|&(_, in_range)| in_range).map(|(number, _)| number)
}

/// As C's `%.17g`.
pub fn format_double(number: f64) -> Digits {
    let whole = number as i64;
    if (whole as f64).to_bits() == number.to_bits() && whole.unsigned_abs() < 10_u64.pow(17) {
        return Digits::of(whole);
    }
    let scientific = Digits::formatted(format_args!("{number:.16e}"));
    let Some((digits, exponent)) = scientific.as_str().split_once('e') else { return scientific };
    let trim = |digits| str::trim_end_matches(digits, '0').trim_end_matches('.');
    match exponent.parse::<i32>().unwrap_or(0) {
        exponent @ -4..16 => {
            let decimals = (16 - exponent) as usize;
            let fixed = Digits::formatted(format_args!("{number:.decimals$}"));
            Digits { end: trim(fixed.as_str()).len(), ..fixed }
        }
        exponent => Digits::formatted(format_args!("{}e{exponent:+03}", trim(digits))),
    }
}
