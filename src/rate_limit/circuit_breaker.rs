//! Backoff and an adaptive concurrency limit for one operation.

use std::time::Duration;

use super::backoff::Backoff;
use crate::model::{ApiError, Time};

const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
/// Less than `LEASE_DURATION`, so that a recovered API is retried before the lease expires.
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// Bounds the number of concurrent calls to an operation before its first response.
const INITIAL_CONCURRENCY_LIMIT: u32 = 16;
const MAX_CONCURRENCY_LIMIT: u32 = 128;

/// A failure opens the breaker for a backoff delay and resets `concurrency_limit` to one probe
/// call. Each success increments `concurrency_limit`.
#[derive(Debug)]
pub struct CircuitBreaker {
    in_flight_count: u32,
    concurrency_limit: u32,
    backoff: Backoff,
    opened_at: Time,
    open_until: Time,
    /// The latest error, and the number of times the breaker has opened since the last success.
    failure_streak: Option<(ApiError, u32)>,
}

impl Default for CircuitBreaker {
    fn default() -> CircuitBreaker {
        CircuitBreaker {
            in_flight_count: 0,
            concurrency_limit: INITIAL_CONCURRENCY_LIMIT,
            backoff: Backoff::new(INITIAL_BACKOFF, MAX_BACKOFF),
            opened_at: Time::EPOCH,
            open_until: Time::EPOCH,
            failure_streak: None,
        }
    }
}

impl CircuitBreaker {
    /// Returns `None` if a call may start at `now`, and `Time::NEVER` at the concurrency limit.
    pub fn get_blocked_until(&self, now: Time) -> Option<Time> {
        if self.in_flight_count >= self.concurrency_limit {
            return Some(Time::NEVER);
        }
        (now < self.open_until).then_some(self.open_until)
    }

    pub fn start_call(&mut self) {
        self.in_flight_count += 1;
    }

    pub fn finish_call(&mut self) {
        self.in_flight_count = self.in_flight_count.saturating_sub(1);
    }

    pub fn record_success(&mut self) {
        self.concurrency_limit = (self.concurrency_limit + 1).min(MAX_CONCURRENCY_LIMIT);
        self.backoff.reset();
        self.failure_streak = None;
    }

    /// Opens the breaker and returns the backoff delay. Ignores a call whose `sent_at` is before
    /// `opened_at`, so that concurrent failures count once.
    pub fn record_failure(
        &mut self,
        error: &ApiError,
        sent_at: Time,
        now: Time,
        rng: &mut fastrand::Rng,
    ) -> Option<Duration> {
        if sent_at < self.opened_at {
            return None;
        }
        let delay = self.backoff.next_delay(rng);
        let failure_count =
            self.failure_streak.as_ref().map_or(0, |(_, streak_length)| *streak_length);
        self.failure_streak = Some((error.clone(), failure_count.saturating_add(1)));
        (self.concurrency_limit, self.opened_at, self.open_until) = (1, now, now + delay);
        Some(delay)
    }

    /// Returns the latest error after two or more consecutive failures. One failure is not reported.
    pub fn get_persistent_error(&self) -> Option<&ApiError> {
        self.failure_streak
            .as_ref()
            .filter(|(_, streak_length)| *streak_length > 1)
            .map(|(error, _)| error)
    }
}
