//! The same Debian programs on both systems, with their files in DRAM. Each figure includes the
//! shell's starting the program and waiting for it.

use std::fs;

use anyhow::Result;

use super::catalog::{Benchmark, Family, Nature};
use super::driven::{Method, Row};
use super::machine::{Machine, Needs};

pub const FAMILY: Family = Family {
    title: "Linux programs",
    program: Some("linux"),
    benchmarks,
    measure: |request, report| METHOD.measure(&WORKLOADS, request, report),
};

const METHOD: Method = Method {
    needs: Needs { programs: PROGRAMS, ..Needs::NOTHING },
    setup: |_| Ok(()),
    counts: 3,
    boots: 1,
    times_per_boot: 7,
};

const PROGRAMS: &[(&str, &str)] =
    &[("busybox", "bin/busybox"), ("postmark", "usr/bin/postmark"), ("sqlite3", "usr/bin/sqlite3")];

/// Shell lines, which run in an empty folder.
struct Workload {
    name: &'static str,
    setup: &'static [&'static str],
    timed: &'static str,
    /// It fails unless the timed line has done its work, and then undoes that.
    undo: &'static str,
}

const FIVE_FILES: &str = "busybox mkdir files && for size in 128 256 512 1024 2048; do \
    busybox dd if=/dev/zero of=files/$size bs=1024 count=$size status=none; done";

const WORKLOADS: [Workload; 5] = [
    Workload {
        name: "linux_tar",
        setup: &[FIVE_FILES],
        timed: "busybox tar -cf files.tar files",
        undo: "busybox tar -tf files.tar files/2048 > list && busybox rm files.tar",
    },
    Workload {
        name: "linux_untar",
        setup: &[FIVE_FILES, "busybox tar -cf files.tar files && busybox rm -r files"],
        timed: "busybox tar -xf files.tar",
        undo: "[ -s files/2048 ] && busybox rm -r files",
    },
    Workload {
        name: "linux_find",
        setup: &["busybox mkdir tree && for name in $(busybox seq 80); do : > tree/$name; done"],
        timed: "busybox find tree > list",
        undo: "busybox grep -q tree/80 list && busybox rm list",
    },
    Workload {
        name: "linux_postmark",
        setup: &["{ echo run; echo quit; } > commands"],
        timed: "postmark commands > log",
        undo: "busybox grep -q 'megabytes written' log && busybox rm log",
    },
    Workload {
        name: "linux_sqlite3",
        setup: &[
            "echo 'create table t(n integer primary key, name text);' > script",
            "for n in 1 2 3 4 5 6 7 8; do echo \"insert into t values($n, 'row $n');\"; done >> script",
            "echo 'select * from t;' >> script",
        ],
        timed: "sqlite3 db < script > rows",
        undo: "busybox grep -q 'row 8' rows && busybox rm db rows",
    },
];

/// The programs and their C library are those of the host's release, so counts can be compared
/// only within one. A stable release's updates are a few lines each.
fn benchmarks() -> Vec<Benchmark> {
    let is_debian_12 = fs::read("/etc/debian_version").is_ok_and(|it| it.starts_with(b"12."));
    let nature = if is_debian_12 { Nature::Steady } else { Nature::Varying };
    WORKLOADS.iter().map(|workload| nature.of(workload.name)).collect()
}

impl Row for Workload {
    fn name(&self) -> &'static str {
        self.name
    }

    fn prepare(&self, machine: &mut Machine) -> Result<()> {
        machine.run(&format!("busybox mkdir /tmp/{0} && cd /tmp/{0}", self.name))?;
        self.setup.iter().chain([&self.timed, &self.undo]).try_for_each(|line| machine.run(line))
    }

    fn sample(&self, machine: &mut Machine) -> Result<u64> {
        // An idle line of the same length costs as much to send, to read and to answer.
        let idle = format!(": {}", "-".repeat(self.timed.len() - 2));
        let overhead = machine.meter(|machine| machine.run(&idle))?;
        let cost = machine.meter(|machine| machine.run(self.timed))?;
        machine.run(self.undo)?;
        Ok(cost.saturating_sub(overhead))
    }
}
