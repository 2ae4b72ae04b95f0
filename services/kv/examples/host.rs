//! The engine on the host, with nothing durable behind it, for comparing it with Redis.
//!
//! It listens on a free port of 127.0.0.1, prints the address, and runs until its input ends.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, UNIX_EPOCH};
use std::{process, thread};

use skerry_kv::engine::{ClientId, Engine, Peer, Settings};
use skerry_kv::keyspace::Keyspace;

enum Event {
    Connected(TcpStream),
    /// No bytes are the end of the input.
    Received(usize, Vec<u8>),
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().expect("the clock is past 1970")
}

fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let local = listener.local_addr()?;
    println!("{local}");
    thread::spawn(|| process::exit(io::copy(&mut io::stdin(), &mut io::sink()).map_or(1, |_| 0)));
    let (sender, events) = mpsc::channel();
    let arrivals = sender.clone();
    thread::spawn(move || {
        listener.incoming().flatten().try_for_each(|stream| arrivals.send(Event::Connected(stream)))
    });

    let settings = Settings { password: None, port: local.port(), seed: 1, max_clients: 1000 };
    let (mut engine, mut keyspace) = (Engine::new(settings, now()), Keyspace::new());
    // Connections are numbered apart from clients, whose ids are used again.
    let mut outputs = BTreeMap::<ClientId, (usize, Sender<Vec<u8>>)>::new();
    for number in 0.. {
        let deadline = engine.next_deadline(&keyspace).map_or(u64::MAX, |it| it.0.max(0) as u64);
        let event = events.recv_timeout(Duration::from_millis(deadline).saturating_sub(now()));
        engine.set_time(now());
        match event {
            Ok(Event::Connected(mut stream)) => {
                let Ok(remote) = stream.peer_addr() else { continue };
                match engine.connect(Peer::Tcp { remote, local }) {
                    Ok(id) => _ = outputs.insert(id, (number, relay(stream, number, &sender)?)),
                    Err(refusal) => _ = stream.write_all(refusal),
                }
            }
            Ok(Event::Received(from, bytes)) => match outputs.iter().find(|it| it.1.0 == from) {
                Some((&id, _)) if bytes.is_empty() => engine.end_of_input(id),
                Some((&id, _)) => engine.receive(&mut keyspace, id, &bytes),
                None => {}
            },
            Err(_) => {}
        }
        engine.tick(&mut keyspace);
        keyspace.free_flushed();
        while let Some(id) = engine.next_ready() {
            _ = outputs[&id].1.send(engine.output(id).to_vec());
            engine.sent(id, engine.output(id).len());
            if engine.is_closing(id) {
                engine.disconnect(id);
                outputs.remove(&id);
            }
        }
    }
    Ok(())
}

/// Starts a connection's reader and writer. Dropping the result closes it.
fn relay(
    mut stream: TcpStream,
    number: usize,
    events: &Sender<Event>,
) -> io::Result<Sender<Vec<u8>>> {
    stream.set_nodelay(true)?;
    let (mut reader, events) = (stream.try_clone()?, events.clone());
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = reader.read(&mut buffer) {
            _ = events.send(Event::Received(number, buffer[..len].to_vec()));
        }
        events.send(Event::Received(number, Vec::new()))
    });
    let (sender, output) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || {
        _ = output.iter().try_for_each(|bytes| stream.write_all(&bytes));
        stream.shutdown(Shutdown::Both)
    });
    Ok(sender)
}
