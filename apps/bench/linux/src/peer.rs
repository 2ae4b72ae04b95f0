//! Round trips to a second process, which is this program again. It reads requests from its
//! standard input until that ends, and answers on its standard output.

use std::env;
use std::fs::File;
use std::hint::black_box;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use crate::measure;
use crate::prelude::*;

pub const FLAG: &str = "--peer";
const BATCH: u32 = 500;
const ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

/// Runs `client` while a peer serves it. Dropping its ends of the channels ends the peer.
fn with_peer(
    service: &str,
    (input, output): (impl Into<Stdio>, impl Into<Stdio>),
    client: impl FnOnce() -> Result<Duration>,
) -> Result<Duration> {
    let program = env::current_exe()?;
    let mut peer =
        Command::new(program).args([FLAG, service]).stdin(input).stdout(output).spawn()?;
    let time = client();
    peer.wait().and(time)
}

/// Times `request` and its reply, on a pipe each way.
fn on_pipes<const N: usize>(service: &str, request: &[u8], expected: [u8; N]) -> Result<Duration> {
    let ((input, mut requests), (mut replies, output)) = (io::pipe()?, io::pipe()?);
    with_peer(service, (input, output), move || {
        let mut reply = [0; N];
        let call = |_: &()| {
            requests.write_all(black_box(request))?;
            replies.read_exact(&mut reply)
        };
        let time = measure(BATCH, || Ok(()), call)?;
        assert_eq!(reply, expected);
        Ok(time)
    })
}

pub fn echo<const BYTES: usize>() -> Result<Duration> {
    on_pipes("echo", &[7; BYTES], [7; BYTES])
}

/// Two integers, and their sum.
pub fn add() -> Result<Duration> {
    on_pipes("add", [40, 2].map(u64::to_le_bytes).as_flattened(), 42_u64.to_le_bytes())
}

/// Asking for a descriptor, and getting it. A pipe is the cheapest way to ask.
pub fn exchange() -> Result<Duration> {
    let ((input, mut requests), (socket, output)) = (io::pipe()?, UnixDatagram::pair()?);
    let obtain = move |_: &()| {
        requests.write_all(&[0])?;
        let mut space = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        descriptor.ok_or_else(|| Error::other("no descriptor came"))
    };
    with_peer("lend", (input, OwnedFd::from(output)), || measure(50, || Ok(()), obtain))
}

pub fn serve(service: &str) -> Result<()> {
    // The standard streams themselves would add a buffer and a lock.
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut serve = |answer: &mut dyn FnMut(&[u8]) -> Result<()>| {
        let mut request = [0; 64];
        while let len @ 1.. = input.read(&mut request)? {
            answer(&request[..len])?;
        }
        Ok(())
    };
    match service {
        "echo" => serve(&mut |request| output.write_all(request)),
        "add" => serve(&mut |request| {
            let sum: u64 = request.as_chunks().0.iter().copied().map(u64::from_le_bytes).sum();
            output.write_all(&sum.to_le_bytes())
        }),
        "lend" => {
            let file = File::open(env::current_exe()?)?;
            let (lent, mut space) = ([file.as_fd()], [MaybeUninit::uninit(); ONE_DESCRIPTOR]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&lent));
            serve(&mut |request| {
                sendmsg(&output, &[IoSlice::new(request)], &mut control, SendFlags::empty())?;
                Ok(())
            })
        }
        _ => Err(Error::other(format!("no service `{service}`"))),
    }
}
