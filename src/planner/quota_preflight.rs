//! Checks, before any change, whether a release can fit within the account's quotas.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::bounds::Bounds;
use super::capacity::split_by_capacity;
use super::quotas;
use crate::inventory::{QuotaKey, QuotaUsage, Resources, Usage};
use crate::model::{
    CapacityPool, Diagnostic, Limit, Scheduler, ServiceFields, ServiceKey, Time, Zone,
};
use crate::rate_limit::RateLimiter;

/// The values that determine one service's quota usage, before or after a release.
#[derive(Clone, Copy)]
pub struct ServiceFootprint<'a> {
    pub fields: &'a ServiceFields,
    pub cpu_units: u32,
    pub replicas: u32,
}

pub struct PlannedRelease<'a> {
    pub key: &'a ServiceKey,
    pub scheduler: Scheduler,
    pub old_footprint: Option<ServiceFootprint<'a>>,
    pub new_footprint: ServiceFootprint<'a>,
    /// `None` if the release replaces no tasks.
    pub rolling_bounds: Option<Bounds>,
    /// Tasks that exceed the Spot quota run on on-demand capacity.
    pub spot_fallback: bool,
}

impl PlannedRelease<'_> {
    /// Whether stopping the last old task requires `replicas + 1` running tasks.
    fn is_surge_required(&self) -> bool {
        let replicas = self.new_footprint.replicas;
        self.rolling_bounds.is_some_and(|bounds| bounds.min_available >= replicas)
            && self
                .old_footprint
                .is_some_and(|old_footprint| (1..=replicas).contains(&old_footprint.replicas))
    }
}

/// The account's quotas and the usage that has been measured.
pub struct AccountQuotas<'a> {
    pub resources: &'a Resources,
    pub quota_usage: &'a QuotaUsage,
    pub rate_limiter: &'a RateLimiter,
    /// A rollout is in progress in the account, so part of the measured usage will be released.
    pub has_active_rollout: bool,
    pub now: Time,
}

impl AccountQuotas<'_> {
    /// Returns the limit of `quota` and its usage excluding `release_units`, the current usage of the
    /// services being released. `None` if the limit is unknown.
    fn get_limit_and_other_usage(
        &self,
        quota: &QuotaKey,
        release_units: u32,
    ) -> Option<(u32, u32)> {
        if quota.limit == Limit::SubnetAddresses {
            let get_available_units =
                |subnet_id| Some(self.resources.subnets.get(subnet_id)?.available_address_count);
            let available_count: u32 =
                quota.scope.split(", ").map(get_available_units).sum::<Option<u32>>()?;
            return (!self.has_active_rollout)
                .then_some((available_count.saturating_add(release_units), 0));
        }
        let other_units = if self.has_active_rollout {
            0
        } else {
            self.quota_usage.get_used_units(quota).saturating_sub(release_units)
        };
        let per_scope_limit = self.quota_usage.get_limit(
            quota,
            self.rate_limiter.get_quota(quota.limit),
            self.now,
        )?;
        Some((per_scope_limit.saturating_mul(quota.scope.split(", ").count() as u32), other_units))
    }
}

