//! Debian's cloud kernel at its best settings, in the same machine and behind the same forwarding
//! as Skerry.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use skerry_cli::{MACHINE_ARGUMENTS, QEMU, Workspace, monitor_arguments};
use skerry_forward::{Card, GUEST_ADDRESS, MTU, Port};
use tempfile::TempDir;

use super::machine::{KV_PORT, Needs, Shell, TIMEOUT_SECS};
use super::monitor::MonitorSocket;
use crate::debian::Debian;

/// Without the hardening, accounting and self-tests that cost time.
const SETTINGS: &str = "console=ttyS0 quiet loglevel=0 panic=-1 no_timer_check tsc=reliable \
    mitigations=off init_on_alloc=0 hardened_usercopy=off randomize_kstack_offset=off psi=0 \
    cgroup_disable=cpu,cpuacct,cpuset,io,memory,pids,hugetlb audit=0 lsm= preempt=none nokaslr \
    cryptomgr.notests";
/// In the order in which they load.
const NETWORK_MODULES: [&str; 8] = [
    "drivers/virtio/virtio_ring",
    "drivers/virtio/virtio",
    "drivers/virtio/virtio_pci_modern_dev",
    "drivers/virtio/virtio_pci_legacy_dev",
    "drivers/virtio/virtio_pci",
    "net/core/failover",
    "drivers/net/net_failover",
    "drivers/net/virtio_net",
];
const BUSYBOX: (&str, &str) = ("busybox", "bin/busybox");
const REDIS: (&str, &str) = ("redis-server", "usr/bin/redis-server");
const READY: &str = "ready";

/// A kernel, and an initial file system whose first program ends in a shell.
pub struct Image {
    kernel: PathBuf,
    folder: TempDir,
    kv: bool,
}

impl Image {
    pub fn build(needs: &Needs) -> Result<Self> {
        let (kernel, modules) = Debian::kernel()?;
        let image = Self { kernel, folder: TempDir::new()?, kv: needs.kv };
        for &program in needs.programs.iter().chain([&BUSYBOX]).chain(needs.kv.then_some(&REDIS)) {
            image.add_program(program)?;
        }
        if needs.bench {
            image.add_bench()?;
        }
        let mut script = vec![
            "#!/bin/busybox sh\necho started; read -r line\nexport PATH=/bin\nset -e".to_owned(),
            "busybox mkdir -p /dev /proc /tmp".into(),
            "busybox mount -t devtmpfs dev /dev; busybox mount -t proc proc /proc".into(),
            "busybox mount -t tmpfs tmp /tmp; busybox stty -echo".into(),
        ];
        if needs.kv {
            for module in NETWORK_MODULES {
                image.copy(&modules.join(format!("{module}.ko")), format!("{module}.ko"))?;
                script.push(format!("busybox insmod /{module}.ko"));
            }
            script.extend([
                format!("busybox ip address add {GUEST_ADDRESS}/24 dev eth0"),
                format!("busybox ip link set eth0 mtu {MTU} up"),
                "redis-server --save '' --appendonly no --protected-mode no > /dev/null &".into(),
            ]);
        }
        script.push(format!("set +e; echo {READY}; while read -r line; do eval \"$line\"; done\n"));
        let init = image.root().join("init");
        fs::write(&init, script.join("\n"))?;
        fs::set_permissions(init, fs::Permissions::from_mode(0o755))?;

        let mut pack = Debian::with(&[BUSYBOX.0])?.command("busybox");
        pack.args(["sh", "-c", "busybox find . | busybox cpio -o -H newc"])
            .current_dir(image.root());
        let packed = pack.stdout(File::create(image.archive())?).stderr(Stdio::null()).status()?;
        ensure!(packed.success(), "cannot pack Linux's files ({packed})");
        Ok(image)
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("root")
    }

    fn archive(&self) -> PathBuf {
        self.folder.path().join("root.cpio")
    }

    /// Puts it in /bin, and its libraries where its loader looks first.
    fn add_program(&self, (package, path): (&str, &str)) -> Result<()> {
        let debian = Debian::with(&[package])?;
        let name = |file: &Path| file.file_name().map(PathBuf::from).context("a file has a name");
        let program = debian.path(path);
        self.copy(&program, Path::new("bin").join(name(&program)?))?;
        let listing = debian.command("ldd").arg(&program).output().context("cannot run ldd")?;
        for line in String::from_utf8(listing.stdout)?.lines() {
            let Some((file, _)) = line.trim().rsplit_once(" (") else { continue };
            match file.split_once(" => ") {
                Some((name, file)) => {
                    self.copy(file.as_ref(), format!("lib/x86_64-linux-gnu/{name}"))?
                }
                None => file.strip_prefix('/').map_or(Ok(()), |it| self.copy(file.as_ref(), it))?,
            }
        }
        Ok(())
    }

