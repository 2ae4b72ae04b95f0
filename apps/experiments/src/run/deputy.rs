//! The leader's deputy in a group. It reaches the same file service as that group's instances do.

use core::mem::take;

use skerry::env;
use skerry::fs::{self, File};
use skerry::io::Stdio;
use skerry::prelude::*;
use skerry::process::{self, Child, Command, Worker};
use skerry::time::{Duration, Instant};

use super::instance::{InstanceClient, answer_and_await};
use super::options::Options;

pub const ROLE: &str = "deputy";

/// The file in its folder that takes an instance's standard output.
const OUTPUT: &str = "stdout";

#[skerry::protocol]
pub trait Deputy {
    fn prepare(&mut self, numbers: &[u32]) -> Result<()>;
    /// Returns at once.
    fn release_at(&mut self, release: Instant) -> Result<()>;
    /// Waits for the instances, and returns the times of those that have not failed.
    fn finish(&mut self) -> Result<Vec<Duration>>;
    /// Checks and ends the instances, and returns how many have failed.
    fn check(&mut self) -> Result<u32>;
}

pub fn serve(words: &[&str]) -> Result<()> {
    let options = Options::parse(words)?;
    let group = Group { options, members: Vec::new(), release: Instant::BOOT };
    process::serve_parent(DeputyClient::serve(group)?)
}

struct Group {
    options: Options,
    members: Vec<Member>,
    release: Instant,
}

struct Member {
    number: u32,
    folder: String,
    /// What it is doing, or why it has failed.
    state: Result<State>,
}

enum State {
    /// A workload, which times itself.
    Waiting(Worker<InstanceClient>),
    /// Any other program. It is started at the release, and timed until it has exited.
    Unstarted(Command),
    Started(Child),
}

impl Deputy for Group {
    fn prepare(&mut self, numbers: &[u32]) -> Result<()> {
        for (&number, parent) in numbers.iter().zip(self.options.folders.iter().cycle()) {
            let folder = format!("{parent}/{number}");
            let state = prepare(&self.options, &folder).map_err(|error| error.about(&folder))?;
            self.members.push(Member { number, folder, state: Ok(state) });
        }
        Ok(())
    }

    fn release_at(&mut self, release: Instant) -> Result<()> {
        self.release = release;
        for member in &self.members {
            if let Ok(State::Waiting(worker)) = &member.state {
                worker.release_at(release)?;
            }
        }
        let on_time = answer_and_await(release);
        for member in &mut self.members {
            if let Ok(State::Unstarted(command)) = &member.state {
                member.state = on_time.clone().and_then(|()| command.spawn()).map(State::Started);
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        for member in &mut self.members {
            match member.finish(self.release) {
                Ok(time) => times.push(time),
                Err(error) => member.state = Err(error),
            }
        }
        Ok(times)
    }

    fn check(&mut self) -> Result<u32> {
        let mut failures = 0;
        for member in take(&mut self.members) {
            let number = member.number;
            if let Err(error) = member.check(&self.options) {
                eprintln!("instance {number} of {}: {error}", self.options.program);
                failures += 1;
            }
        }
        Ok(failures)
    }
}

fn prepare(options: &Options, folder: &str) -> Result<State> {
    fs::create_dir_all(folder)?;
    env::set_current_dir(folder)?;
    options.setup.as_deref().map_or(Ok(()), shell)?;
    let mut command = Command::new(&options.program);
    command.args(&options.args).stdin(Stdio::null());
    if options.is_workload() {
        return command.spawn_worker().map(State::Waiting);
    }
    if let Some(path) = &options.input {
        command.stdin(File::open(path).map_err(|error| error.about(path))?);
    }
    command.stdout(File::create(OUTPUT)?);
    Ok(State::Unstarted(command))
}

fn shell(line: &str) -> Result<()> {
    let status = Command::new("/bin/sh").args(["-c", line]).stdin(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(Error::other(format_args!("`{line}` {status}"))) }
}

impl Member {
    fn finish(&self, release: Instant) -> Result<Duration> {
        match self.state.as_ref().map_err(Error::clone)? {
            State::Waiting(worker) => worker.finish(),
            State::Unstarted(_) => Err(Error::NoSuchProcess),
            State::Started(child) => match child.wait()? {
                status if !status.success() => Err(Error::other(format_args!("it {status}"))),
                _ => Ok(child.ended_at()?.ok_or(Error::NoSuchProcess)? - release),
            },
        }
    }

    fn check(self, options: &Options) -> Result<()> {
        env::set_current_dir(&self.folder)?;
        let state = self.state?;
        if let State::Waiting(worker) = &state {
            worker.check()?;
        }
        match state {
            // These numbers are those of the instances that run alone.
            _ if self.number >= options.instances => {}
            State::Waiting(worker) => worker.report()?,
            _ => pass_on_figures()?,
        }
        options.check.as_deref().map_or(Ok(()), shell)
    }
}

fn pass_on_figures() -> Result<()> {
    let output = fs::read(OUTPUT)?;
    for line in output.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"figure ")) {
        println!("{}", String::from_utf8_lossy(line));
    }
    Ok(())
}
