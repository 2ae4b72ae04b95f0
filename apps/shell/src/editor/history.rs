//! The lines that the user has entered.

use alloc::collections::VecDeque;
use alloc::string::String;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    lines: VecDeque<String>,
    forgotten: usize,
}

impl History {
    /// How many lines are kept.
    pub const CAPACITY: usize = 1000;

    /// Adds `line`, unless it is blank or repeats the last.
    pub fn add(&mut self, line: &str) {
        if line.trim().is_empty() || self.recent(0) == Some(line) {
            return;
        }
        if self.lines.len() == Self::CAPACITY {
            self.lines.pop_front();
            self.forgotten += 1;
        }
        self.lines.push_back(line.into());
    }

    /// The line that `age` others have followed.
    pub fn recent(&self, age: usize) -> Option<&str> {
        self.lines.iter().nth_back(age).map(String::as_str)
    }

    /// The last `count` lines with their numbers, oldest first.
    pub fn numbered(&self, count: usize) -> impl Iterator<Item = (usize, &String)> {
        (self.forgotten + 1..).zip(&self.lines).skip(self.lines.len().saturating_sub(count))
    }
}
