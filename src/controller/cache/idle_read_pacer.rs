//! Paces background reads.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::executor::Context;
use crate::model::{Limit, Time, timing};

/// Limits the reads that no rollout waits for to `IDLE_READ_RATE_FRACTION` of each rate limit.
pub struct IdleReadPacer {
    cx: Context,
    next_read_at: RefCell<BTreeMap<Limit, Time>>,
}

impl IdleReadPacer {
    pub fn new(cx: &Context) -> IdleReadPacer {
        IdleReadPacer { cx: cx.clone(), next_read_at: RefCell::default() }
    }

    /// Reserves the next time slot of `limit`, and sleeps until it starts.
    pub async fn wait_for_slot(&self, limit: Limit) {
        let rate = self.cx.with_rate_limiter(|limiter| limiter.get_rate(limit));
        let reads_per_second = rate.map_or(1.0, |rate| rate.rate) * timing::IDLE_READ_RATE_FRACTION;
        let interval =
            Duration::try_from_secs_f64(1.0 / reads_per_second).unwrap_or(timing::RESYNC_INTERVAL);
        let now = self.cx.now();
        let read_at = self
            .next_read_at
            .borrow()
            .get(&limit)
            .map_or(now, |&next_read_at| next_read_at.max(now));
        self.next_read_at.borrow_mut().insert(limit, read_at + interval);
        self.cx.sleep_until(read_at).await;
    }
}
