//! Checks that the account's quotas have enough headroom for a release.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::try_join_all;
use itertools::Itertools;

use super::intent::ServiceIntent;
use crate::commands::action::Action;
use crate::controller::Controller;
use crate::inventory::Usage;
use crate::model::{
    ApiError, CapacityPool, ClusterName, Diagnostic, RolloutOutcome, ServiceFields, ServiceKey,
    Time,
};
use crate::planner::quota_preflight::{AccountQuotas, PlannedRelease, ServiceFootprint};
use crate::planner::{quota_preflight, quotas, split_by_capacity};
use crate::rollout::ServiceRecord;

/// Listing a cluster with more pages would delay the deployment, so it is listed only if usage is
/// near a quota.
const MAX_EAGER_LIST_PAGES: u32 = 10;
/// The Region's network interfaces are listed only for a release of at least this many `awsvpc`
/// tasks.
const INTERFACE_COUNT_THRESHOLD: u32 = 100;

/// Measures the usage of the quotas that `intents` consume, and returns a diagnostic for each quota
/// that they would exceed. Task listings made after `since` are reused.
pub async fn check_quotas(
    controller: &Rc<Controller>,
    intents: &[&ServiceIntent],
    since: Time,
) -> Result<Vec<Diagnostic>, ApiError> {
    let fields = intents.iter().map(|intent| intent.get_merged_fields()).collect_vec();
    let releases = intents
        .iter()
        .zip(&fields)
        .map(|(intent, fields)| build_release(intent, fields))
        .collect_vec();
    let mut required_usage = Usage::new();
    let mut has_auto_scaling_by_cluster: BTreeMap<&ClusterName, bool> = BTreeMap::new();
    for PlannedRelease { key, new_footprint, .. } in &releases {
        for (capacity, task_count) in split_by_capacity(
            new_footprint.fields,
            controller.get_resources().clusters.get(&key.cluster),
            new_footprint.replicas,
        ) {
            quotas::add_usage(
                &mut required_usage,
                quotas::get_vcpu_quota(capacity.get_pool())
                    .map(|quota_key| (quota_key, new_footprint.cpu_units)),
                task_count,
            );
            if capacity.get_pool() != CapacityPool::Instances {
                *has_auto_scaling_by_cluster.entry(&key.cluster).or_default() |=
                    capacity.get_pool() == CapacityPool::AutoScaling;
            }
        }
    }
    let get_quota =
        |limit| controller.cx.with_rate_limiter(|rate_limiter| rate_limiter.get_quota(limit));
    required_usage.retain(|quota_key, units| *units > 0 && get_quota(quota_key.limit).is_some());

    let is_listing_cheap =
        |cluster: &ClusterName| controller.estimate_page_count(cluster) <= MAX_EAGER_LIST_PAGES;
    let refresh_tasks = |is_due: &dyn Fn(&ClusterName, bool) -> bool| {
        let due_clusters = has_auto_scaling_by_cluster
            .iter()
            .filter(|(cluster, has_auto_scaling)| is_due(cluster, **has_auto_scaling))
            .collect_vec();
        try_join_all(
            due_clusters
                .into_iter()
                .map(|(cluster, _)| controller.refresh_cluster_tasks(cluster, since)),
        )
    };
    let interface_count: u32 = releases
        .iter()
        .filter(|release| release.new_footprint.fields.get_awsvpc_configuration().is_some())
        .map(|release| release.new_footprint.replicas)
        .sum();
    let (measured_usage, refresh_result, ()) = futures::join!(
        async {
            if required_usage.is_empty() {
                Default::default()
            } else {
                controller.read_vcpu_usage_metrics().await
            }
        },
        refresh_tasks(&|cluster, has_auto_scaling| has_auto_scaling
            || (!required_usage.is_empty() && is_listing_cheap(cluster))),
        async {
            if interface_count >= INTERFACE_COUNT_THRESHOLD {
                controller.measure_network_interfaces().await
            }
        },
    );
    refresh_result?;
    let is_near_quota = required_usage.iter().any(|(quota_key, units)| {
        let quota_units = get_quota(quota_key.limit)
            .unwrap_or(u32::MAX)
            .saturating_mul(quota_key.get_unit_scale());
        measured_usage.get(quota_key).is_none_or(|used_units| {
            used_units.saturating_add(units.saturating_mul(2)) > quota_units
        })
    });
    refresh_tasks(&|_, _| is_near_quota).await?;

    let evaluate_quotas = || {
        let has_active_rollout =
            intents.iter().any(|intent| has_rollout_in_progress(controller, intent))
                || has_auto_scaling_by_cluster
                    .keys()
                    .any(|cluster| controller.has_mixed_revisions(cluster))
                || has_unrecorded_tasks(controller, intents);
        controller.cx.with_rate_limiter(|rate_limiter| {
            let (resources, quota_usage) =
                (&controller.get_resources(), &controller.get_quota_usage());
            quota_preflight::check_quotas(
                &releases,
                &AccountQuotas {
                    resources,
                    quota_usage,
                    rate_limiter,
                    has_active_rollout,
                    now: controller.cx.now(),
                },
            )
        })
    };
    let mut diagnostics = evaluate_quotas();
    if !diagnostics.is_empty() {
        // If the state table was lost, the usage may come from these services' own tasks.
        let direct_releases =
            releases.iter().filter(|release| release.scheduler.get_capabilities().launches_tasks);
        let direct_clusters = direct_releases.map(|release| &release.key.cluster).unique();
        try_join_all(
            direct_clusters.map(|cluster| controller.refresh_cluster_tasks(cluster, since)),
        )
        .await?;
        diagnostics = evaluate_quotas();
    }
    // The CloudWatch usage metric lags, so it limits surge but never rejects a release.
    if is_near_quota {
        controller.record_external_usage(measured_usage);
    }
    Ok(diagnostics)
}

