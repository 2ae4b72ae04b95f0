//! Bytes through a pipe, and through a connection by loopback.

use core::convert::Infallible;

use skerry::io;
use skerry::net::{Ipv4Addr, Shutdown, SocketAddrV4, TcpListener, TcpStream};
use skerry::prelude::*;

use super::{Checked, Shift, content, ensure};

const ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 7000);
/// Either kind of stream takes this much before anybody reads.
const PIECE_BYTES: usize = 8 << 10;

pub fn pipes(shift: &mut Shift) -> Checked<Infallible> {
    shift.repeat(|round, _| {
        let (mut reader, mut writer) = io::pipe()?;
        pass(round, &mut writer, &mut reader)?;
        drop(writer);
        ensure(reader.read(&mut [0])? == 0, "a pipe has more than was written")
    })
}

pub fn tcp(shift: &mut Shift) -> Checked<Infallible> {
    let listener = TcpListener::bind(ADDRESS)?;
    shift.repeat(|round, _| {
        let mut near = TcpStream::connect(ADDRESS)?;
        let mut far = loop {
            // Anybody may connect.
            match listener.accept()? {
                (stream, peer) if peer == near.local_addr() => break stream,
                _ => {}
            }
        };
        pass(round, &mut near, &mut far)?;
        pass(round + 1, &mut far, &mut near)?;
        near.shutdown(Shutdown::Write)?;
        ensure(far.read(&mut [0])? == 0, "a connection has more than was written")
    })
}

fn pass(round: u64, writer: &mut impl Write, reader: &mut impl Read) -> Checked {
    for piece in content(round, 100_000).chunks(PIECE_BYTES) {
        let mut read = vec![0; piece.len()];
        writer.write_all(piece)?;
        reader.read_exact(&mut read)?;
        ensure(read == piece, "a stream has changed its bytes")?;
    }
    Ok(())
}
