//! Debian's `redis-benchmark` on the host, against the KV service and against Redis on Linux.

use anyhow::{Result, ensure};

use super::driven::Row;
use super::machine::{Machine, Needs};
use crate::debian::Debian;

const CLIENTS: u64 = 50;
const KEYS: u64 = 10_000;
const VALUE_BYTES: u64 = 64;

struct Load {
    name: &'static str,
    command: &'static str,
    pipeline: u64,
    requests: u64,
}

const LOADS: [Load; 4] = [
    Load { name: "kv_get", command: "get", pipeline: 1, requests: 20_000 },
    Load { name: "kv_get_pipelined", command: "get", pipeline: 16, requests: 160_000 },
    Load { name: "kv_set", command: "set", pipeline: 1, requests: 20_000 },
    Load { name: "kv_set_pipelined", command: "set", pipeline: 16, requests: 160_000 },
];

/// It leaves few of the keys without a value.
const FILL: Load = Load { name: "", command: "set", pipeline: 16, requests: 8 * KEYS };

pub fn rows() -> impl Iterator<Item = &'static dyn Row> {
    LOADS.iter().map(|load| load as &dyn Row)
}

impl Load {
    /// What all the requests cost.
    fn apply(&self, machine: &mut Machine) -> Result<u64> {
        let (mut client, address) =
            (Debian::with(&["redis-tools"])?.command("redis-benchmark"), machine.kv()?);
        client.args(["-q", "-t", self.command, "-h", &address.ip().to_string()]);
        let numbers = [
            ("-p", address.port().into()),
            ("-c", CLIENTS),
            ("-r", KEYS),
            ("-d", VALUE_BYTES),
            ("-P", self.pipeline),
            ("-n", self.requests),
        ];
        client.args(numbers.into_iter().flat_map(|(option, it)| [option.into(), it.to_string()]));
        machine.meter(|_| {
            let output = client.output()?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "redis-benchmark failed: {complaint}");
            Ok(())
        })
    }
}

impl Row for Load {
    fn name(&self) -> &'static str {
        self.name
    }

    fn needs(&self) -> Needs {
        Needs { kv: true, ..Needs::default() }
    }

    fn rounds(&self) -> usize {
        3
    }

    fn prepare(&self, machine: &mut Machine) -> Result<()> {
        FILL.apply(machine).map(drop)
    }

    fn sample(&self, machine: &mut Machine) -> Result<u64> {
        Ok(self.apply(machine)? / self.requests)
    }
}
