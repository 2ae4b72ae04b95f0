//! The host's end of the console link, which carries the launcher's standard streams.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use skerry_abi::console::{MAX_CHUNK_BYTES, TAKEN_FRAMES, ToGuest, ToHost};

use super::frames::{self, Frames};

/// The way to the guest, shared by the threads that have something to tell it.
#[derive(Clone)]
pub struct Uplink(Option<Arc<Mutex<UnixStream>>>);

/// Room in the guest for more input.
pub struct Credit {
    bytes: usize,
}

impl Uplink {
    /// Without a link, nothing is sent.
    pub fn new(link: Option<UnixStream>) -> Self {
        Self(link.map(|link| Arc::new(Mutex::new(link))))
    }

    /// Sending fails only once QEMU has gone, which the readers of its links report.
    pub fn send(&self, frame: ToGuest) {
        if let Some(link) = &self.0 {
            let _ = frames::write(&*link.lock().unwrap_or_else(PoisonError::into_inner), &frame);
        }
    }
}

/// Copies the guest's output to ours until QEMU has gone.
pub fn relay_output(link: impl Read, uplink: &Uplink, credits: &Sender<Credit>) -> Result<()> {
    let mut stdout = unbuffered(io::stdout())?;
    let mut frames = Frames::new(link);
    let mut taken = 0;
    while let Some(frame) = frames.next() {
        match frame.context("the console sent a damaged frame")? {
            ToHost::Output(bytes) => {
                stdout.write_all(bytes).context("cannot write to standard output")?;
            }
            // Losing messages is no reason to lose output too.
            ToHost::Error(bytes) => _ = io::stderr().write_all(bytes),
            ToHost::Want(bytes) => _ = credits.send(Credit { bytes: bytes as usize }),
        }
        taken = (taken + 1) % TAKEN_FRAMES;
        if taken == 0 {
            uplink.send(ToGuest::Taken);
        }
    }
    Ok(())
}

/// Copies our input to the guest as it asks. A guest that never asks leaves it to the next reader.
pub fn relay_input(uplink: &Uplink, credits: Receiver<Credit>) -> Result<()> {
    let mut stdin = unbuffered(io::stdin())?;
    let mut chunk = [0; MAX_CHUNK_BYTES];
    for Credit { mut bytes } in credits {
        while bytes > 0 {
            let room = &mut chunk[..bytes.min(MAX_CHUNK_BYTES)];
            let count = stdin.read(room).context("cannot read standard input")?;
            if count == 0 {
                uplink.send(ToGuest::EndOfInput);
                return Ok(());
            }
            uplink.send(ToGuest::Input(&chunk[..count]));
            bytes -= count;
        }
    }
    Ok(())
}

fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
