//! Clocks. A program gets time only from the fabric.

use core::ops::{Add, Sub};
pub use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::abi::Time;
use crate::{context, sys, wait};

/// A moment on a clock that all PEs share and that never goes back.
///
/// ```no_run
/// # use skerry::{prelude::*, time::*};
/// # fn example() -> Result<()> {
/// let deadline = Instant::now() + Duration::from_secs(1);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Instant(pub(crate) Time);

impl Instant {
    /// When the clock started. As a deadline, it makes a wait only look at what has arrived.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, server, time::Instant};
    /// # fn example() -> Result<()> {
    /// server::wait(&[], Some(Instant::BOOT))?;
    /// # Ok(()) }
    /// ```
    pub const BOOT: Self = Self(Time::ZERO);

    /// This moment.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, time::Instant};
    /// # fn example() -> Result<()> {
    /// let started = Instant::now();
    /// # Ok(()) }
    /// ```
    pub fn now() -> Self {
        Self(sys::now())
    }

    /// How long ago it was.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, time::Instant};
    /// # fn example() -> Result<()> {
    /// let started = Instant::now();
    /// println!("that took {:?}", started.elapsed());
    /// # Ok(()) }
    /// ```
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// The fabric's form of an optional deadline.
    #[inline]
    pub(crate) fn deadline(deadline: Option<Self>) -> Time {
        deadline.map_or(Time::NEVER, |instant| instant.0)
    }
}

/// Saturates, some 580 years after boot.
impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(Time(self.0.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))))
    }
}

/// Saturates at zero.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.0.saturating_sub(earlier.0.0))
    }
}

/// Wall-clock time: the host's at boot, and the fabric's clock from there.
///
/// ```no_run
/// # use skerry::{fs, prelude::*, time::SystemTime};
/// # fn example() -> Result<()> {
/// let is_past = fs::metadata("/bin/sh")?.modified() <= SystemTime::now();
/// # Ok(()) }
/// ```
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SystemTime {
    unix_nanos: u64,
}

impl SystemTime {
    /// This moment.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, time::SystemTime};
    /// # fn example() -> Result<()> {
    /// let stamp = SystemTime::now();
    /// # Ok(()) }
    /// ```
    pub fn now() -> Self {
        Self::from_unix_nanos(context::startup(|startup| startup.boot_unix_nanos) + sys::now().0)
    }

    /// So many nanoseconds after the start of 1970, in UTC.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, time::SystemTime};
    /// # fn example() -> Result<()> {
    /// const EPOCH: SystemTime = SystemTime::from_unix_nanos(0);
    /// # Ok(()) }
    /// ```
    pub const fn from_unix_nanos(unix_nanos: u64) -> Self {
        Self { unix_nanos }
    }

    /// Nanoseconds since the start of 1970, in UTC.
    ///
    /// ```no_run
    /// # use skerry::{prelude::*, time::SystemTime};
    /// # fn example() -> Result<()> {
    /// let seconds = SystemTime::now().unix_nanos() / 1_000_000_000;
    /// # Ok(()) }
    /// ```
    pub const fn unix_nanos(self) -> u64 {
        self.unix_nanos
    }
}

/// Waits, and serves no request meanwhile.
///
/// ```no_run
/// # use skerry::{prelude::*, time, time::Duration};
/// # fn example() -> Result<()> {
/// time::sleep(Duration::from_millis(10));
/// # Ok(()) }
/// ```
pub fn sleep(duration: Duration) {
    // With nothing to wait on, the only result is the timeout.
    let _ = wait::any(&[], Some(Instant::now() + duration));
}
