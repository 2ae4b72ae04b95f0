//! Follows a tutorial from its Markdown.
//!
//! A `console` block has commands after `$ `, each followed by its standard output, in which `...`
//! stands for any lines. Any other block follows one of these sentences, and no block is skipped.
//!
//! | Sentence | Meaning |
//! |---|---|
//! | ``Replace `FILE` with ...:`` | The block is the file |
//! | ``Append ... `FILE`:`` | The block goes at its end |
//! | ``In `FILE`, after `TEXT`, add ...:`` | The block goes after the one line with that text |
//! | ``... `FILE` has ...:`` | The block is in the file already, but for its indentation |

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use super::user::User;

/// Every boot gets this, so that a tutorial that hangs fails.
const BOOT: (&str, &str) = ("skerry run ", "skerry run --timeout 300 ");

pub fn follow(markdown: &str, user: &mut User) -> Result<()> {
    let pieces: Vec<_> = markdown.split("\n```").collect();
    ensure!(pieces.len() > 1 && pieces.len() % 2 == 1, "its blocks are missing, or not closed");
    for pair in pieces.chunks_exact(2) {
        let paragraph = pair[0].trim().rsplit("\n\n").next().unwrap_or_default().replace('\n', " ");
        let sentence = paragraph.rsplit(". ").next().unwrap_or_default();
        let (language, block) = pair[1].split_once('\n').context("a block is empty")?;
        let done = match language {
            "console" => converse(block, user),
            _ => edit(sentence, &format!("{block}\n"), user),
        };
        done.with_context(|| format!("at \"{sentence}\""))?;
    }
    Ok(())
}

fn converse(block: &str, user: &mut User) -> Result<()> {
    for exchange in block.strip_prefix("$ ").context("it has no command")?.split("\n$ ") {
        let (line, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
        let outcome = user.run(&line.replace(BOOT.0, BOOT.1))?.exits(0).context(line.to_owned())?;
        let text = outcome.text();
        let is_expected = matches(&Vec::from_iter(expected.lines()), &Vec::from_iter(text.lines()));
        ensure!(is_expected, "{line}: expected\n{expected}\n{outcome}");
        ensure!(!outcome.stderr.contains("warning:"), "{line}: expected no warning\n{outcome}");
    }
    Ok(())
}

fn matches(pattern: &[&str], lines: &[&str]) -> bool {
    match pattern {
        [] => lines.is_empty(),
        ["...", rest @ ..] => (0..=lines.len()).any(|skipped| matches(rest, &lines[skipped..])),
        [first, rest @ ..] => lines.first() == Some(first) && matches(rest, &lines[1..]),
    }
}

fn edit(sentence: &str, block: &str, user: &User) -> Result<()> {
    let parts: Vec<_> = sentence.split('`').collect();
    let file = user.folder().join(parts.get(1).context("it names no file")?);
    let old = fs::read_to_string(&file).with_context(|| format!("no {}", file.display()))?;
    let new = match parts[..] {
        ["Replace ", ..] => block.into(),
        [verb, ..] if verb.starts_with("Append ") => old + block,
        ["In ", _, ", after ", text, ..] => {
            let mut lines = Vec::from_iter(old.split_inclusive('\n'));
            let found = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].contains(text)));
            let [position] = found[..] else { bail!("{} lines have that text", found.len()) };
            lines.insert(position + 1, block);
            lines.concat()
        }
        [_, _, verb, ..] if verb.starts_with(" has") => {
            let flat = |text: &str| Vec::from_iter(text.lines().map(str::trim)).join("\n");
            ensure!(flat(&old).contains(&flat(block)), "the file does not have that");
            return Ok(());
        }
        _ => bail!("it does not say what to do with the block"),
    };
    Ok(fs::write(file, new)?)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn output_matches_exactly_but_for_the_dots() {
        assert!(matches(&["...", "b", "..."], &["a", "b"]) && matches(&[], &[]));
        assert!(!matches(&["...", "b"], &["b", "c"]) && !matches(&[], &["a"]));
        assert!(!matches(&["a", "...", "b"], &["b", "a"]));
    }
}
