//! The 80-bit floats of x86, in which Redis computes `INCRBYFLOAT`. Their eleven more bits are why
//! 0.1 and 0.2 make 0.3 there.

use alloc::format;
use alloc::string::String;

use super::natural::Natural;

const MAX_TEXT_BYTES: usize = 5 << 10;
/// The exponents of a finite number's lowest bit.
const LEAST_EXPONENT: i32 = -16445;
const MOST_EXPONENT: i32 = 16320;
/// No text has enough digits to bring a larger exponent back into range.
const HOPELESS_EXPONENT: i32 = 40_000;
/// A number with this many decimal places, on either side of the point, is out of range.
const HOPELESS_DIGITS: i32 = 5000;
const DECIMALS: u32 = 17;

/// `mantissa` times two to the `exponent`. An exponent above the most stands for infinity.
#[derive(Clone, Copy)]
pub struct Extended {
    negative: bool,
    mantissa: u64,
    exponent: i32,
}

impl Extended {
    pub const ZERO: Self = Self { negative: false, mantissa: 0, exponent: LEAST_EXPONENT };

    /// As C's `strtold`, for a number in range with nothing around it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|_| text.len() < MAX_TEXT_BYTES)?;
        let text = text.to_ascii_lowercase();
        let (negative, text) = split_sign(&text);
        if matches!(text, "inf" | "infinity") {
            return Some(Self { negative, mantissa: 1 << 63, exponent: MOST_EXPONENT + 1 });
        }
        let (radix, mark, text) =
            text.strip_prefix("0x").map_or((10, 'e', text), |text| (16, 'p', text));
        let (digits, exponent) = text.split_once(mark).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent = parse_exponent(exponent).filter(|_| whole.len() + fraction.len() > 0)?;
        let mut number = Natural::default();
        for digit in whole.chars().chain(fraction.chars()) {
            number.multiply_add(radix.into(), digit.to_digit(radix)?.into());
        }
        if number.bits() == 0 {
            return Some(Self { negative, ..Self::ZERO });
        }
        let (mut twos, mut inexact) = (exponent - 4 * fraction.len() as i32, false);
        if radix == 10 {
            let tens = exponent - fraction.len() as i32;
            if (tens + number.bits() as i32 * 3 / 10).abs() > HOPELESS_DIGITS {
                return None;
            }
            // Four bits for each decimal place, so that the quotient keeps enough of them.
            twos = 4 * tens.min(0) - 128;
            number.shift_left(twos.unsigned_abs());
            inexact = number.scale(tens);
        }
        let (top, below, lost) = number.top();
        let number = Self::rounded(negative, top | u128::from(inexact || lost), twos + below);
        (number.is_finite() && !number.is_zero()).then_some(number)
    }

    pub fn is_zero(self) -> bool {
        self.mantissa == 0
    }

    pub fn is_finite(self) -> bool {
        self.exponent <= MOST_EXPONENT
    }

    /// `None` unless the sum is finite.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let size = |number: Self| (number.exponent, number.mantissa);
        let (large, small) = if size(self) < size(other) { (other, self) } else { (self, other) };
        let widen = |number: Self| u128::from(number.mantissa) << 63;
        let gap = large.exponent.abs_diff(small.exponent).min(127);
        let aligned = widen(small) >> gap;
        let aligned = aligned | u128::from(aligned << gap != widen(small));
        let sum = match large.negative == small.negative {
            true => widen(large) + aligned,
            false => widen(large) - aligned,
        };
        let sum = Self::rounded(large.negative, sum, large.exponent - 63);
        (large.is_finite() && sum.is_finite()).then_some(sum)
    }

    pub fn to_double(self) -> f64 {
        // Scaling in two steps reaches the subnormal numbers, and infinity.
        let power =
            |exponent: i32| f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52);
        let half = self.exponent / 2;
        let size = self.mantissa as f64 * power(half) * power(self.exponent - half);
        if self.negative { -size } else { size }
    }

    /// With 17 decimals, less any zeros at the end. It must be finite.
    pub fn format(self) -> String {
        let unit = 10_u128.pow(DECIMALS);
        let size = if let Ok(shift) = u32::try_from(self.exponent) {
            let mut number = Natural::new(self.mantissa);
            number.shift_left(shift);
            number.decimal()
        } else {
            let scaled = shift_rounding(u128::from(self.mantissa) * unit, -self.exponent);
            let text = format!("{}.{:017}", scaled / unit, scaled % unit);
            text.trim_end_matches('0').trim_end_matches('.').into()
        };
        if self.negative && size != "0" { format!("-{size}") } else { size }
    }

    /// The nearest to `size` times two to the `exponent`.
    fn rounded(negative: bool, size: u128, exponent: i32) -> Self {
        if size == 0 {
            return Self::ZERO;
        }
        let shift = (64 - size.leading_zeros() as i32).max(LEAST_EXPONENT - exponent);
        let size = if shift > 0 { shift_rounding(size, shift) } else { size << -shift };
        let carry = (size >> 64) as i32;
        Self { negative, mantissa: (size >> carry) as u64, exponent: exponent + shift + carry }
    }
}

/// Divides by a positive power of two. A tie goes to the even number.
fn shift_rounding(number: u128, shift: i32) -> u128 {
    let Some(half) = 1_u128.checked_shl(shift as u32 - 1) else { return 0 };
    let (quotient, rest) = (number.unbounded_shr(shift as u32), number & (half - 1 + half));
    quotient + u128::from(rest > half || rest == half && quotient % 2 == 1)
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn parse_exponent(text: &str) -> Option<i32> {
    let (negative, digits) = split_sign(text);
    let size = digits.chars().try_fold(0, |size, digit| {
        Some((size * 10 + digit.to_digit(10)? as i32).min(HOPELESS_EXPONENT))
    });
    size.filter(|_| !digits.is_empty()).map(|size| if negative { -size } else { size })
}
