//! `--kv-port` and `--forward`: the host's ports that lead to the guest.

use std::io::ErrorKind;
use std::num::NonZeroU16;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use skerry_forward::Port;

use crate::description::Plan;
use crate::tell;

/// Where the KV service listens in the guest, and by default on the host.
const KV: NonZeroU16 = NonZeroU16::new(6379).unwrap();
/// The host's port that stands for any free one.
const ANY: u16 = 0;

#[derive(clap::Args, Debug)]
pub struct ForwardOptions {
    /// The KV service's port on 127.0.0.1; 0 picks one [default: 6379, or another if that is taken]
    #[arg(long, value_name = "N|off", overrides_with = "kv_port")]
    kv_port: Option<KvPort>,

    /// Forward a TCP port of 127.0.0.1 to the guest; a HOST of 0 picks one; repeatable
    #[arg(long, value_name = "HOST:GUEST")]
    forward: Vec<Forward>,
}

#[derive(Clone, Copy, Debug)]
enum KvPort {
    At(u16),
    Off,
}

#[derive(Clone, Copy, Debug)]
struct Forward {
    host: u16,
    guest: NonZeroU16,
}

impl FromStr for KvPort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "off" => Ok(Self::Off),
            _ => text.parse().map(Self::At).or(Err("expected a port up to 65535, or `off`")),
        }
    }
}

impl FromStr for Forward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ports = |(host, guest): (&str, &str)| {
            Some(Self { host: host.parse().ok()?, guest: guest.parse().ok()? })
        };
        text.split_once(':').and_then(ports).ok_or("expected two ports up to 65535, as in 8080:80")
    }
}

impl ForwardOptions {
    /// Listens on no port, for a machine that is cut off from the host.
    pub fn bind_none(&self) -> Result<Vec<Port>> {
        let is_wanted = matches!(self.kv_port, Some(KvPort::At(_)));
        ensure!(!is_wanted, "--kv-port cannot be used with --virtual-time, which has no network");
        Ok(Vec::new())
    }

    /// Listens on the host's ports, and announces those that the user has not chosen.
    pub fn bind(&self, plan: &Plan) -> Result<Vec<Port>> {
        let mut ports = Vec::new();
        for &forward @ Forward { host, guest } in &self.forward {
            let what = format!("port {guest} of the guest");
            let port = forward.bind(plan, &what);
            ports.push(port.with_context(|| format!("--forward {host}:{guest}"))?);
        }
        let (kv, what) = (|host| Forward { host, guest: KV }, "the KV service");
        ports.extend(match self.kv_port {
            Some(KvPort::At(host)) => {
                Some(kv(host).bind(plan, what).with_context(|| format!("--kv-port {host}"))?)
            }
            None if plan.has_network() && plan.grants_port(KV.get()) => {
                Some(match Port::bind(KV.get(), KV) {
                    Err(error) if error.kind() == ErrorKind::AddrInUse => {
                        kv(ANY).bind(plan, &format!("port {KV} is taken, so {what}"))?
                    }
                    bound => bound.with_context(|| format!("cannot listen on 127.0.0.1:{KV}"))?,
                })
            }
            None | Some(KvPort::Off) => None,
        });
        Ok(ports)
    }
}

impl Forward {
    fn bind(self, plan: &Plan, what: &str) -> Result<Port> {
        let Self { host, guest } = self;
        ensure!(plan.has_network(), "the system has no program that drives the network card");
        ensure!(plan.grants_port(guest.get()), "no program has port {guest} among its `ports`");
        let port = Port::bind(host, guest)
            .with_context(|| format!("cannot listen on 127.0.0.1:{host}"))?;
        if host == ANY {
            tell(format_args!("skerry: {what} is at {}", port.address()));
        }
        Ok(port)
    }
}
