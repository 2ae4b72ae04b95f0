//! Clocks. A program gets time only from the fabric.

use core::ops::{Add, Sub};
pub use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::abi::Time;
use crate::{context, sys, wait};

/// A moment on a clock that all PEs share and that never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Instant(pub(crate) Time);

impl Instant {
    pub fn now() -> Self {
        Self(sys::now())
    }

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
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SystemTime {
    unix_nanos: u64,
}

impl SystemTime {
    pub fn now() -> Self {
        Self::from_unix_nanos(context::startup(|startup| startup.boot_unix_nanos) + sys::now().0)
    }

    pub const fn from_unix_nanos(unix_nanos: u64) -> Self {
        Self { unix_nanos }
    }

    /// Nanoseconds since the start of 1970, in UTC.
    pub const fn unix_nanos(self) -> u64 {
        self.unix_nanos
    }
}

pub fn sleep(duration: Duration) {
    // With nothing to wait on, the only result is the timeout.
    let _ = wait::any(&[], Some(Instant::now() + duration));
}
