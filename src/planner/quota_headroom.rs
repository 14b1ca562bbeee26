//! The headroom of each quota, for one service's plan.

use super::input::PlanningInput;
use crate::inventory::{QuotaConsumer, QuotaKey, QuotaUsage, Usage};
use crate::model::{Time, WaitReason};
use crate::rate_limit::RateLimiter;

/// The process's `QuotaUsage`, with one consumer's published usage replaced by `usage`.
pub struct QuotaHeadroom<'a> {
    quota_usage: &'a QuotaUsage,
    rate_limiter: &'a RateLimiter,
    /// The usage that the consumer's previous plan published.
    published_usage: Option<&'a Usage>,
    now: Time,
    /// The consumer's usage in the plan that is being computed.
    pub usage: Usage,
}

impl<'a> QuotaHeadroom<'a> {
    pub fn new(
        input: &PlanningInput<'a>,
        consumer: QuotaConsumer,
        usage: Usage,
    ) -> QuotaHeadroom<'a> {
        QuotaHeadroom {
            quota_usage: input.quota_usage,
            rate_limiter: input.rate_limiter,
            published_usage: input.quota_usage.get_consumer_usage(&consumer),
            now: input.now,
            usage,
        }
    }

    fn get_used_units(&self, quota: &QuotaKey) -> u32 {
        let published_units =
            self.published_usage.and_then(|usage| usage.get(quota)).copied().unwrap_or(0);
        let other_consumer_units =
            self.quota_usage.get_used_units(quota).saturating_sub(published_units);
        other_consumer_units.saturating_add(self.usage.get(quota).copied().unwrap_or(0))
    }

    fn get_limit(&self, quota: &QuotaKey) -> Option<u32> {
        self.quota_usage.get_limit(quota, self.rate_limiter.get_quota(quota.limit), self.now)
    }

    /// Returns the unused units of `quota`, or `u32::MAX` if its limit is unknown.
    pub fn get_available_units(&self, quota: &QuotaKey) -> u32 {
        self.get_limit(quota)
            .map_or(u32::MAX, |limit| limit.saturating_sub(self.get_used_units(quota)))
    }

    pub fn to_wait_reason(&self, quota: &QuotaKey) -> WaitReason {
        WaitReason::Quota {
            limit: quota.limit,
            scope: quota.scope.to_string(),
            used_units: self.get_used_units(quota).div_ceil(quota.get_unit_scale()),
            quota: self.get_limit(quota).unwrap_or(0) / quota.get_unit_scale(),
        }
    }
}