/// Whether the service of `intent`, or another service in its cluster, may be running more tasks
/// than its stable desired state specifies.
fn has_rollout_in_progress(controller: &Controller, intent: &ServiceIntent) -> bool {
    let is_unfinished_or_failed = |record: &ServiceRecord| {
        matches!(record.current_rollout.get_outcome(), None | Some(RolloutOutcome::Failed { .. }))
    };
    intent.get_record().is_some_and(is_unfinished_or_failed)
        || controller.has_peer_rollout(&intent.spec.key.cluster)
}

/// Whether the last cluster listing contains a task of one of `intents` whose revision is not in
/// the service's record.
fn has_unrecorded_tasks(controller: &Controller, intents: &[&ServiceIntent]) -> bool {
    let records: BTreeMap<_, _> =
        intents.iter().map(|intent| (&intent.spec.key, intent.get_record())).collect();
    records.keys().map(|key| &key.cluster).dedup().any(|cluster| {
        controller
            .list_untracked_tasks(cluster)
            .iter()
            .filter_map(|task| task.parse_ownership())
            .any(|(name, id)| {
                let record = records.get(&ServiceKey::new(cluster, name));
                record.is_some_and(|record| {
                    record.is_none_or(|record| record.find_revision(&id).is_none())
                })
            })
    })
}

fn build_release<'a>(intent: &'a ServiceIntent, fields: &'a ServiceFields) -> PlannedRelease<'a> {
    let replicas = intent.get_desired_replicas();
    let bounds = intent.live_state.compute_bounds(&intent.spec.policy, fields, replicas);
    PlannedRelease {
        key: &intent.spec.key,
        scheduler: intent.spec.scheduler,
        old_footprint: intent.get_deployed_state().map(|deployed_state| ServiceFootprint {
            fields: deployed_state.fields,
            cpu_units: deployed_state.summary.cpu_units,
            replicas: deployed_state.replicas.unwrap_or(0),
        }),
        new_footprint: ServiceFootprint { fields, cpu_units: intent.summary.cpu_units, replicas },
        rolling_bounds: (intent.action == Action::Update).then_some(bounds),
        spot_fallback: intent.spec.policy.spot_fallback,
    }
}
