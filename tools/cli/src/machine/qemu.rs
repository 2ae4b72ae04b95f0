//! The QEMU process and the machine that it emulates.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::sockopt;
use skerry_abi::console::{MAX_CHUNK_BYTES, WINDOW_FRAMES};
use skerry_abi::log::{EXIT_PORT, LOG_PORT};
use skerry_abi::{Span, trace};
use skerry_forward::{Card, Port};
use skerry_nvm::Medium;

use super::Launch;
use super::guardian::Guardian;
use crate::options::Accelerator;
use crate::state::State;
use crate::tell;
use crate::trace::Recording;

pub const QEMU: &str = "qemu-system-x86_64";

/// The machine, before it gets its vCPU count, memory and devices.
pub const MACHINE_ARGUMENTS: [&str; 11] = [
    "-nodefaults",
    "-no-user-config",
    "-no-reboot",
    "-display",
    "none",
    "-nic",
    "none",
    "-machine",
    "q35,sata=off,smbus=off,usb=off,vmport=off",
    // With `erms`, Linux and its C libraries copy with `rep movsb`, which TCG runs slowly.
    "-cpu",
    "max,-la57,-erms",
];

/// What makes QEMU speak QMP on a socket that it inherits.
pub fn monitor_arguments(socket: RawFd) -> [String; 4] {
    let device = format!("socket,id=monitor,fd={socket}");
    ["-chardev".into(), device, "-qmp".into(), "chardev:monitor".into()]
}

/// A running QEMU. It ends when this is dropped or the launcher dies.
pub struct Qemu {
    process: Child,
    _guardian: Guardian,
}

/// The launcher's ends of the guest's links.
pub struct Links {
    pub log: UnixStream,
    pub console: Box<dyn Read + Send>,
    /// The way to the console. Under virtual time there is none.
    pub uplink: Option<UnixStream>,
    /// The thread that serves the network card.
    pub network: Option<JoinHandle<io::Result<()>>>,
}

