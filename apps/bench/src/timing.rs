//! How every benchmark is timed. The peer on Linux has this file too.

use skerry::prelude::*;
use skerry::time::{Duration, Instant};

/// How many batches are timed. The median counts, so the first, which warms up, does not.
const BATCHES: usize = 21;

/// The time of one call of `operation`. Only `prepare`, which makes its input, and dropping its
/// output are left out.
pub fn measure<I, O>(
    batch: u32,
    mut prepare: impl FnMut() -> Result<I>,
    mut operation: impl FnMut(&I) -> Result<O>,
) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..BATCHES {
        let inputs: Vec<I> = (0..batch).map(|_| prepare()).collect::<Result<_>>()?;
        let mut outputs = Vec::with_capacity(inputs.len());
        let start = Instant::now();
        for input in &inputs {
            outputs.push(operation(input)?);
        }
        times.push(start.elapsed() / batch);
    }
    times.sort_unstable();
    Ok(times[BATCHES / 2])
}
