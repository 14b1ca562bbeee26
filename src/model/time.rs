//! Timestamps and durations.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A timestamp, in microseconds since the Unix epoch. Arithmetic saturates.
///
/// The core never reads a clock. The event loop passes in the time, which never decreases.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(u64);

impl Time {
    pub const EPOCH: Time = Time(0);
    pub const NEVER: Time = Time(u64::MAX);

    pub const fn from_micros(micros: u64) -> Time {
        Time(micros)
    }

    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// Adds a signed offset. `NEVER` stays `NEVER`.
    pub fn add_micros(self, micros: i64) -> Time {
        if self == Time::NEVER { self } else { Time(self.0.saturating_add_signed(micros)) }
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(to_saturating_micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(to_saturating_micros(duration)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier_time: Time) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier_time.0))
    }
}

fn to_saturating_micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Time {
        Time(timestamp.as_microsecond().try_into().unwrap_or(0))
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Timestamp {
        let micros = time.0.try_into().unwrap_or(i64::MAX);
        Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", Timestamp::from(*self))
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", Timestamp::from(*self))
    }
}

pub const fn seconds(second_count: u32) -> Duration {
    Duration::from_secs(second_count as u64)
}
