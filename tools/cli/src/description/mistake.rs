//! A mistake in a system file, and how it is shown: file, line, the text itself and what to do.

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

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        let span = error.span().unwrap_or_default();
        match unknown_name(error.message()) {
            Some((message, advice)) => Self { span, message, advice: Some(advice) },
            None => Self { span, message: error.message().replace("field", "key"), advice: None },
        }
    }
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`", and its like for variants.
fn unknown_name(message: &str) -> Option<(String, String)> {
    let (kind, rest) = message.strip_prefix("unknown ")?.split_once(" `")?;
    let (wrong, expected) = rest.rsplit_once("`, expected ")?;
    let kind = if kind == "field" { "key" } else { "value" };
    let choices = expected.split('`').skip(1).step_by(2);
    Some((format!("unknown {kind} `{wrong}`"), suggest(wrong, choices)))
}
