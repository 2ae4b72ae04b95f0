//! Lays names out for a terminal.

use alloc::string::String;
use alloc::vec::Vec;
use core::iter;

use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;

/// What to show for `c`. A control character in a file's name must not act on the terminal.
pub fn visible(c: char) -> char {
    if c.is_control() { '?' } else { c }
}

/// Lists `names` down columns, in as few rows as fit in `width` cells.
pub fn arrange(names: &[impl AsRef<str>], width: usize) -> String {
    let names: Vec<String> =
        names.iter().map(|name| name.as_ref().chars().map(visible).collect()).collect();
    let widths: Vec<usize> = names.iter().map(|name| name.width()).collect();
    let column_widths =
        |rows| widths.chunks(rows).map(|column| column.iter().max().unwrap_or(&0) + GAP);
    let rows = (2..=names.len().min(width / (1 + GAP)))
        .rev()
        .map(|columns| names.len().div_ceil(columns))
        .find(|&rows| column_widths(rows).sum::<usize>() < width + GAP)
        .unwrap_or(names.len());
    let column_widths: Vec<usize> = column_widths(rows.max(1)).collect();

    let mut text = String::new();
    for row in 0..rows {
        let mut padding = 0;
        for (index, column_width) in (row..names.len()).step_by(rows).zip(&column_widths) {
            text.extend(iter::repeat_n(' ', padding));
            text += &names[index];
            padding = column_width - widths[index];
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_run_down_columns_that_fit() {
        let names = ["a", "漢字", "b\x1b", "long-name", "e"];
        assert_eq!(arrange(&names, 80), "a  漢字  b?  long-name  e\n");
        assert_eq!(arrange(&names, 20), "a     b?         e\n漢字  long-name\n");
        assert_eq!(arrange(&names, 4), "a\n漢字\nb?\nlong-name\ne\n");
        assert_eq!(arrange(&[""; 0], 80), "");
    }
}
