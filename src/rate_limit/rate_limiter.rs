//! The limit values, token buckets and circuit breakers of one process.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use strum::IntoEnumIterator;

use super::circuit_breaker::CircuitBreaker;
use super::cost::Cost;
use super::fair_queue::FairQueue;
use super::token_bucket::TokenBucket;
use crate::model::{
    AccountSpec, ApiError, ApiErrorKind, ApiOperation, CallResult, Event, Limit, LimitSource,
    LimitValue, Rate, Time, WaitReason,
};

/// A client-side model of every AWS limit, shared by all services of a process.
pub struct RateLimiter {
    /// The fraction of each rate limit that this process may use.
    rate_share: f64,
    limit_values: BTreeMap<Limit, (LimitValue, LimitSource)>,
    /// From the `Account` manifest. Separate from `limit_values` because a controller may
    /// reload the manifest.
    limit_overrides: BTreeMap<Limit, LimitValue>,
    buckets: FxHashMap<Limit, TokenBucket>,
    circuit_breakers: FxHashMap<ApiOperation, CircuitBreaker>,
    fair_queues: BTreeMap<Vec<Limit>, FairQueue>,
    jitter_rng: fastrand::Rng,
    events: Vec<Event>,
}

/// The reason why a cost cannot be reserved yet.
pub(super) struct ReservationError {
    /// `Time::NEVER` if only a response can unblock the call.
    pub retry_at: Time,
    /// Empty if the circuit breaker blocks the call.
    pub exhausted_limits: Vec<Limit>,
}

impl RateLimiter {
    pub fn new(region: &str, account: &AccountSpec, seed: u64) -> RateLimiter {
        let mut rate_limiter = RateLimiter {
            rate_share: 1.0,
            limit_values: Limit::iter()
                .filter_map(|limit| {
                    Some((limit, (limit.get_regional_default(region)?, LimitSource::Default)))
                })
                .collect(),
            limit_overrides: BTreeMap::new(),
            buckets: FxHashMap::default(),
            circuit_breakers: FxHashMap::default(),
            fair_queues: BTreeMap::new(),
            jitter_rng: fastrand::Rng::with_seed(seed),
            events: Vec::new(),
        };
        rate_limiter.configure_account(account);
        rate_limiter
    }

    /// Applies the `share` and the limit overrides of an `Account` manifest.
    pub fn configure_account(&mut self, account: &AccountSpec) {
        self.rate_share = f64::from(account.rate_share_percent) / 100.0;
        self.limit_overrides = account.limits.clone();
        for limit in Limit::iter() {
            self.resize_bucket(limit);
        }
    }

    /// Stores the `limit_value` that Service Quotas returned for `limit`.
    pub fn set_applied_value(&mut self, limit: Limit, limit_value: LimitValue) {
        self.limit_values.insert(limit, (limit_value, LimitSource::ServiceQuotas));
        self.resize_bucket(limit);
    }

    pub fn get_limit_value(&self, limit: Limit) -> Option<(LimitValue, LimitSource)> {
        let override_value = self
            .limit_overrides
            .get(&limit)
            .map(|&limit_value| (limit_value, LimitSource::Manifest));
        override_value.or_else(|| self.limit_values.get(&limit).copied())
    }

    /// Returns `None` if the quota is unknown. An adjustable quota does not fall back to AWS's default.
    pub fn get_quota(&self, limit: Limit) -> Option<u32> {
        match self.get_limit_value(limit)? {
            (LimitValue::Quota(quota), _) => Some(quota),
            (LimitValue::Rate(_), _) => None,
        }
    }

    /// Returns the burst and refill rate of `limit`, scaled by `rate_share`.
    pub fn get_rate(&self, limit: Limit) -> Option<Rate> {
        match self.get_limit_value(limit)? {
            (LimitValue::Rate(Rate { burst, rate }), _) => Some(Rate {
                burst: (burst * self.rate_share).max(1.0),
                rate: rate * self.rate_share,
            }),
            (LimitValue::Quota(_), _) => None,
        }
    }

    fn resize_bucket(&mut self, limit: Limit) {
        if let (Some(bucket_size), Some(bucket)) =
            (self.get_rate(limit), self.buckets.get_mut(&limit))
            && bucket.get_size() != bucket_size
        {
            bucket.set_size(bucket_size);
            self.events.push(Event::RateChanged { limit, rate: bucket_size });
        }
    }

    /// Creates the bucket on first use, so that `RateChanged` is emitted only for limits in use.
    fn get_refilled_bucket(&mut self, limit: Limit, now: Time) -> Option<&mut TokenBucket> {
        if !self.buckets.contains_key(&limit) {
            let bucket_size = self.get_rate(limit)?;
            self.events.push(Event::RateChanged { limit, rate: bucket_size });
            self.buckets.insert(limit, TokenBucket::new(bucket_size, now));
        }
        let bucket = self.buckets.get_mut(&limit)?;
        bucket.refill_tokens(now);
        Some(bucket)
    }

    /// Atomically reserves all tokens of `cost`.
    pub(super) fn reserve_tokens(
        &mut self,
        cost: &Cost,
        now: Time,
    ) -> Result<(), ReservationError> {
        let circuit_breaker = self.circuit_breakers.entry(cost.api).or_default();
        if let Some(retry_at) = circuit_breaker.get_blocked_until(now) {
            return Err(ReservationError { retry_at, exhausted_limits: Vec::new() });
        }
        let mut error = ReservationError { retry_at: now, exhausted_limits: Vec::new() };
        for &(limit, tokens) in &cost.tokens {
            let bucket = self.get_refilled_bucket(limit, now);
            if let Some(retry_at) = bucket.and_then(|bucket| bucket.get_blocked_until(tokens)) {
                error.retry_at = error.retry_at.max(retry_at);
                error.exhausted_limits.push(limit);
            }
        }
        if !error.exhausted_limits.is_empty() {
            return Err(error);
        }
        self.update_buckets(cost, now, TokenBucket::reserve_tokens);
        self.circuit_breakers.entry(cost.api).or_default().start_call();
        Ok(())
    }

