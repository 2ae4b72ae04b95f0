//! The launcher's gdb stub: its socket, and the connections that come to it, one at a time.
//!
//! A connection may begin with a [`greeting`], which names the program. Otherwise it gets the
//! fabric.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, bail};

use super::link::{Link, first_ready};
use super::machine::{Hooks, Machine};
use super::target::{FABRIC, Targets};
use super::{fabric, greeting, program};
use crate::tell;

/// A socket that gdb can connect to. It is removed when this is dropped.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

/// A stub at work.
pub struct Stub {
    /// The end of the stub's link that QEMU is to inherit. The stub ends once this is closed.
    pub qemu: UnixStream,
    exit_status: Arc<OnceLock<u8>>,
    thread: JoinHandle<()>,
}

/// One gdb, and the machine.
pub struct Connection<'a> {
    pub machine: &'a mut Machine,
    /// `None` once it has gone.
    gdb: Option<Link>,
    listener: &'a UnixListener,
}

#[derive(PartialEq, Eq)]
pub enum Input {
    Gdb(Vec<u8>),
    Qemu(Vec<u8>),
    /// gdb has gone. This comes once.
    Gone,
}

impl Socket {
    /// Takes the place of a socket that a killed run has left, but of nothing else.
    pub fn bind(path: &Path) -> Result<Self> {
        let bind = || {
            if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
                match UnixStream::connect(path) {
                    Ok(_) => bail!("another system listens there"),
                    Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                        fs::remove_file(path)?
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            let socket = Self { listener: UnixListener::bind(path)?, path: path.to_owned() };
            // Whoever connects has all of the machine, and QEMU's monitor.
            fs::set_permissions(path, Permissions::from_mode(0o600))?;
            Ok(socket)
        };
        bind().with_context(|| {
            format!("cannot listen for gdb on {} (see --gdb-socket)", path.display())
        })
    }

    pub fn serve(self, fabric: &Path, targets: Targets) -> Result<Stub> {
        let hooks = Hooks::find(fabric)?;
        let path = self.path.display();
        tell(format_args!(
            "skerry: waiting on {path} for the `gdb` command, which starts the system"
        ));
        let (link, qemu) = UnixStream::pair()?;
        let exit_status = Arc::new(OnceLock::new());
        let status = exit_status.clone();
        let thread = thread::spawn(move || {
            let served = Machine::boot(link, hooks)
                .and_then(|mut machine| self.attend(&mut machine, &targets, &status));
            // The link to QEMU fails only when that has ended, which the launcher reports.
            if let Some(error) = served.err().filter(|error| !error.is::<io::Error>()) {
                tell(format_args!("skerry: the gdb stub has failed: {error:#}"));
            }
        });
        Ok(Stub { qemu, exit_status, thread })
    }

    fn attend(
        &self,
        machine: &mut Machine,
        targets: &Targets,
        status: &OnceLock<u8>,
    ) -> Result<()> {
        loop {
            let mut connection = Connection { machine, gdb: None, listener: &self.listener };
            connection.accept()?;
            let served = connection.serve(targets);
            if served.as_ref().is_err_and(|error| error.is::<io::Error>()) {
                connection.reply(format!("W{:02x}", status.wait()));
            }
            connection.gdb.into_iter().for_each(Link::linger);
            served?;
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Stub {
    /// Call this once QEMU has gone.
    pub fn finish(self, exit_status: u8) {
        self.exit_status.get_or_init(|| exit_status);
        drop(self.qemu);
        self.thread.join().expect("the stub does not panic");
    }
}

impl Connection<'_> {
    fn accept(&mut self) -> Result<()> {
        while first_ready(&[self.listener.as_fd(), self.machine.qemu.as_fd()])? == 1 {
            self.machine.qemu.fill()?;
        }
        self.gdb = Some(Link::to_gdb(self.listener.accept()?.0));
        Ok(())
    }

    fn serve(&mut self, targets: &Targets) -> Result<()> {
        let Some(first) = self.request()? else { return Ok(()) };
        let Some(request) = greeting::parse(&first) else { return fabric::serve(self, first) };
        let choice = targets.choose(&request);
        self.reply(greeting::answer(choice.as_ref().map(|choice| &*choice.file)));
        let Ok(choice) = choice else { return Ok(()) };
        match self.request()? {
            None => Ok(()),
            Some(first) if request == FABRIC => fabric::serve(self, first),
            Some(first) => program::serve(self, choice, first),
        }
    }

    /// If gdb has gone, the next input says so.
    pub fn reply(&mut self, packet: impl AsRef<[u8]>) {
        if let Some(gdb) = &mut self.gdb {
            let _ = gdb.send(packet);
        }
    }

    /// gdb's next packet, unless it has gone. Nothing is expected of QEMU meanwhile.
    pub fn request(&mut self) -> Result<Option<Vec<u8>>> {
        while self.gdb.is_some() {
            if let Input::Gdb(packet) = self.next()? {
                return Ok(Some(packet));
            }
        }
        Ok(None)
    }

    /// Waits for either side, and turns any other gdb away. It fails once QEMU has gone.
    pub fn next(&mut self) -> Result<Input> {
        loop {
            if let Some(packet) = self.machine.qemu.take()? {
                return Ok(Input::Qemu(packet));
            }
            let Some(gdb) = &mut self.gdb else {
                return Ok(Input::Qemu(self.machine.qemu.receive()?));
            };
            let alive = match gdb.take() {
                Ok(Some(packet)) => return Ok(Input::Gdb(packet)),
                Ok(None) => match first_ready(&[
                    gdb.as_fd(),
                    self.machine.qemu.as_fd(),
                    self.listener.as_fd(),
                ])? {
                    0 => gdb.fill().is_ok(),
                    1 => self.machine.qemu.fill().map(|()| true)?,
                    _ => {
                        let refusal =
                            greeting::answer(Err(&anyhow::anyhow!("another gdb is attached")));
                        let _ = self
                            .listener
                            .accept()
                            .and_then(|(other, _)| Link::to_gdb(other).send(refusal));
                        true
                    }
                },
                Err(_) => false,
            };
            if !alive {
                self.gdb = None;
                return Ok(Input::Gone);
            }
        }
    }
}
