//! Sizes as people write them: `4096`, `64K`, `64M`, `1.5 GiB`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

/// A number of bytes. Units are powers of 1024 however they are spelt, as they are for QEMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 4] = [("T", 1 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10)];

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unreadable = || format!("`{text}` is not a size: write it like 64K, 512M or 2G");
        let text = text.trim();
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = text[number.len()..].to_uppercase();
        let scale = match UNITS.iter().find_map(|(u, scale)| Some((unit.strip_prefix(u)?, scale))) {
            Some(("" | "B" | "IB", &scale)) => scale,
            None if matches!(&*unit, "" | "B") => 1,
            _ => return Err(unreadable()),
        };
        let number = number.trim_end();
        if !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' && scale > 1) {
            return Err(unreadable());
        }
        let bytes = number.parse::<f64>().map_err(|_| unreadable())? * scale as f64;
        if bytes > (1u64 << f64::MANTISSA_DIGITS) as f64 {
            return Err(format!("`{text}` is too large"));
        }
        Ok(Self(bytes as u64))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::description::scalar(deserializer)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match UNITS.iter().find(|(_, scale)| self.0 >= *scale) {
            Some((unit, scale)) if self.0.is_multiple_of(*scale) => {
                write!(f, "{} {unit}iB", self.0 / scale)
            }
            Some((unit, scale)) => write!(f, "{:.1} {unit}iB", self.0 as f64 / *scale as f64),
            None => write!(f, "{} bytes", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_read() {
        for text in ["1536M", "1536m", "1536MB", "1536 MiB", "1.5G", " 1572864k ", "1610612736"] {
            assert_eq!(text.parse(), Ok(Size(1536 << 20)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "G", "-1G", "1,5G", "1.5", "1e3", "2X", "2GG", "1.2.3M", "99999999T"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_print_in_the_largest_unit() {
        let printed = [512, 64 << 20, 1536 << 20].map(|bytes| Size(bytes).to_string());
        assert_eq!(printed, ["512 bytes", "64 MiB", "1.5 GiB"]);
    }
}
