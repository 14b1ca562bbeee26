//! The usage of every quota, by consumer.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallstr::SmallString;

use super::registration::TrafficSource;
use crate::model::{Limit, ServiceKey, Time, timing};

/// One instance of a quota, such as the Region's vCPUs, a subnet's addresses or a target group's targets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaKey {
    pub limit: Limit,
    /// The resource that the quota applies to. Empty for a Regional quota.
    pub scope: SmallString<[u8; 24]>,
}

impl QuotaKey {
    pub fn new(limit: Limit, scope: &str) -> QuotaKey {
        QuotaKey { limit, scope: scope.into() }
    }

    /// Returns the `Usage` units per unit of the quota. vCPUs are counted in CPU units, so that
    /// 0.25 vCPU is an integer.
    pub fn get_unit_scale(&self) -> u32 {
        if matches!(self.limit, Limit::FargateVcpus | Limit::SpotVcpus) { 1024 } else { 1 }
    }
}

/// The units used of each quota.
pub type Usage = BTreeMap<QuotaKey, u32>;

/// The source of one part of the total usage.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaConsumer {
    /// A service's tasks and launches that no measurement includes yet. A key with an empty name
    /// represents the cluster's tasks that belong to no service.
    Service(ServiceKey),
    /// The tasks that ECS is about to launch for a `native` rollout.
    Surge(ServiceKey),
    /// Every target in the latest listing of a traffic source.
    TrafficSource(TrafficSource),
    /// The usage metric's value minus the usage of the listed clusters.
    OtherClusters,
}

/// The usage of every quota. Each consumer's usage is replaced, never incremented, so it cannot leak.
#[derive(Clone, Debug, Default)]
pub struct QuotaUsage {
    usage_by_consumer: FxHashMap<QuotaConsumer, Usage>,
    total_usage: FxHashMap<QuotaKey, u32>,
    /// The available units, for resources whose availability AWS reports instead of a quota.
    measured_available_units: Usage,
    /// Limits inferred from quota errors, each with the time of the error.
    inferred_limits: BTreeMap<QuotaKey, (u32, Time)>,
    /// The services whose rollouts are progressing and will release quota, each with the measured
    /// quotas that it uses. `usage_by_consumer` does not attribute measured usage to a service.
    active_rollouts: FxHashMap<ServiceKey, Vec<QuotaKey>>,
}

impl QuotaUsage {
    /// Replaces the usage of `consumer`.
    pub fn set_usage(&mut self, consumer: &QuotaConsumer, usage: Usage) {
        if self
            .get_consumer_usage(consumer)
            .map_or(usage.is_empty(), |current_usage| *current_usage == usage)
        {
            return;
        }
        let previous_usage = self.usage_by_consumer.remove(consumer).unwrap_or_default();
        for (quota, units) in &previous_usage {
            if let Some(total_units) = self.total_usage.get_mut(quota) {
                *total_units = total_units.saturating_sub(*units);
            }
        }
        for (quota, units) in &usage {
            let total_units = self.total_usage.entry(quota.clone()).or_default();
            *total_units = total_units.saturating_add(*units);
        }
        if !usage.is_empty() {
            self.usage_by_consumer.insert(consumer.clone(), usage);
        }
    }

    pub fn iter_consumers(&self) -> impl Iterator<Item = &QuotaConsumer> {
        self.usage_by_consumer.keys()
    }

    pub fn get_consumer_usage(&self, consumer: &QuotaConsumer) -> Option<&Usage> {
        self.usage_by_consumer.get(consumer)
    }

    pub fn get_units_used_by(&self, consumer: &QuotaConsumer, quota: &QuotaKey) -> u32 {
        self.get_consumer_usage(consumer).and_then(|usage| usage.get(quota)).copied().unwrap_or(0)
    }

    pub fn get_used_units(&self, quota: &QuotaKey) -> u32 {
        self.total_usage.get(quota).copied().unwrap_or(0)
    }

    pub fn set_available_units(&mut self, quota: QuotaKey, available_units: u32) {
        self.measured_available_units.insert(quota, available_units);
    }

    /// Records that AWS rejected usage above `limit`, in the units of `get_used_units`.
    pub fn record_inferred_limit(&mut self, quota: QuotaKey, limit: u32, now: Time) {
        self.inferred_limits.insert(quota, (limit, now));
    }

    /// Records that a task found `quota` exhausted. A measured quota stays exhausted until the next
    /// `set_available_units`.
    pub fn mark_exhausted(&mut self, quota: QuotaKey, now: Time) {
        self.measured_available_units
            .entry(quota.clone())
            .and_modify(|available_units| *available_units = 0);
        self.record_inferred_limit(quota, 0, now);
    }

    /// Returns the maximum value of `get_used_units`, or `None` if it is unknown. `account_quota` is the
    /// value applied to the account.
    pub fn get_limit(
        &self,
        quota: &QuotaKey,
        account_quota: Option<u32>,
        now: Time,
    ) -> Option<u32> {
        let reported_limit = match quota.limit {
            Limit::SubnetAddresses | Limit::Interfaces => {
                self.measured_available_units.get(quota).copied()
            }
            _ => {
                account_quota.map(|quota_value| quota_value.saturating_mul(quota.get_unit_scale()))
            }
        };
        let inferred_limit = (self.inferred_limits.get(quota))
            .filter(|(_, inferred_at)| now - *inferred_at < timing::INFERRED_QUOTA_TTL)
            .map(|(limit, _)| *limit);
        reported_limit.into_iter().chain(inferred_limit).min()
    }

    /// Records that the rollout of `service` is progressing, and uses `measured_quotas`.
    pub fn set_active_rollout(&mut self, service: &ServiceKey, measured_quotas: Vec<QuotaKey>) {
        self.active_rollouts.insert(service.clone(), measured_quotas);
    }

    pub fn remove_active_rollout(&mut self, service: &ServiceKey) {
        self.active_rollouts.remove(service);
    }

    /// Whether the active rollout of a service other than `service` uses `quota`, and so will release
    /// part of it.
    pub fn is_used_by_other_rollout(&self, quota: &QuotaKey, service: &ServiceKey) -> bool {
        self.active_rollouts.iter().any(|(other_service, measured_quotas)| {
            let is_used_by = |to_consumer: fn(ServiceKey) -> QuotaConsumer| {
                self.get_units_used_by(&to_consumer(other_service.clone()), quota) > 0
            };
            other_service != service
                && (measured_quotas.contains(quota)
                    || is_used_by(QuotaConsumer::Service)
                    || is_used_by(QuotaConsumer::Surge))
        })
    }
}
