//! Exponential backoff with seeded jitter.

use std::time::Duration;

use ::backoff::backoff::Backoff as _;
use ::backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// An unbounded sequence of delays that double from `initial_delay` up to `max_delay`.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    pub fn new(initial_delay: Duration, max_delay: Duration) -> Backoff {
        // The `backoff` crate's jitter is unseeded, so it is disabled.
        let schedule = ExponentialBackoffBuilder::new()
            .with_initial_interval(initial_delay)
            .with_max_interval(max_delay)
            .with_multiplier(2.0)
            .with_randomization_factor(0.0)
            .with_max_elapsed_time(None)
            .build();
        Backoff(schedule)
    }

    /// Returns a random delay between 50% and 100% of the next interval.
    pub fn next_delay(&mut self, rng: &mut fastrand::Rng) -> Duration {
        let interval = self.0.next_backoff().unwrap_or(self.0.max_interval);
        // Rounds away the random 0 to 1 ns that the crate adds even with jitter disabled.
        let interval_millis = (interval.as_secs_f64() * 1000.0).round() as u64;
        Duration::from_millis(rng.u64(interval_millis / 2..=interval_millis))
    }

    pub fn reset(&mut self) {
        self.0.current_interval = self.0.initial_interval;
    }
}
