//! A token bucket whose refill rate adapts to throttling.

use std::time::Duration;

use crate::model::{Rate, Time};

/// Time from a throttle until the refill rate is fully restored. The increase is cubic, as in TCP
/// CUBIC, so the rate stays near the measured rate for most of this duration.
const RECOVERY_DURATION: Duration = Duration::from_secs(30);
/// After a throttle, the refill rate is this fraction of the measured rate.
const MEASURED_RATE_FRACTION: f64 = 0.95;
/// Throttles never reduce the refill rate below this fraction of the configured rate. If every call
/// fails, the circuit breaker limits the calls instead.
const MIN_RATE_FRACTION: f64 = 0.1;
/// `scheduler_tokens` never reduce the capacity below this fraction of the burst, so that a stalled
/// deployment does not block other services.
const MIN_CAPACITY_FRACTION: f64 = 0.4;

/// A lower bound on the token count of one of AWS's token buckets.
///
/// AWS debits a call on arrival, at a time that the client cannot observe. Tokens are therefore
/// reserved when the call is sent and debited on its response. A full bucket does not refill in
/// between, because AWS's bucket may still be full.
#[derive(Debug)]
pub struct TokenBucket {
    bucket_size: Rate,
    token_count: f64,
    reserved_tokens: f64,
    /// Tokens that the ECS scheduler will consume at an unknown time.
    scheduler_tokens: f64,
    refilled_at: Time,
    last_throttle: Option<RateReduction>,
}

/// The state since the latest throttle, at which AWS's bucket was empty.
#[derive(Clone, Copy, Debug)]
struct RateReduction {
    throttled_at: Time,
    reduced_rate: f64,
    consumed_tokens: f64,
}

impl TokenBucket {
    /// Creates a full bucket.
    pub fn new(bucket_size: Rate, now: Time) -> TokenBucket {
        TokenBucket {
            bucket_size,
            token_count: bucket_size.burst,
            reserved_tokens: 0.0,
            scheduler_tokens: 0.0,
            refilled_at: now,
            last_throttle: None,
        }
    }

    pub fn get_size(&self) -> Rate {
        self.bucket_size
    }

    pub fn set_size(&mut self, bucket_size: Rate) {
        self.token_count = (self.token_count + bucket_size.burst - self.bucket_size.burst)
            .max(self.token_count.min(0.0));
        self.bucket_size = bucket_size;
    }

    pub fn refill_tokens(&mut self, now: Time) {
        let elapsed = now - self.refilled_at;
        let added_tokens =
            self.compute_refill_rate(self.refilled_at + elapsed / 2) * elapsed.as_secs_f64();
        self.token_count =
            (self.token_count + added_tokens).min(self.compute_capacity().max(self.token_count));
        self.refilled_at = self.refilled_at.max(now);
    }

    /// `scheduler_tokens` are already debited here but still in AWS's bucket, so AWS's bucket is
    /// full when `token_count` is that many tokens below the burst.
    fn compute_capacity(&self) -> f64 {
        (self.bucket_size.burst - self.scheduler_tokens)
            .max(self.bucket_size.burst * MIN_CAPACITY_FRACTION)
    }

    fn compute_refill_rate(&self, time: Time) -> f64 {
        self.last_throttle.map_or(self.bucket_size.rate, |throttle| {
            let recovered_fraction =
                (time - throttle.throttled_at).div_duration_f64(RECOVERY_DURATION).powi(3);
            (throttle.reduced_rate + self.bucket_size.rate * recovered_fraction)
                .min(self.bucket_size.rate)
        })
    }

    /// Returns when to retry, or `None` if `tokens` are available now. If `tokens` exceeds the
    /// capacity, a full bucket is sufficient.
    pub fn get_blocked_until(&self, tokens: u32) -> Option<Time> {
        let capacity = self.compute_capacity();
        let required_tokens = f64::from(tokens).min(capacity) + self.reserved_tokens;
        if required_tokens > capacity {
            return Some(Time::NEVER);
        }
        let available_at =
            self.estimate_refill_time((required_tokens + self.scheduler_tokens).min(capacity))?;
        // The estimate is too late while the rate is increasing, so it is recomputed every second.
        let is_recovering = self.compute_refill_rate(self.refilled_at) < self.bucket_size.rate;
        let recompute_at = self.refilled_at + Duration::from_secs(1);
        Some(if is_recovering { available_at.min(recompute_at) } else { available_at })
    }

    /// Returns when a backlog of `tokens` will have been admitted, or `None` if they are available
    /// now. `tokens` may exceed the capacity.
    pub fn estimate_backlog_end(&self, tokens: u32) -> Option<Time> {
        self.estimate_refill_time(f64::from(tokens) + self.reserved_tokens)
    }

    fn estimate_refill_time(&self, target_count: f64) -> Option<Time> {
        let refill_micros =
            (target_count - self.token_count) / self.compute_refill_rate(self.refilled_at) * 1e6;
        (target_count > self.token_count)
            .then(|| self.refilled_at + Duration::from_micros((refill_micros.ceil() as u64).max(1)))
    }

    /// Returns the fraction of the burst that would remain after consuming `tokens`.
    pub fn compute_remaining_fraction(&self, tokens: u32) -> f64 {
        (self.token_count - self.reserved_tokens - f64::from(tokens)) / self.bucket_size.burst
    }

    pub fn reserve_tokens(&mut self, tokens: u32) {
        self.reserved_tokens += f64::from(tokens);
    }

    pub fn release_tokens(&mut self, tokens: u32) {
        self.reserved_tokens -= f64::from(tokens);
    }

    pub fn reserve_scheduler_tokens(&mut self, tokens: f64) {
        self.scheduler_tokens += tokens;
    }

    pub fn consume_tokens(&mut self, tokens: f64) {
        self.token_count = (self.token_count - tokens).min(self.bucket_size.burst);
        if let Some(throttle) = &mut self.last_throttle {
            throttle.consumed_tokens += tokens;
        }
    }

    /// Empties the bucket and reduces its refill rate, once for all concurrently sent calls.
    ///
    /// AWS's bucket was also empty at `last_throttle`, so the tokens consumed since then measure the
    /// rate that is available to this process. Without a recent throttle, the rate is halved.
    pub fn record_throttle(&mut self, sent_at: Time) {
        self.token_count = self.token_count.min(0.0);
        if self.last_throttle.is_some_and(|throttle| sent_at < throttle.throttled_at) {
            return;
        }
        let now = self.refilled_at;
        let current_rate = self.compute_refill_rate(now);
        let reduced_rate = match self.last_throttle {
            Some(RateReduction { throttled_at, reduced_rate, consumed_tokens })
                if now > throttled_at && now - throttled_at < RECOVERY_DURATION * 2 =>
            {
                let measured_rate = consumed_tokens / (now - throttled_at).as_secs_f64();
                (measured_rate * MEASURED_RATE_FRACTION).max(reduced_rate / 2.0).min(current_rate)
            }
            _ => current_rate / 2.0,
        };
        self.last_throttle = Some(RateReduction {
            throttled_at: now,
            reduced_rate: reduced_rate.max(self.bucket_size.rate * MIN_RATE_FRACTION),
            consumed_tokens: 0.0,
        });
    }
}
