//! `LCS`: the longest common subsequence of two strings.

use alloc::vec::Vec;
use core::iter;

use super::arguments::{Options, integer};
use super::error::{Error, SYNTAX};
use super::{Call, Result, borrow, collect, copy};
use crate::resp::Aggregate;

/// Bytes that follow each other in both strings.
struct Run {
    starts: [usize; 2],
    len: usize,
}

pub fn run(call: &mut Call) -> Result {
    let mut fetch = |key| call.data.string(key).map(|text| copy(text.unwrap_or_default()));
    let (Ok(one), Ok(other)) = (fetch(call.args[1]), fetch(call.args[2])) else {
        return Err(Error::new("ERR The specified keys must contain string values"));
    };
    let (one, other) = (one?, other?);
    let (mut wants_len, mut wants_runs, mut wants_run_lens, mut least) = (false, false, false, 0);
    let mut options = Options(&call.args[3..]);
    while let Some(option) = options.next() {
        match &*option {
            b"len" => wants_len = true,
            b"idx" => wants_runs = true,
            b"withmatchlen" => wants_run_lens = true,
            b"minmatchlen" => least = integer(options.value()?)?.max(0) as usize,
            _ => return Err(SYNTAX),
        }
    }
    if wants_len && wants_runs {
        return Err(Error::new(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    }
    // Redis's limit on memory, which here limits the time.
    if (one.len() + 1) * (other.len() + 1) * 4 > call.data.server.config.max_bulk_bytes {
        return Err(Error::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }

    let mut runs = common_runs(&one, &other)?;
    let (reply, len) = (&mut *call.reply, runs.iter().map(|run| run.len).sum());
    if wants_len {
        reply.count(len);
    } else if wants_runs {
        runs.retain(|run| run.len >= least);
        reply.begin(Aggregate::Map, 2);
        reply.text("matches");
        reply.array(runs.len());
        for run in runs {
            reply.array(2 + usize::from(wants_run_lens));
            for start in run.starts {
                reply.array(2);
                reply.count(start);
                reply.count(start + run.len - 1);
            }
            if wants_run_lens {
                reply.count(run.len);
            }
        }
        reply.text("len");
        reply.count(len);
    } else {
        let parts = runs.iter().rev().flat_map(|run| &one[run.starts[0]..][..run.len]);
        reply.bulk(&parts.copied().collect::<Vec<_>>());
    }
    Ok(())
}

/// The last run comes first.
fn common_runs(one: &[u8], other: &[u8]) -> Result<Vec<Run>> {
    // For each pair of prefixes, whether dropping the first one's last byte keeps more in common.
    let mut shortens_one = collect(iter::repeat_n(0_u64, (one.len() * other.len()).div_ceil(64)))?;
    let mut row = collect(iter::repeat_n(0_u32, other.len()))?;
    let mut cell = 0;
    for byte in one {
        let (mut diagonal, mut left) = (0, 0);
        for (above, other_byte) in row.iter_mut().zip(other) {
            shortens_one[cell / 64] |= u64::from(*above > left) << (cell % 64);
            left = if byte == other_byte { diagonal + 1 } else { left.max(*above) };
            (diagonal, *above) = (*above, left);
            cell += 1;
        }
    }

    borrow(0, one.len().min(other.len()))?;
    let (mut runs, mut i, mut j) = (Vec::<Run>::new(), one.len(), other.len());
    while i > 0 && j > 0 {
        let cell = (i - 1) * other.len() + j - 1;
        if one[i - 1] == other[j - 1] {
            let len = runs.pop_if(|run| run.starts == [i, j]).map_or(0, |run| run.len);
            (i, j) = (i - 1, j - 1);
            runs.push(Run { starts: [i, j], len: len + 1 });
        } else if shortens_one[cell / 64] >> (cell % 64) & 1 == 1 {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    Ok(runs)
}
