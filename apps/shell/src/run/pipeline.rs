//! Commands that run beside the shell: in pipelines, in the background and in `$(...)`.

use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::{mem, slice};

use skerry::time::Instant;

use skerry::io::{self, Channel, MAX_STREAM_BYTES, Stdio};

use super::jobs::Process;
use super::launch::Placement;
use super::subshell::Work;
use super::{Flow, Shell, Stop};
use crate::expand::{Files, Host};
use crate::files::FileSystem;
use crate::state::{State, Status};
use crate::syntax::{Body, Chain, Command, List, Pipeline};

/// The most output that one `$(...)` may have.
const MAX_SUBSTITUTION_BYTES: usize = 16 << 20;

impl Shell {
    pub(super) fn pipeline(&mut self, pipeline: &Pipeline) -> Flow {
        self.interrupts.check()?;
        let status = self.testing(pipeline.negated, |shell| {
            shell.timed(pipeline.timed, |shell| match pipeline.stages.as_slice() {
                [only] => shell.command(only),
                stages => shell.run_stages(stages),
            })
        })?;
        if pipeline.negated {
            return Ok(Status::from(!status.success()));
        }
        // Inside any other command, each failure has had this check already.
        let is_leaf = |stages: &[Rc<Command>]| {
            stages.len() > 1
                || matches!(
                    stages[0].body,
                    Body::Simple { .. } | Body::Subshell(_) | Body::On { .. }
                )
        };
        let fatal =
            self.state.options.exit_on_error && !self.context.tested && is_leaf(&pipeline.stages);
        if fatal && !status.success() { Err(Stop::Exit(status)) } else { Ok(status) }
    }

    /// Runs something, and if it is `timed` reports how long it took.
    pub fn timed(&mut self, timed: bool, run: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let start = timed.then(Instant::now);
        let flow = run(self);
        if let Some(time) = start.map(|start| start.elapsed()) {
            self.tell(format_args!("real {}.{:06} s", time.as_secs(), time.subsec_micros()));
        }
        flow
    }

    #[inline(never)]
    fn run_stages(&mut self, stages: &[Rc<Command>]) -> Flow {
        let mut processes = self.start_stages(stages, Placement::FOREGROUND)?;
        self.wait_for_all(&mut processes)
    }

    /// The status is the last one's, or with `pipefail` that of the last one that failed.
    pub fn wait_for_all(&mut self, processes: &mut [Process]) -> Flow {
        processes.iter_mut().try_fold(Status::SUCCESS, |earlier, process| {
            let status = process.wait(self)?;
            Ok(if status.success() && self.state.options.pipefail { earlier } else { status })
        })
    }

    /// Starts commands with a pipe between each two. The shell keeps no end of any pipe.
    fn start_stages(&mut self, stages: &[Rc<Command>], placement: Placement) -> Flow<Vec<Process>> {
        let outer = self.streams.clone();
        let mut start = |stage, position: usize| {
            let (next_input, output) = match position + 1 < stages.len() {
                true => self.pipe()?,
                false => (Stdio::null(), outer[Channel::Output].clone()),
            };
            self.streams[Channel::Output] = output;
            let process = self.start(stage, placement);
            self.streams[Channel::Input] = next_input;
            process
        };
        let processes =
            stages.iter().zip(0..).map(|(stage, position)| start(stage, position)).collect();
        self.streams = outer;
        processes
    }

    /// Starts a command without waiting for anything, and without a subshell where it needs none.
    fn start(&mut self, command: &Rc<Command>, placement: Placement) -> Flow<Process> {
        self.context.line = command.line;
        match &command.body {
            Body::Simple { assignments, words } if !command.needs_tending() => {
                self.isolated(|shell| {
                    let start = |shell: &mut Self, words: &[String]| {
                        Ok(shell.start_words(words, placement))
                    };
                    shell.simple(assignments, words, &command.redirections, start)
                })
            }
            _ => Ok(self.start_subshell(Work::Command(command.clone()), placement)),
        }
    }

    /// Starts a chain's commands directly if it is a plain pipeline, and else in a subshell.
    fn start_chains(&mut self, chains: &[Chain], placement: Placement) -> Flow<Vec<Process>> {
        match chains {
            [
                Chain {
                    first: Pipeline { negated: false, timed: false, stages },
                    rest,
                    background: None,
                },
            ] if rest.is_empty() => self.start_stages(stages, placement),
            _ => Ok(vec![self.start_subshell(Work::List(List(chains.into())), placement)]),
        }
    }

    /// A job reads nothing unless it redirects its input, so it cannot take what is typed.
    #[inline(never)]
    pub(super) fn start_job(&mut self, chain: &Chain, text: &str) -> Flow {
        self.jobs.poll();
        let chain = Chain { background: None, ..chain.clone() };
        let input = mem::replace(&mut self.streams[Channel::Input], Stdio::null());
        let processes = self.start_chains(slice::from_ref(&chain), Placement::BACKGROUND);
        self.streams[Channel::Input] = input;
        let job = self.jobs.add(text, processes?);
        self.state.last_job = job.id;
        if let Some(id) = job.id.filter(|_| self.interactive) {
            let announcement = format!("[{}] {id}", job.number);
            self.tell(announcement);
        }
        Ok(Status::SUCCESS)
    }

    pub(super) fn pipe(&self) -> Flow<(Stdio, Stdio)> {
        io::pipe().map_err(|error| self.abort(format_args!("cannot make a pipe: {error}")))
    }
}

impl Host for Shell {
    type Stop = Stop;

    fn state(&mut self) -> &mut State {
        &mut self.state
    }

    fn files(&self) -> &dyn Files {
        &FileSystem
    }

    fn output_of(&mut self, list: &List) -> Flow<String> {
        let (reader, writer) = self.pipe()?;
        let outer = mem::replace(&mut self.streams[Channel::Output], writer);
        let processes = self.start_chains(&list.0, Placement::FOREGROUND);
        self.streams[Channel::Output] = outer;
        let mut processes = processes?;

        let mut output = Vec::new();
        loop {
            let piece = self.interrupts.wait(reader.start_read(MAX_STREAM_BYTES))?;
            let piece = piece
                .map_err(|error| self.abort(format_args!("cannot read from `$(...)`: {error}")))?;
            if piece.is_empty() {
                break;
            }
            output.extend_from_slice(&piece);
            if output.len() > MAX_SUBSTITUTION_BYTES {
                let limit = MAX_SUBSTITUTION_BYTES >> 20;
                return Err(
                    self.abort(format_args!("`$(...)` has more than {limit} MiB of output"))
                );
            }
        }
        self.substitution = self.wait_for_all(&mut processes)?;
        String::from_utf8(output)
            .map_err(|_| self.abort("the output of `$(...)` is not UTF-8 text"))
    }

    fn refuse(&mut self, message: String) -> Stop {
        self.abort(message)
    }
}