    /// Builds the peer of the guest's `bench`, and the `true` that it starts. They are linked
    /// statically and to fixed addresses, as guests are.
    fn add_bench(&self) -> Result<()> {
        const TARGET: &str = "x86_64-unknown-linux-gnu";
        const FLAGS: [&str; 2] = ["-Ctarget-feature=+crt-static", "-Crelocation-model=static"];
        let workspace = Workspace::find()?;
        for (name, linking) in [("bench", None), ("true", Some("-Clink-arg=-Wl,--entry=main"))] {
            let (mut cargo, binary) = (workspace.cargo(), format!("linux-{name}"));
            cargo.args(["rustc", "--quiet", "--release", "--package=skerry-bench-linux"]);
            cargo.args(["--target", TARGET, "--bin", &binary, "--"]).args(linking);
            let built = cargo.env("CARGO_ENCODED_RUSTFLAGS", FLAGS.join("\x1f")).status()?;
            ensure!(built.success(), "{binary} did not build");
            let file = workspace.target_dir().join(TARGET).join("release").join(binary);
            self.copy(&file, format!("bin/{name}"))?;
        }
        Ok(())
    }

    fn copy(&self, from: &Path, to: impl AsRef<Path>) -> Result<()> {
        let to = self.root().join(to);
        fs::create_dir_all(to.parent().context("a file has a folder")?)?;
        fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
    }
}

/// Dropping it ends QEMU.
pub struct Linux {
    qemu: Child,
    console: BufReader<ChildStdout>,
    kv: Option<SocketAddr>,
}

impl Linux {
    /// With a monitor, QEMU counts instructions.
    pub fn start(image: &Image, monitor: Option<MonitorSocket>) -> Result<Self> {
        let mut qemu = Command::new("timeout");
        qemu.args(["--foreground", "--signal=KILL", &TIMEOUT_SECS.to_string(), QEMU])
            .args(MACHINE_ARGUMENTS);
        qemu.args(["-smp", "1", "-m", "2G", "-serial", "stdio", "-append", SETTINGS]);
        qemu.arg("-kernel").arg(&image.kernel).arg("-initrd").arg(image.archive());
        match &monitor {
            Some(socket) => qemu
                .args(["-accel", "tcg", "-icount", "shift=0"])
                .args(monitor_arguments(socket.number())),
            None => qemu.args(["-accel", "tcg,thread=multi"]),
        };
        let port = image
            .kv
            .then(|| Port::bind(0, KV_PORT.try_into()?).context("no port is free"))
            .transpose()?;
        let kv = port.as_ref().map(Port::address);
        let card = port.map(|port| Card::connect(vec![port])).transpose()?;
        qemu.args(card.iter().flat_map(|(card, _)| card.qemu_arguments()));
        let mut qemu = qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let console = BufReader::new(qemu.stdout.take().context("the console is piped")?);
        Ok(Self { qemu, console, kv })
    }

    /// The first program prints a line, and waits for one before it goes on.
    pub fn await_shell(&mut self) -> Result<()> {
        let mut said = vec![self.read_line()?];
        self.send_line("")?;
        while said.last().is_none_or(|line| line != READY) {
            let line = self.read_line().with_context(|| format!("Linux said {said:?}"))?;
            said.push(line);
        }
        Ok(())
    }

    pub fn kv(&self) -> Option<SocketAddr> {
        self.kv
    }
}

impl Shell for Linux {
    fn send_line(&mut self, line: &str) -> Result<()> {
        let console = self.qemu.stdin.as_mut().context("the console is piped")?;
        Ok(console.write_all(format!("{line}\n").as_bytes())?)
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.console.read_line(&mut line)? > 0, "Linux has ended");
        Ok(line.trim_end().into())
    }
}

impl Drop for Linux {
    fn drop(&mut self) {
        // This tells `timeout` that the time is up.
        let _ = kill_process(Pid::from_child(&self.qemu), Signal::ALARM);
        let _ = self.qemu.wait();
    }
}
