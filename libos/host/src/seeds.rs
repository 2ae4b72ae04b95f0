//! Running one test under many schedules.

use std::env;
use std::ops::Range;

/// `cargo test` passes a test nothing but its environment.
const VARIABLE: &str = "SKERRY_SEEDS";

/// Runs `init` with each of the first `count` seeds, or with those that the user has chosen.
///
/// # Panics
/// At the first seed with which it fails. The message has the command that repeats that run.
pub fn for_seeds(
    test: &str,
    count: u64,
    init: impl Fn() + Clone + Send + 'static,
    entry: fn() -> !,
) {
    let seeds = env::var(VARIABLE).map_or(0..count, |text| {
        parse(&text).unwrap_or_else(|| {
            panic!("{VARIABLE} is {text:?}, and should be a seed such as 17, or a range such as 0..5000")
        })
    });
    for seed in seeds {
        if let Err(failure) = crate::run(seed, init.clone(), entry) {
            panic!(
                "with seed {seed}, {failure}\nTo repeat it: {VARIABLE}={seed} cargo test {test}"
            );
        }
    }
}

fn parse(text: &str) -> Option<Range<u64>> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let seeds = match text.split_once("..") {
        Some((first, end)) => number(first)?..number(end)?,
        None => number(text)?..number(text)?.checked_add(1)?,
    };
    (!seeds.is_empty()).then_some(seeds)
}
