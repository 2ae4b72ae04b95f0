//! Turns a command's syntax, as the table gives it, into the arguments of `COMMAND DOCS`.
//!
//! Capitals are written as they are, `[...]` is optional, `(...)` groups, `|` parts alternatives,
//! and dots repeat what they follow.

use alloc::vec::Vec;

use crate::resp::{Aggregate, Reply};

pub struct Argument {
    name: &'static str,
    kind: &'static str,
    token: Option<&'static str>,
    is_optional: bool,
    repeats: bool,
    /// Whether the token is repeated with it.
    repeats_token: bool,
    parts: Vec<Argument>,
}

impl Argument {
    fn new(name: &'static str, kind: &'static str, parts: Vec<Self>) -> Self {
        let token = (kind == "pure-token").then_some(name);
        Self { name, kind, token, is_optional: false, repeats: false, repeats_token: false, parts }
    }
}

/// Reads up to a bar or a closing bracket.
pub fn sequence(text: &mut &'static str) -> Vec<Argument> {
    let mut arguments = Vec::new();
    loop {
        *text = text.trim_start();
        let mut argument = match text.bytes().next() {
            None | Some(b'|' | b']' | b')') => return arguments,
            Some(bracket @ (b'[' | b'(')) => {
                Argument { is_optional: bracket == b'[', ..group(text) }
            }
            Some(first) => {
                let name;
                (name, *text) =
                    text.split_at(text.find([' ', '|', ']', ')', '.']).unwrap_or(text.len()));
                let kind = if name == "key" { "key" } else { "string" };
                Argument::new(
                    name,
                    if first.is_ascii_uppercase() { "pure-token" } else { kind },
                    Vec::new(),
                )
            }
        };
        if let Some(rest) = text.strip_prefix("...") {
            (*text, argument.repeats, argument.repeats_token) =
                (rest, true, argument.token.is_some());
        }
        arguments.push(argument);
    }
}

/// Reads from an opening bracket to its closing one.
fn group(text: &mut &'static str) -> Argument {
    let mut alternatives = Vec::new();
    while text.starts_with(['[', '(', '|']) {
        *text = &text[1..];
        let mut parts = sequence(text);
        let has_token = parts.len() > 1 && parts[0].kind == "pure-token";
        let token = has_token.then(|| parts.remove(0).name);
        let block = join("block", parts);
        alternatives.push(Argument { token: token.or(block.token), ..block });
    }
    *text = &text[1..];
    join("oneof", alternatives)
}

fn join(kind: &'static str, mut parts: Vec<Argument>) -> Argument {
    match parts.len() {
        1 => parts.remove(0),
        _ => Argument::new(parts[0].name, kind, parts),
    }
}

pub fn give(reply: &mut Reply, arguments: &[Argument]) {
    reply.array(arguments.len());
    for argument in arguments {
        let flags = [
            (argument.is_optional, "optional"),
            (argument.repeats, "multiple"),
            (argument.repeats_token, "multiple_token"),
        ];
        let flags: Vec<_> = flags.iter().filter(|(is, _)| *is).map(|&(_, flag)| flag).collect();
        let present = [argument.token.is_some(), !flags.is_empty(), !argument.parts.is_empty()];
        reply.begin(Aggregate::Map, 2 + present.iter().filter(|&&is| is).count());
        let name = argument.name.to_ascii_lowercase();
        ["name", &name, "type", argument.kind].into_iter().for_each(|text| reply.text(text));
        if let Some(token) = argument.token {
            reply.text("token");
            reply.text(token);
        }
        if !flags.is_empty() {
            reply.text("flags");
            reply.statuses(&flags);
        }
        if !argument.parts.is_empty() {
            reply.text("arguments");
            give(reply, &argument.parts);
        }
    }
}
