//! CEP's figures 10 and 11: reading a string through a cached handle, and asking the server for it.

use skerry::kv::Store;
use skerry::prelude::*;
use skerry::time::{self, Duration, Instant};

use crate::ensure;

/// A pass reads each of this many keys once.
const KEYS: usize = 20;
/// Long enough for the services to finish what a write has left them to do.
const REST: Duration = Duration::from_millis(10);

pub fn by_size() -> Result<()> {
    for bytes in [1, 4, 16, 64, 256, 1024, 4096, 16384] {
        let mut keys = Keys::cached(bytes)?;
        let times = [
            ("server", keys.ask_server()?),
            ("handle_hit", keys.use_handles(KEYS)?),
            ("handle_miss", keys.use_handles(0)?),
        ];
        for (path, time) in times {
            println!("figure latency {} bytes={bytes} path={path}", time.as_nanos());
        }
    }
    Ok(())
}

pub fn by_hit_rate() -> Result<()> {
    for bytes in [1, 512] {
        let mut keys = Keys::cached(bytes)?;
        for hits in [0, 4, 8, 12, 14, 16, 17, 18, 19, 20] {
            let labels = format!("hit_rate={} bytes={bytes}", 100 * hits / KEYS);
            for (path, time) in
                [("server", keys.ask_server()?), ("handle", keys.use_handles(hits)?)]
            {
                println!("figure latency {} {labels} path={path}", time.as_nanos());
            }
        }
    }
    Ok(())
}

/// Keys to which the reader has handles, and the values that they should have.
struct Keys {
    reader: Store,
    writer: Store,
    entries: Vec<(String, Vec<u8>)>,
}

impl Keys {
    fn cached(bytes: usize) -> Result<Self> {
        let entry = |index| (format!("key:{index:02}"), vec![index as u8; bytes]);
        let entries = (0..KEYS).map(entry).collect();
        let mut keys =
            Self { reader: Store::connect("kv")?, writer: Store::connect("kv")?, entries };
        keys.use_handles(0)?;
        Ok(keys)
    }

    fn ask_server(&mut self) -> Result<Duration> {
        self.pass(|store, key| store.fetch(key))
    }

    /// All but `hits` of the keys are overwritten first, which revokes their handles.
    fn use_handles(&mut self, hits: usize) -> Result<Duration> {
        for (key, value) in &mut self.entries[hits..] {
            value[0] = value[0].wrapping_add(1);
            self.writer.set(key, value)?;
        }
        self.pass(|store, key| store.get(key))
    }

    /// The mean time of a read.
    fn pass(&mut self, read: fn(&mut Store, &str) -> Result<Option<Vec<u8>>>) -> Result<Duration> {
        let mut values = Vec::with_capacity(KEYS);
        time::sleep(REST);
        let start = Instant::now();
        for (key, _) in &self.entries {
            values.push(read(&mut self.reader, key)?);
        }
        let time = start.elapsed() / KEYS as u32;
        let expected = self.entries.iter().map(|(_, value)| Some(value));
        ensure(values.iter().map(Option::as_ref).eq(expected), "a read gave the wrong value")?;
        Ok(time)
    }
}
