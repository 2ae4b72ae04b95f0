//! An instance that is started beforehand, and waits for its release.

use skerry::prelude::*;
use skerry::time::{self, Duration, Instant};
use skerry::{process, server};

use crate::ensure;

#[skerry::protocol]
pub trait Instance {
    /// Returns at once.
    fn release_at(&mut self, release: Instant) -> Result<()>;
    /// The time from its release to its end.
    fn finish(&mut self) -> Result<Duration>;
    fn check(&mut self) -> Result<()>;
    fn report(&mut self) -> Result<()>;
}

/// Work that has been prepared.
pub trait Job: 'static {
    fn run(&mut self) -> Result<()>;
    /// Fails unless the run has done its work.
    fn check(&mut self) -> Result<()>;
    /// Prints figures of its own, for a run that took `time`.
    fn report(&self, _time: Duration) {}
}

pub fn serve(job: impl Job) -> Result<()> {
    process::serve_parent(InstanceClient::serve(Waiting { job, time: Err(Error::WouldBlock) })?)
}

/// Answers the request in hand, and then sleeps until `release`.
pub fn answer_and_await(release: Instant) -> Result<()> {
    _ = server::defer(|reply| _ = reply.send(Ok(())));
    let now = Instant::now();
    ensure(now < release, "it heard of its release too late")?;
    time::sleep(release - now);
    Ok(())
}

struct Waiting<J> {
    job: J,
    time: Result<Duration>,
}

impl<J: Job> Instance for Waiting<J> {
    fn release_at(&mut self, release: Instant) -> Result<()> {
        let ran = answer_and_await(release).and_then(|()| self.job.run());
        self.time = ran.map(|()| release.elapsed());
        Ok(())
    }

    fn finish(&mut self) -> Result<Duration> {
        self.time.clone()
    }

    fn check(&mut self) -> Result<()> {
        self.job.check()
    }

    fn report(&mut self) -> Result<()> {
        self.time.clone().map(|time| self.job.report(time))
    }
}
