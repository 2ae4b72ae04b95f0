//! Runs parsed commands.
//!
//! Skerry has no `fork`. Whatever must run beside the shell, or in another group, is a VPE of its
//! own: the program that a command names, or else a [`subshell`].

mod compound;
mod interrupt;
pub mod jobs;
mod launch;
mod pipeline;
mod redirect;
mod simple;
pub mod streams;
pub mod subshell;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Display;
use core::mem;

use serde::{Deserialize, Serialize};
use skerry::Error;

pub use interrupt::Interrupts;
use jobs::Jobs;
pub use launch::Meaning;
use streams::Streams;

use skerry::io::Channel;

use crate::editor::History;
use crate::stack;
use crate::state::{State, Status, Variable};
use crate::syntax::{Chain, Connector, Line, List, Parser, Problem, Source, SyntaxError};

/// Why commands are being skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The loops still to leave, the innermost included.
    Break(usize),
    Continue(usize),
    Return(Status),
    /// An error that was reported. It ends a script, or one interactive line.
    Error(Status),
    Interrupted,
    Exit(Status),
}

impl Stop {
    /// The status of a shell that this ends.
    pub fn status(self) -> Status {
        match self {
            Self::Break(_) | Self::Continue(_) => Status::SUCCESS,
            Self::Return(status) | Self::Error(status) | Self::Exit(status) => status,
            Self::Interrupted => Status::INTERRUPTED,
        }
    }
}

pub type Flow<T = Status> = Result<T, Stop>;

/// What the running command stands in. A subshell starts from the same.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Context {
    /// The script's file, for messages.
    pub script: Option<String>,
    pub line: Line,
    /// Whether a failure is being tested for, so that `set -e` lets it pass.
    tested: bool,
}

/// Variables as they were before something hid them.
type Shadowed = Vec<(String, Option<Variable>)>;

pub struct Shell {
    pub state: State,
    pub context: Context,
    pub streams: Streams,
    pub jobs: Jobs,
    pub history: History,
    pub interrupts: Interrupts,
    pub interactive: bool,
    /// How many loops the command is in.
    pub loops: usize,
    /// For each function in progress, what its `local` variables hide.
    pub locals: Vec<Shadowed>,
    /// The status of the last `$(...)` in the current command.
    substitution: Status,
}

impl Shell {
    pub fn new(state: State) -> Self {
        Self {
            state,
            context: Context::default(),
            streams: Streams::inherited(),
            jobs: Jobs::default(),
            history: History::default(),
            interrupts: Interrupts::default(),
            interactive: false,
            loops: 0,
            locals: Vec::new(),
            substitution: Status::SUCCESS,
        }
    }

    /// Runs each command of `source` as soon as it is read. `before` precedes its first line.
    pub fn run_source(&mut self, source: &mut dyn Source, before: Line) -> Flow {
        let mut parser = Parser::after(source, before);
        let mut status = Status::SUCCESS;
        while let Some(list) = parser.next_list().map_err(|error| self.refuse_syntax(error))? {
            if !list.0.is_empty() {
                status = self.list(&list)?;
            }
        }
        Ok(status)
    }

    pub fn refuse_syntax(&mut self, error: SyntaxError) -> Stop {
        if error.problem == Problem::Cancelled {
            return Stop::Interrupted;
        }
        self.context.line = error.line;
        self.abort(error.problem)
    }

    pub fn list(&mut self, list: &List) -> Flow {
        let mut status = Status::SUCCESS;
        for chain in &list.0 {
            status = match &chain.background {
                Some(text) => self.start_job(chain, text)?,
                None => self.chain(chain)?,
            };
            self.state.status = status;
        }
        Ok(status)
    }

    fn chain(&mut self, chain: &Chain) -> Flow {
        let mut status =
            self.testing(!chain.rest.is_empty(), |shell| shell.pipeline(&chain.first))?;
        for (position, (connector, pipeline)) in (1..).zip(&chain.rest) {
            self.state.status = status;
            if status.success() == (*connector == Connector::And) {
                status =
                    self.testing(position < chain.rest.len(), |shell| shell.pipeline(pipeline))?;
            }
        }
        Ok(status)
    }

    /// Runs something whose failure, if it is `tested`, does not count for `set -e`.
    fn testing(&mut self, tested: bool, run: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let outer = self.context.tested;
        self.context.tested |= tested;
        let flow = run(self);
        self.context.tested = outer;
        flow
    }

    /// Runs something that may come back here, and so takes stack.
    pub fn deeper(&mut self, run: impl FnOnce(&mut Self) -> Flow) -> Flow {
        if stack::has_room() { run(self) } else { Err(self.abort(stack::EXHAUSTED)) }
    }

    /// Runs something as `( )` does: the shell is afterwards as it was, and only Ctrl-C gets out.
    fn isolated<T: From<Status>>(&mut self, run: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let outer = (self.state.clone(), self.streams.clone(), self.locals.clone());
        let directory = skerry::env::current_dir();
        let jobs = self.jobs.set_aside();
        let interactive = mem::take(&mut self.interactive);
        let flow = run(self);
        (self.state, self.streams, self.locals) = outer;
        (self.jobs, self.interactive) = (jobs, interactive);
        if skerry::env::current_dir() != directory
            && let Err(error) = skerry::env::set_current_dir(&directory)
        {
            return Err(self.abort(format_args!("cannot return to {directory}: {error}")));
        }
        match flow {
            Err(stop) if stop != Stop::Interrupted => Ok(stop.status().into()),
            flow => flow,
        }
    }

    /// Writes a built-in's output.
    pub fn print(&mut self, output: impl AsRef<[u8]>) -> Flow {
        match self.streams.write(Channel::Output, output.as_ref()) {
            Ok(()) => Ok(Status::SUCCESS),
            Err(Error::BrokenPipe) => Err(Stop::Error(Status::BROKEN_PIPE)),
            Err(error) => Ok(self.fail(format_args!("cannot write: {error}"))),
        }
    }

    /// Writes a line to standard error. If that fails, there is nowhere left to say so.
    pub fn tell(&self, message: impl Display) {
        _ = self.streams.write(Channel::Error, format!("{message}\n").as_bytes());
    }

    /// Reports a failed command, with its place in the script.
    pub fn fail(&self, message: impl Display) -> Status {
        match &self.context {
            Context { script: Some(script), line: Line(line), .. } => {
                self.tell(format_args!("{script}: line {line}: {message}"));
            }
            Context { line: Line(line @ 2..), .. } if !self.interactive => {
                self.tell(format_args!("sh: line {line}: {message}"))
            }
            _ => self.tell(format_args!("sh: {message}")),
        }
        Status::FAILURE
    }

    /// Reports bad arguments.
    pub fn misuse(&self, message: impl Display) -> Status {
        self.fail(message);
        Status::USAGE
    }

    /// Reports an error after which a script cannot safely go on.
    pub fn abort(&self, message: impl Display) -> Stop {
        Stop::Error(self.misuse(message))
    }
}
