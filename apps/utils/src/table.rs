//! Aligned columns, and sizes for people to read.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Display};

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

pub struct Table<const N: usize> {
    alignment: [Align; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(alignment: [Align; N]) -> Self {
        Self { alignment, rows: Vec::new() }
    }

    pub fn with_headings(columns: [(&str, Align); N]) -> Self {
        let mut table = Self::new(columns.map(|(_, align)| align));
        table.rows.push(columns.map(|(heading, _)| heading.into()));
        table
    }

    pub fn row(&mut self, cells: [&dyn Display; N]) {
        self.rows.push(cells.map(ToString::to_string));
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let widths: [usize; N] = core::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for row in &self.rows {
            for (column, cell) in row.iter().enumerate() {
                let (width, last) = (widths[column], column + 1 == N);
                match self.alignment[column] {
                    Align::Left if last => f.write_str(cell)?,
                    Align::Left => write!(f, "{cell:width$}")?,
                    Align::Right => write!(f, "{cell:>width$}")?,
                }
                f.write_str(if last { "\n" } else { "  " })?;
            }
        }
        Ok(())
    }
}

/// A number of bytes, in the largest unit that it fills, with a tenth where that says more.
pub struct Size(pub u64);

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = self.0.max(1).ilog(1024);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        let tenths = (u128::from(self.0) * 10) >> (10 * power);
        match (tenths / 10, tenths % 10) {
            (whole @ ..100, tenth @ 1..) => write!(f, "{whole}.{tenth} {unit}"),
            (whole, _) => write!(f, "{whole} {unit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_short() {
        let shown = [0, 1023, 4096, 1536, 200 << 20 | 1 << 19, u64::MAX]
            .map(|bytes| Size(bytes).to_string());
        assert_eq!(shown, ["0 B", "1023 B", "4 KiB", "1.5 KiB", "200 MiB", "15.9 EiB"]);
    }
}
