//! The packet with which `skerry gdb` tells the stub what to debug, and its answer.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail};

use super::link::{Link, hex, unhex};

const PREFIX: &str = "qSkerry:";

/// Connects to the stub. Returns the connection, ready for gdb, and the program's file.
pub fn greet(socket: &Path, program: &str) -> Result<(UnixStream, PathBuf)> {
    let stream = UnixStream::connect(socket).with_context(|| {
        format!("no system listens on {}; start one with `run --gdb`", socket.display())
    })?;
    let mut link = Link::to_stub(stream);
    // A stub that is busy answers without listening.
    let _ = link.send(format!("{PREFIX}{}", hex(program)));
    let answer = link.receive().context("the system ended before it answered")?;
    let answer = String::from_utf8_lossy(&answer);
    match answer.split_once(':').and_then(|(kind, text)| Some((kind, unhex(text)?))) {
        Some(("file", path)) => Ok((link.into_stream(), OsString::from_vec(path).into())),
        Some(("error", text)) => bail!("{}", String::from_utf8_lossy(&text)),
        _ => bail!("what listens on {} is not Skerry", socket.display()),
    }
}

/// The program that `packet` asks for, if it is a greeting.
pub fn parse(packet: &[u8]) -> Option<String> {
    String::from_utf8(unhex(str::from_utf8(packet).ok()?.strip_prefix(PREFIX)?)?).ok()
}

pub fn answer(file: Result<&Path, &Error>) -> String {
    match file {
        Ok(file) => format!("file:{}", hex(file.as_os_str().as_bytes())),
        Err(error) => format!("error:{}", hex(format!("{error:#}"))),
    }
}
