//! Progress bars for long work.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar that counts bytes on standard error, if that is a terminal, and goes when it is dropped.
pub fn bar(doing: impl Into<String>, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    ProgressBar::new(bytes)
        .with_style(style.expect("the template is valid"))
        .with_message(doing.into())
        .with_finish(ProgressFinish::AndClear)
}
