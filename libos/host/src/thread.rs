//! The thread that plays one program. It runs only between an answer and its next request.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use skerry_abi::dtu::{Command, Header};
use skerry_abi::{Error, Result, Selector, VirtAddr};
use skerry_sys::host::{self, Host};

pub enum Request {
    /// With the payload in the outbox.
    Command(Command, Vec<u8>),
    Read {
        endpoint: Selector,
        offset: u64,
        len: usize,
    },
    Write {
        endpoint: Selector,
        offset: u64,
        bytes: Vec<u8>,
    },
    Load {
        address: VirtAddr,
        len: usize,
    },
    Store {
        address: VirtAddr,
        bytes: Vec<u8>,
    },
    Panicked,
}

pub struct Answer {
    pub result: Result<u64>,
    /// Present if `bytes` is a message for the inbox.
    pub header: Option<Header>,
    pub bytes: Vec<u8>,
}

impl From<Result<u64>> for Answer {
    fn from(result: Result<u64>) -> Self {
        Self { result, header: None, bytes: Vec::new() }
    }
}

/// The machine's end. Dropping it ends the thread.
pub struct Thread {
    answers: Option<Sender<Answer>>,
    requests: Receiver<Request>,
    handle: Option<JoinHandle<()>>,
}

impl Thread {
    /// `program` begins with the first [`Thread::resume`].
    pub fn new(name: String, startup: Vec<u8>, program: impl FnOnce() + Send + 'static) -> Self {
        let ((answers, answered), (requester, requests)) = (mpsc::channel(), mpsc::channel());
        let play = move || {
            if answered.recv().is_ok() {
                let startup = startup.leak();
                host::attach(Dtu { requests: requester.clone(), answers: answered, startup });
                let _ = panic::catch_unwind(AssertUnwindSafe(program));
                let _ = requester.send(Request::Panicked);
            }
        };
        let handle = thread::Builder::new().name(name).spawn(play).expect("the host has threads");
        Self { answers: Some(answers), requests, handle: Some(handle) }
    }

    /// Lets the program run until it next needs the machine.
    pub fn resume(&self, answer: Answer) -> Request {
        let _ = self.answers.as_ref().map(|answers| answers.send(answer));
        self.requests.recv().unwrap_or(Request::Panicked)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.answers = None;
        let _ = self.handle.take().map(JoinHandle::join);
    }
}

/// The program's end.
struct Dtu {
    requests: Sender<Request>,
    answers: Receiver<Answer>,
    startup: &'static [u8],
}

impl Dtu {
    fn ask(&self, request: Request) -> Answer {
        // In the guest a program that has panicked or been stopped runs no destructors. Here it
        // has to unwind, so they run, but nothing that they do reaches the machine.
        if thread::panicking() {
            return Err(Error::ShuttingDown).into();
        }
        let _ = self.requests.send(request);
        self.answers.recv().unwrap_or_else(|_| panic::resume_unwind(Box::new("stopped")))
    }
}

impl Host for Dtu {
    fn execute(
        &mut self,
        command: Command,
        outbox: &[u8],
        inbox: &mut dyn FnMut(Header, &[u8]),
    ) -> Result<u64> {
        let Answer { result, header, bytes } = self.ask(Request::Command(command, outbox.to_vec()));
        header.inspect(|&header| inbox(header, &bytes));
        result
    }

    fn read(&mut self, endpoint: Selector, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let Answer { result, bytes, .. } =
            self.ask(Request::Read { endpoint, offset, len: buffer.len() });
        buffer[..bytes.len()].copy_from_slice(&bytes);
        result.map(|moved| moved as usize)
    }

    fn write(&mut self, endpoint: Selector, offset: u64, bytes: &[u8]) -> Result<usize> {
        let request = Request::Write { endpoint, offset, bytes: bytes.to_vec() };
        self.ask(request).result.map(|moved| moved as usize)
    }

    fn load(&mut self, address: VirtAddr, buffer: &mut [u8]) {
        let bytes = self.ask(Request::Load { address, len: buffer.len() }).bytes;
        buffer[..bytes.len()].copy_from_slice(&bytes);
    }

    fn store(&mut self, address: VirtAddr, bytes: &[u8]) {
        self.ask(Request::Store { address, bytes: bytes.to_vec() });
    }

    fn startup(&self) -> &'static [u8] {
        self.startup
    }
}
