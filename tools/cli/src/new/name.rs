//! A name that works as a package, a crate, a trait, a service and a command.

use std::fmt;
use std::str::FromStr;

/// So that no line of a template gets too long for rustfmt.
const MAX_BYTES: usize = 24;

/// Who has a claim to which words.
const RESERVED: [(&str, &str); 4] = [
    (
        "a keyword of Rust",
        "abstract as async await become box break const continue crate do dyn else enum extern \
         false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
         return self static struct super trait true try type typeof unsafe unsized use virtual \
         where while yield",
    ),
    ("a part of Rust", "alloc core proc_macro std test str bool char u8 u16 u32 u64 usize"),
    ("one of cargo's folders", "build deps examples incremental"),
    (
        "a part of the shell",
        "case cd command done elif esac eval exec exit export fi function history jobs kill local \
         on printf pwd read set shift source then time unset until wait",
    ),
];

#[derive(Clone, Debug)]
pub struct Name(String);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        if !text.starts_with(|c: char| c.is_ascii_lowercase())
            || !text.split(['-', '_']).all(is_word)
        {
            return Err(
                "a name starts with a letter, and has only a to z, digits, and `-` or `_` \
                        between words, as in `my-board`"
                    .into(),
            );
        }
        if text.len() > MAX_BYTES {
            return Err(format!("a name has at most {MAX_BYTES} characters"));
        }
        let name = Self(text.into());
        match RESERVED.iter().find(|(_, words)| words.split(' ').any(|word| name.is(word))) {
            Some((owner, _)) => Err(format!("`{name}` is {owner}; choose another name")),
            None => Ok(name),
        }
    }
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether cargo would take `other` for the same.
    pub fn is(&self, other: &str) -> bool {
        self.as_crate() == other.replace('-', "_")
    }

    pub fn as_crate(&self) -> String {
        self.0.replace('-', "_")
    }

    pub fn as_trait(&self) -> String {
        self.0.split(['-', '_']).map(|word| word[..1].to_uppercase() + &word[1..]).collect()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