/// Returns a diagnostic for each quota that `releases` are certain to exceed. An uncertain case is not
/// reported, because the rollout waits for quota to become available.
pub fn check_quotas(releases: &[PlannedRelease], account: &AccountQuotas) -> Vec<Diagnostic> {
    let (mut old_usage, mut new_usage) = (Usage::new(), Usage::new());
    let mut surging_releases: BTreeMap<QuotaKey, Vec<&PlannedRelease>> = BTreeMap::new();
    for release in releases {
        let get_usage = |footprint| compute_usage(release, footprint, account.resources);
        quotas::add_usage(&mut old_usage, release.old_footprint.into_iter().flat_map(get_usage), 1);
        for (quota, units) in
            get_usage(release.new_footprint).into_iter().filter(|(_, units)| *units > 0)
        {
            if release.is_surge_required() {
                surging_releases.entry(quota.clone()).or_default().push(release);
            }
            quotas::add_usage(&mut new_usage, [(quota, units)], 1);
        }
    }

    let mut diagnostics = Vec::new();
    for (quota, &new_units) in &new_usage {
        let old_units = old_usage.get(quota).copied().unwrap_or(0);
        let Some((max_units, other_units)) = account.get_limit_and_other_usage(quota, old_units)
        else {
            continue;
        };
        let quota_name = quotas::format_quota_name(quota.limit, &quota.scope);
        let quota_hint = quotas::format_quota_hint(quota.limit);
        let required_units = other_units.saturating_add(new_units);
        let [required_value, max_value] = [required_units, max_units]
            .map(|units| f64::from(units) / f64::from(quota.get_unit_scale()));
        if required_units > max_units && new_units > old_units {
            let message = format!(
                "this release requires {required_value} of {quota_name}, which allows {max_value}"
            );
            diagnostics.push(Diagnostic::new(message).with_hint(quota_hint));
            continue;
        }
        for release in
            surging_releases.get(quota).into_iter().flatten().filter(|_| new_units >= old_units)
        {
            let per_task_units =
                if quota.get_unit_scale() > 1 { release.new_footprint.cpu_units } else { 1 };
            if required_units.saturating_add(per_task_units) > max_units {
                let message = format!(
                    "{} cannot be updated: one surge task would exceed {quota_name}, which allows \
                     {max_value}, and maxUnavailable is 0",
                    release.key
                );
                let hint =
                    format!("set strategy.rollingUpdate.maxUnavailable above 0, or {quota_hint}");
                diagnostics.push(Diagnostic::new(message).with_hint(hint));
            }
        }
    }
    diagnostics
}

fn compute_usage(
    release: &PlannedRelease,
    footprint: ServiceFootprint,
    resources: &Resources,
) -> Usage {
    let ServiceFootprint { fields, cpu_units, replicas } = footprint;
    let mut usage = Usage::new();
    for (capacity, task_count) in
        split_by_capacity(fields, resources.clusters.get(&release.key.cluster), replicas)
    {
        let can_fall_back = release.spot_fallback && capacity.get_pool() == CapacityPool::Spot;
        let vcpu_quota = quotas::get_vcpu_quota(capacity.get_pool()).filter(|_| !can_fall_back);
        quotas::add_usage(&mut usage, vcpu_quota.map(|quota| (quota, cpu_units)), task_count);
    }
    let per_service_usage = if release.scheduler.get_capabilities().launches_tasks {
        quotas::get_claim_usage(release.key, fields)
    } else {
        Some((QuotaKey::new(Limit::TasksPerService, &release.key.name), 1))
    };
    let combined_zone = get_combined_zone(fields, resources);
    let per_task_quotas = quotas::list_traffic_sources(fields)
        .flat_map(|traffic_source| {
            quotas::list_registration_quotas(&traffic_source, combined_zone.as_ref(), resources)
        })
        .chain(get_address_quota_key(fields));
    quotas::add_usage(
        &mut usage,
        per_task_quotas.map(|quota| (quota, 1)).chain(per_service_usage),
        replicas,
    );
    usage
}

/// A task can use any of the subnets in `fields`, so their addresses are checked as one quota.
fn get_address_quota_key(fields: &ServiceFields) -> Option<QuotaKey> {
    let subnet_ids: BTreeSet<&str> =
        fields.get_subnets().iter().map(|subnet_id| subnet_id.as_str()).collect();
    (!subnet_ids.is_empty())
        .then(|| QuotaKey::new(Limit::SubnetAddresses, &subnet_ids.iter().join(", ")))
}

/// Joins the zones of the subnets in `fields`, so that a Network Load Balancer's per-zone target quotas
/// are checked as one quota.
fn get_combined_zone(fields: &ServiceFields, resources: &Resources) -> Option<Zone> {
    let subnets = fields.get_subnets().iter().map(|subnet_id| resources.subnets.get(subnet_id));
    let zones: BTreeSet<&Zone> =
        subnets.map(|subnet| Some(&subnet?.zone)).collect::<Option<_>>()?;
    (!zones.is_empty()).then(|| zones.iter().join(", ").into())
}
