//! Points a command's streams at files, at one another and at here-documents.

use alloc::string::String;

use skerry::fs::{self, File, OpenOptions};
use skerry::io::{Channel, Stdio};

use super::launch::Placement;
use super::subshell::Work;
use super::{Flow, Shell, Stop};
use crate::expand;
use crate::state::Status;
use crate::syntax::{Access, Quote, Redirection, Target};

/// Text of this length fits in any pipe, so it can be written before anybody reads.
const PIPE_ROOM_BYTES: usize = 4096;

impl Shell {
    /// Runs something with `redirections` in force, unless one of them fails.
    pub(super) fn redirected<T: From<Status>>(
        &mut self,
        redirections: &[Redirection],
        run: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<T> {
        let outer = (!redirections.is_empty()).then(|| self.streams.clone());
        let flow = self.redirect(redirections).and_then(|status| match status {
            Status::SUCCESS => run(self),
            failure => Ok(failure.into()),
        });
        let Some(outer) = outer else { return flow };
        self.streams = outer;
        match fs::check_closed() {
            Ok(()) => flow,
            Err(error) => flow.and(Ok(self.fail(error).into())),
        }
    }

    /// Applies `redirections` from left to right, as far as the first that fails.
    #[inline(never)]
    pub(super) fn redirect(&mut self, redirections: &[Redirection]) -> Flow {
        for Redirection { channel, target } in redirections {
            self.streams[*channel] = match target {
                Target::Duplicate(other) => self.streams[*other].clone(),
                Target::Text(word) => {
                    let text = expand::text(self, word)?;
                    self.stream_of(text)?
                }
                Target::File(access, word) => match expand::text(self, word)?.as_str() {
                    "/dev/null" => Stdio::null(),
                    "/dev/stdin" => self.streams[Channel::Input].clone(),
                    "/dev/stdout" => self.streams[Channel::Output].clone(),
                    "/dev/stderr" => self.streams[Channel::Error].clone(),
                    path => match open(path, *access) {
                        Ok(file) => file.into(),
                        Err(error) => return self.cannot_redirect(path, error),
                    },
                },
            };
        }
        Ok(Status::SUCCESS)
    }

    /// Under `set -e` this ends the script here, as a compound command's status is not checked.
    fn cannot_redirect(&self, path: &str, error: skerry::Error) -> Flow {
        let status = self.fail(format_args!("{}: {error}", Quote(path)));
        let fatal = self.state.options.exit_on_error && !self.context.tested;
        if fatal { Err(Stop::Exit(status)) } else { Ok(status) }
    }

    /// A stream from which `text` can be read. A subshell writes text that a pipe might not hold,
    /// and ends when it is done or the reader has gone.
    fn stream_of(&mut self, text: String) -> Flow<Stdio> {
        let (reader, writer) = self.pipe()?;
        let outer = core::mem::replace(&mut self.streams[Channel::Output], writer);
        let started = match text.len() {
            ..=PIPE_ROOM_BYTES => self.print(text).is_ok_and(Status::success),
            _ => self.start_subshell(Work::Print(text), Placement::BACKGROUND).id().is_some(),
        };
        self.streams[Channel::Output] = outer;
        started.then_some(reader).ok_or(Stop::Error(Status::FAILURE))
    }
}

fn open(path: &str, access: Access) -> skerry::Result<File> {
    match access {
        Access::Read => File::open(path),
        Access::Truncate => File::create(path),
        Access::Append => OpenOptions::new().append(true).create(true).open(path),
    }
}
