//! Compiles a file of misused macros, and compares the errors with what its lines expect.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Kit;

const MISUSES: &str = include_str!("../../../libos/macros/misuses.rs");

pub fn check(kit: &Kit) -> Result<()> {
    let mut user = kit.with_git()?;
    user.run("skerry new app misuses")?.exits(0)?;
    user.run("cd misuses")?;
    fs::write(user.folder().join("src/main.rs"), MISUSES)?;
    let outcome = user.run("cargo build --message-format=json")?.exits(101)?;

    let mut errors = BTreeMap::<usize, String>::new();
    for line in outcome.text().lines() {
        let message = &serde_json::from_str::<Value>(line)?["message"];
        let mut spans = message["spans"].as_array().into_iter().flatten();
        if message["level"] == "error"
            && let Some(span) = spans.find(|span| span["is_primary"] == true)
        {
            let text = message["rendered"].as_str().unwrap_or_default();
            ensure!(span["file_name"] == "src/main.rs", "not in the user's file:\n{text}");
            let number = span["line_start"].as_u64().unwrap_or_default() as usize;
            // An error quotes its line, and so the words that are expected of it.
            let own_words = text.lines().filter(|line| !line.contains("//~"));
            errors.entry(number).or_default().extend(own_words.flat_map(|line| [line, "\n"]));
        }
    }

    let mut surprises = String::new();
    for (number, line) in (1..).zip(MISUSES.lines()) {
        let expected = line.split_once(" //~ ").map(|(_, words)| words);
        match (expected, errors.get(&number)) {
            (None, None) => {}
            (Some(words), Some(error)) if error.contains(words) => {}
            (_, error) => surprises += &format!("{line}\n{}\n", error.map_or("no error", |it| it)),
        }
    }
    ensure!(surprises.is_empty(), "{surprises}");
    Ok(())
}
