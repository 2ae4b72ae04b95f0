//! A mistake in a TOML file, and how it is shown: file, line, the text itself and what to do.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use toml::Spanned;

use crate::suggest::suggest;

pub struct Mistake {
    span: Range<usize>,
    message: String,
    advice: Option<String>,
}

impl Mistake {
    pub fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { span: value.span(), message: message.into(), advice: None }
    }

    /// What the TOML parser found wrong with `text`.
    pub fn unreadable(error: &toml::de::Error, text: &str) -> Self {
        let span = error.span().unwrap_or_default();
        if let Some((message, advice)) = unknown_name(error.message()) {
            return Self { span, message, advice: Some(advice) };
        }
        let line_number = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let code = text.lines().nth(line_number).and_then(|line| line.split('#').next());
        let message = error.message().replace("field", "key");
        Self { span, message, advice: code.and_then(look_alike) }
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn render(&self, path: &str, text: &str) -> String {
        let mark = AnnotationKind::Primary.span(self.span.clone()).label(self.advice.as_deref());
        let snippet = Snippet::source(text).path(path).annotation(mark);
        let report = Level::ERROR.no_name().primary_title(&self.message).element(snippet);
        Renderer::plain().render(&[report])
    }
}

/// Names a character of the kind that word processors and web pages put in place of a plain one.
fn look_alike(line: &str) -> Option<String> {
    line.chars().find_map(|c| {
        let plain = match c {
            '\u{2018}'..='\u{201f}' => "quote",
            _ if c.is_whitespace() && !c.is_ascii() => "space",
            _ => return None,
        };
        Some(format!("this line has U+{:04X} where TOML needs a plain {plain}", u32::from(c)))
    })
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`", and its like for variants.
fn unknown_name(message: &str) -> Option<(String, String)> {
    let (kind, rest) = message.strip_prefix("unknown ")?.split_once(" `")?;
    let (wrong, expected) = rest.rsplit_once("`, expected ")?;
    let kind = if kind == "field" { "key" } else { "value" };
    let choices = expected.split('`').skip(1).step_by(2);
    Some((format!("unknown {kind} `{wrong}`"), suggest(wrong, choices)))
}
