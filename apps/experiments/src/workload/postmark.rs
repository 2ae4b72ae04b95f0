//! PostMark: 8 small mails are written, added to, read and removed.

use skerry::fs::{self, File};
use skerry::prelude::*;

use super::Workload;
use super::trace::Call::{Open, Read, Rmdir, Unlink, Write};
use super::trace::{Shape, Trace, fails};
use crate::ensure;

/// Each mail's name and first length. It is the part of the stream that starts at its position.
const MAILS: [(&str, usize); 8] = [
    ("1", HALF),
    ("2", HALF),
    ("3", HALF),
    ("4", HALF),
    ("5", 2 * HALF),
    ("6", 2 * HALF),
    ("7", 2 * HALF),
    ("8", 10 * HALF),
];
/// The mails that are read have twice this many bytes by then.
const HALF: usize = 210;

pub const POSTMARK: Workload = Workload {
    name: "postmark",
    shape: Shape {
        calls: &[(Open, 19), (Read, 14), (Write, 12), (Unlink, 8), (Rmdir, 8)],
        instructions: 505_000,
    },
    prepare: || Ok(()),
    run,
    check: || ensure(fs::read_dir(".")?.next().is_none(), "a mail is left"),
};

fn run(trace: &mut Trace) -> Result<()> {
    let content = trace.content.clone();
    let mails = MAILS.into_iter().enumerate();
    for (start, (name, len)) in mails.clone() {
        let mut mail = trace.create(name)?;
        trace.write(&mut mail, content.at(start, len))?;
    }
    for (start, (name, len)) in mails.take(7) {
        if len == HALF {
            let mut mail = trace.open_with(File::options().append(true), name)?;
            trace.write(&mut mail, content.at(start + HALF, HALF))?;
        }
        let (mut mail, mut buffer) = (trace.open(name)?, [0; HALF]);
        for offset in [start, start + HALF] {
            let found = trace.read(&mut mail, &mut buffer)?;
            ensure(found == content.at(offset, HALF), "a mail has the wrong bytes")?;
        }
    }
    MAILS.into_iter().try_for_each(|(name, _)| {
        trace.unlink(name)?;
        fails(trace.rmdir(name), Error::NotFound)
    })
}
