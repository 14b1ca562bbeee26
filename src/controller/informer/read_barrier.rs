//! Read-your-writes consistency for an eventually consistent API.

use crate::model::Time;

/// Determines which reads can be relied on to reflect this process's last write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadBarrier {
    /// No write can have been applied, so every read is accepted.
    #[default]
    Open,
    /// No read is accepted until the write's response arrives.
    WriteInFlight,
    /// A read is accepted if it was requested at or after this time.
    After(Time),
}

impl ReadBarrier {
    pub fn is_read_accepted(self, requested_at: Time) -> bool {
        match self {
            ReadBarrier::Open => true,
            ReadBarrier::WriteInFlight => false,
            ReadBarrier::After(barrier_time) => requested_at >= barrier_time,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::seconds;

    #[test]
    fn accepts_only_reads_requested_at_or_after_the_barrier() {
        let barrier_time = Time::EPOCH + seconds(10);
        assert!(ReadBarrier::Open.is_read_accepted(Time::EPOCH));
        assert!(!ReadBarrier::WriteInFlight.is_read_accepted(Time::NEVER));
        assert!(!ReadBarrier::After(barrier_time).is_read_accepted(barrier_time - seconds(1)));
        assert!(ReadBarrier::After(barrier_time).is_read_accepted(barrier_time));
    }
}
