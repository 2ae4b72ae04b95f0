//! Keeps a terminal showing the line being edited, by rewriting only what changed.

use alloc::format;
use alloc::string::String;
use core::cmp::Ordering;

use unicode_width::UnicodeWidthChar;

use crate::columns::visible;

/// A cell, counted from the start of the prompt.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Cell {
    row: usize,
    column: usize,
}

pub struct Screen {
    columns: usize,
    shown: String,
    cursor: Cell,
    /// What the terminal has yet to be sent.
    pub output: String,
}

fn width(c: char) -> usize {
    visible(c).width().unwrap_or(1)
}

/// Whether `c` shares the cell of the character before it, as an accent does.
pub fn is_combining(c: char) -> bool {
    width(c) == 0
}

impl Screen {
    /// Begins on a row of its own. A row's worth of spaces wraps only if earlier output left the
    /// cursor inside one, so that output stays and no row is wasted.
    pub fn new(columns: usize) -> Self {
        let columns = columns.max(2);
        Self {
            columns,
            shown: String::new(),
            cursor: Cell::default(),
            output: " ".repeat(columns) + "\r\x1b[K",
        }
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Shows `text`, with the cursor before its byte `cursor`.
    pub fn show(&mut self, text: String, cursor: usize) {
        if text != self.shown {
            let same =
                text.bytes().zip(self.shown.bytes()).take_while(|(new, old)| new == old).count();
            let mut same = text.floor_char_boundary(same);
            while same > 0
                && [&text, &self.shown].iter().any(|text| text[same..].starts_with(is_combining))
            {
                same = text.floor_char_boundary(same - 1);
            }
            self.move_to(self.end_of(&text[..same]));
            if same < self.shown.len() {
                self.output += "\x1b[J";
            }
            self.write(&text[same..]);
            self.shown = text;
        }
        let (before, after) = self.shown.split_at(cursor);
        self.move_to(self.fit(self.end_of(before), after.chars().next().map_or(1, width)));
    }

    /// Leaves the line as it is, and goes to the start of the row below it.
    pub fn leave(&mut self) {
        self.move_to(self.end_of(&self.shown));
        if self.cursor.column > 0 || self.cursor.row == 0 {
            self.output += "\r\n";
        }
        self.forget();
    }

    pub fn clear(&mut self) {
        self.output += "\x1b[H\x1b[2J";
        self.forget();
    }

    fn forget(&mut self) {
        self.shown.clear();
        self.cursor = Cell::default();
    }

    /// Where a character of `width` cells goes, if `cell` is the first free one.
    fn fit(&self, cell: Cell, width: usize) -> Cell {
        if cell.column + width > self.columns {
            Cell { row: cell.row + 1, column: 0 }
        } else {
            cell
        }
    }

    fn after(&self, cell: Cell, c: char) -> Cell {
        let start = self.fit(cell, width(c));
        Cell { column: start.column + width(c), ..start }
    }

    fn end_of(&self, text: &str) -> Cell {
        self.fit(text.chars().fold(Cell::default(), |cell, c| self.after(cell, c)), 1)
    }

    fn write(&mut self, text: &str) {
        for c in text.chars() {
            self.output.push(visible(c));
            self.cursor = self.after(self.cursor, c);
        }
        // After filling a row, a terminal wraps only when the next character comes.
        if self.cursor.column == self.columns {
            self.output += " \r";
            self.cursor = self.fit(self.cursor, 1);
        }
    }

    fn move_to(&mut self, cell: Cell) {
        let moves =
            [(self.cursor.row, cell.row, 'A', 'B'), (self.cursor.column, cell.column, 'D', 'C')];
        for (from, to, back, forth) in moves {
            match to.cmp(&from) {
                Ordering::Less => self.output += &format!("\x1b[{}{back}", from - to),
                Ordering::Greater => self.output += &format!("\x1b[{}{forth}", to - from),
                Ordering::Equal => {}
            }
        }
        self.cursor = cell;
    }
}
