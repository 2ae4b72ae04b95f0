//! nginx: a server, and on a second PE the load that stands for its network interface.
//!
//! A request is a message. The server sends the page by writing it to the load's memory.

use skerry::cap::MemCap;
use skerry::env;
use skerry::fs::{self, File};
use skerry::prelude::*;
use skerry::process::{self, Worker};
use skerry::time::Duration;

use super::content::Content;
use super::trace::Call::{Open, Read, Send, Stat, Write};
use super::trace::{Shape, Trace};
use super::{provide, shared};
use crate::run::instance::Job;
use crate::{ensure, helper};

pub const NAME: &str = "web";
pub const ROLE: &str = "web-server";

/// How many requests make a run. Each follows the answer to the last.
const REQUESTS: u32 = 10;
const PAGE: &str = "index.html";
const PAGE_BYTES: usize = 18_000;
const LOG: &str = "access.log";

const REQUEST: Shape = Shape {
    calls: &[(Open, 1), (Stat, 1), (Read, 1), (Send, 1), (Write, 1)],
    instructions: 123_000,
};

#[skerry::protocol]
trait Web {
    fn send_to(&mut self, memory: MemCap) -> Result<()>;
    /// Sends a page to `offset` of that memory, and returns its length.
    fn get(&mut self, page: &str, offset: u64) -> Result<u64>;
    fn check(&mut self) -> Result<()>;
}

pub struct Load {
    server: Worker<WebClient>,
    received: MemCap,
}

impl Load {
    pub fn new() -> Result<Self> {
        provide(PAGE, |path| Content::new().write(&mut File::create(path)?, 0..PAGE_BYTES))?;
        let server: Worker<WebClient> = helper(ROLE, env::group()).spawn_worker()?;
        let received = MemCap::allocate(u64::from(REQUESTS) * PAGE_BYTES as u64)?;
        server.send_to(&received)?;
        Ok(Self { server, received })
    }
}

impl Job for Load {
    fn run(&mut self) -> Result<()> {
        (0..REQUESTS)
            .try_fold(0, |end, _| self.server.get(PAGE, end).map(|len| end + len))
            .map(drop)
    }

    fn check(&mut self) -> Result<()> {
        let (content, mut page) = (Content::new(), vec![0; PAGE_BYTES]);
        for request in 0..u64::from(REQUESTS) {
            self.received.read(request * PAGE_BYTES as u64, &mut page)?;
            ensure(page == content.at(0, PAGE_BYTES), "a response has the wrong bytes")?;
        }
        self.server.check()
    }

    fn report(&self, time: Duration) {
        println!("figure requests_per_second {:.1}", f64::from(REQUESTS) / time.as_secs_f64());
    }
}

struct Server {
    trace: Trace,
    root: String,
    log: File,
    buffer: Vec<u8>,
    network: Option<MemCap>,
}

pub fn serve() -> Result<()> {
    process::serve_parent(WebClient::serve(Server {
        trace: Trace::new(&REQUEST)?,
        root: shared(""),
        log: File::options().append(true).create(true).open(LOG)?,
        buffer: vec![0; PAGE_BYTES],
        network: None,
    })?)
}

impl Web for Server {
    fn send_to(&mut self, memory: MemCap) -> Result<()> {
        self.network = Some(memory);
        Ok(())
    }

    fn get(&mut self, page: &str, offset: u64) -> Result<u64> {
        let Self { trace, root, log, buffer, network } = self;
        let mut file = trace.open(&format!("{root}{page}"))?;
        let len = trace.stat_open(&file)?.len();
        let body = trace.read(&mut file, buffer)?;
        trace.before(Send);
        network.as_ref().ok_or(Error::NetworkDown)?.write(offset, body)?;
        trace.write(log, format!("127.0.0.1 \"GET /{page} HTTP/1.0\" 200 {len}\n").as_bytes())?;
        Ok(len)
    }

    fn check(&mut self) -> Result<()> {
        let logged = fs::read_to_string(LOG)?.lines().count();
        ensure(logged == REQUESTS as usize, "the log has the wrong number of lines")?;
        self.trace.check(REQUESTS)
    }
}