    /// Cancels the reservation of `cost` without consuming its tokens.
    pub fn release_tokens(&mut self, cost: &Cost, now: Time) {
        self.update_buckets(cost, now, TokenBucket::release_tokens);
        self.circuit_breakers.entry(cost.api).or_default().finish_call();
    }

    /// Consumes the reserved `cost` of a completed call, and applies backoff if `error` requires it.
    pub fn record_response(
        &mut self,
        cost: Cost,
        sent_at: Time,
        error: Option<&ApiError>,
        now: Time,
    ) {
        self.release_tokens(&cost, now);
        let call_result = match error.map(|error| &error.kind) {
            None => CallResult::Ok,
            Some(ApiErrorKind::Throttled) => CallResult::Throttled,
            Some(ApiErrorKind::Unavailable | ApiErrorKind::Credentials) => CallResult::Unavailable,
            Some(_) => CallResult::Rejected,
        };
        let throttled_limit = (call_result == CallResult::Throttled)
            .then(|| self.infer_throttled_limit(&cost))
            .flatten();
        for &(limit, tokens) in &cost.tokens {
            if throttled_limit == Some(limit) {
                self.record_throttle(limit, sent_at, now);
            } else {
                self.consume_tokens(limit, tokens.into(), now);
            }
        }
        let circuit_breaker = self.circuit_breakers.entry(cost.api).or_default();
        match (call_result, error) {
            (CallResult::Throttled | CallResult::Unavailable, Some(error)) => {
                let rng = &mut self.jitter_rng;
                if let Some(delay) = circuit_breaker.record_failure(error, sent_at, now, rng) {
                    self.events.push(Event::BackoffStarted { api: cost.api, delay });
                }
            }
            _ => circuit_breaker.record_success(),
        }
        self.events.push(Event::CallCompleted {
            api: cost.api,
            result: call_result,
            cost: cost.tokens,
        });
    }

    /// A throttling error does not identify the exhausted bucket, so this returns the limit in
    /// `cost` with the lowest remaining fraction.
    fn infer_throttled_limit(&self, cost: &Cost) -> Option<Limit> {
        let remaining_fractions = cost.tokens.iter().filter_map(|&(limit, tokens)| {
            Some((limit, self.buckets.get(&limit)?.compute_remaining_fraction(tokens)))
        });
        remaining_fractions
            .min_by(|(_, left_fraction), (_, right_fraction)| {
                left_fraction.total_cmp(right_fraction)
            })
            .map(|(limit, _)| limit)
    }

    /// Records that AWS throttled, under `limit`, a request that was sent at `sent_at`.
    pub fn record_throttle(&mut self, limit: Limit, sent_at: Time, now: Time) {
        if let Some(bucket) = self.get_refilled_bucket(limit, now) {
            bucket.record_throttle(sent_at);
        }
    }

    /// Consumes `tokens` without a reservation, for example for launches by the ECS scheduler. A
    /// negative value is a refund.
    pub fn consume_tokens(&mut self, limit: Limit, tokens: f64, now: Time) {
        if let Some(bucket) = self.get_refilled_bucket(limit, now) {
            bucket.consume_tokens(tokens);
        }
    }

    /// Reserves `tokens` of `limit` for the ECS scheduler. A negative value releases them.
    pub fn reserve_scheduler_tokens(&mut self, limit: Limit, tokens: f64, now: Time) {
        if let Some(bucket) = self.get_refilled_bucket(limit, now) {
            bucket.reserve_scheduler_tokens(tokens);
        }
    }

    fn update_buckets(&mut self, cost: &Cost, now: Time, update: fn(&mut TokenBucket, u32)) {
        for &(limit, tokens) in &cost.tokens {
            if let Some(bucket) = self.get_refilled_bucket(limit, now) {
                update(bucket, tokens);
            }
        }
    }

    /// Returns the backoff or rate limit that would delay `call_count` calls of `cost`, if any.
    pub fn get_admission_delay(
        &mut self,
        cost: &Cost,
        call_count: u32,
        now: Time,
    ) -> Option<WaitReason> {
        if let Some(error) = self.get_persistent_error(cost.api) {
            return Some(WaitReason::Backoff { api: cost.api, error: error.message.clone() });
        }
        let backlog_ends = cost.tokens.iter().filter_map(|&(limit, tokens)| {
            let bucket = self.get_refilled_bucket(limit, now)?;
            Some((bucket.estimate_backlog_end(tokens.saturating_mul(call_count))?, limit))
        });
        let (until, limit) = backlog_ends.max()?;
        Some(WaitReason::RateLimit { limit, until })
    }

    /// Returns the queue of the launch waves whose calls use the same limits as `cost`.
    pub fn get_fair_queue(&mut self, cost: &Cost) -> FairQueue {
        self.fair_queues.entry(cost.iter_limits().collect()).or_default().clone()
    }

    /// Returns the latest error of `api` after two or more consecutive failures.
    pub fn get_persistent_error(&self, api: ApiOperation) -> Option<&ApiError> {
        self.circuit_breakers.get(&api)?.get_persistent_error()
    }

    pub fn take_events(&mut self) -> impl Iterator<Item = Event> {
        self.events.drain(..)
    }
}