impl Qemu {
    pub fn start(launch: &Launch, network: Option<Vec<Port>>) -> Result<(Self, Links)> {
        // QEMU joins the guardian's process group, so `kill 0` can hit no other process.
        let script = r#"rm -rf -- "$@"; kill -s KILL 0"#;
        let temporary = launch.state.and_then(State::temporary_folder).map(Path::as_os_str);
        // The guardian shares the state folder's lock, which so lasts for as long as QEMU may write.
        let lock = launch.state.map(|state| state.folder.share_lock()).transpose()?;
        let guardian =
            Guardian::spawn(script, temporary.as_slice(), lock.map_or(Stdio::null(), Stdio::from))?;
        let (console, uplink, guest_console): (Box<dyn Read + Send>, _, OwnedFd) =
            if launch.options.virtual_time.is_on() {
                let (console, guest) = io::pipe()?;
                (Box::new(console), None, guest.into())
            } else {
                let (console, guest) = UnixStream::pair()?;
                // QEMU drops console output that its socket cannot take, so a whole window must fit.
                sockopt::set_socket_send_buffer_size(&guest, 4 * WINDOW_FRAMES * MAX_CHUNK_BYTES)?;
                (Box::new(console.try_clone()?), Some(console), guest.into())
            };
        let (log, guest_log) = UnixStream::pair()?;
        // QEMU inherits these, and finds them by their descriptors.
        let ring = launch.trace.map(|trace| trace.ring.as_fd());
        let stub = launch.stub.map(|stub| stub.qemu.as_fd());
        for file in [Some(launch.image.as_fd()), ring, stub].into_iter().flatten() {
            fcntl_setfd(file, FdFlags::empty())?;
        }
        let (card, network) = network.map(Card::connect).transpose()?.unzip();
        let mut command = command(launch, card.as_ref());
        if launch.options.verbose {
            tell(format_args!("skerry: starting {command:?}"));
        }
        let process = command
            .process_group(guardian.process_group())
            .stdin(guest_console)
            .stdout(OwnedFd::from(guest_log))
            .spawn()
            .with_context(|| format!("cannot run {QEMU}"))?;
        if launch.options.verbose {
            tell(format_args!("skerry: QEMU is process {}", process.id()));
        }
        Ok((Self { process, _guardian: guardian }, Links { log, console, uplink, network }))
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.process.wait().context("cannot wait for QEMU")
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The links are QEMU's descriptors 0 and 1, and paths are arguments of their own, so no text of
/// the user's is inside one of QEMU's comma-separated lists, except what [`map_files`] escapes
/// and what the system file's checks let into a device.
fn command(
    launch @ Launch { options, shape, fabric, image, devices, .. }: &Launch,
    card: Option<&Card>,
) -> Command {
    let (mut qemu, is_virtual) = (Command::new(QEMU), options.virtual_time.is_on());
    qemu.args(MACHINE_ARGUMENTS).args(options.monitor_fd.into_iter().flat_map(monitor_arguments));
    qemu.args(match options.accel {
        // The seed is that of `rdrand`. It would weaken the keys of an NVM that is kept.
        _ if is_virtual => &["-accel", "tcg", "-icount", "shift=0,sleep=off", "-seed", "0"][..],
        Accelerator::Tcg if options.icount => &["-accel", "tcg", "-icount", "shift=0"],
        Accelerator::Tcg => &["-accel", "tcg,thread=multi"],
        Accelerator::Kvm => &["-accel", "kvm"],
    });
    qemu.args(["-smp", &shape.cpus.to_string(), "-m", &format!("{}M", shape.memory.0 >> 20)]);
    qemu.arg("-kernel").arg(fabric).args(["-initrd", &format!("/dev/fd/{}", image.as_raw_fd())]);
    // QEMU stops the guest until a log file has taken its output, so the guest sees no delay.
    let console =
        if is_virtual { "null,id=console,logfile=/dev/fd/0" } else { "socket,id=console,fd=0" };
    qemu.args(["-chardev", console, "-chardev", "socket,id=log,fd=1"]);
    for device in [
        &format!("isa-debugcon,iobase={LOG_PORT:#x},chardev=log"),
        &format!("isa-debug-exit,iobase={EXIT_PORT:#x},iosize=4"),
        // Without an ioeventfd, output has left the guest by the time that its write returns.
        "virtio-serial-pci,max_ports=1,vectors=2,disable-legacy=on,ioeventfd=off",
        "virtconsole,chardev=console",
    ] {
        qemu.args(["-device", device]);
    }
    qemu.args(card.into_iter().flat_map(Card::qemu_arguments));
    qemu.args(devices.iter().flat_map(|device| ["-device", device.as_str()]));
    if let Some(stub) = launch.stub {
        let link = format!("socket,id=gdb,fd={}", stub.qemu.as_raw_fd());
        qemu.args(["-S", "-chardev", &link, "-gdb", "chardev:gdb"]);
    }
    map_files(&mut qemu, launch);
    qemu
}

/// Maps the NVM's files and the trace's into the guest, shared, so that a store survives QEMU's
/// death.
fn map_files(qemu: &mut Command, Launch { state, trace, .. }: &Launch) {
    let mut files = Vec::new();
    if let Some(State { folder, devices, .. }) = state {
        files.push(("chip", folder.file(Medium::Chip), devices.chip));
        files.push(("image", folder.file(Medium::Image), devices.image));
    }
    if let Some(Recording { ring, address, .. }) = trace {
        let path = format!("/dev/fd/{}", ring.as_raw_fd()).into();
        files.push(("trace", path, Span::new(address.0, trace::FILE_BYTES)));
    }
    let Some((_, _, last)) = files.last() else { return };
    // This reserves addresses, not memory. QEMU counts them from the end of DRAM.
    let (slots, limit) = (files.len(), last.end().next_multiple_of(1 << 30));
    qemu.args(["-machine", "nvdimm=on", "-m", &format!("slots={slots},maxmem={limit}")]);
    for (id, path, span) in files {
        let backend = format!("memory-backend-file,id={id},share=on,size={},mem-path=", span.len);
        let path = path.into_os_string().into_vec();
        let escaped = path.split(|&byte| byte == b',').collect::<Vec<_>>().join(&b",,"[..]);
        qemu.arg("-object").arg(OsString::from_vec([backend.into_bytes(), escaped].concat()));
        qemu.args(["-device", &format!("nvdimm,memdev={id},addr={:#x}", span.start)]);
    }
}
