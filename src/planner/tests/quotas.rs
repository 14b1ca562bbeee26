use super::builder::InputBuilder;
use crate::inventory::test_tasks::{NOW, edit_task};
use crate::inventory::{QuotaConsumer, QuotaKey};
use crate::model::{Limit, TaskStatus, WaitReason};
use crate::planner::bounds::Bounds;
use crate::planner::quota_preflight::{
    AccountQuotas, PlannedRelease, ServiceFootprint, check_quotas,
};
use crate::planner::quotas::infer_limit;

fn build_vcpu_quota() -> QuotaKey {
    QuotaKey::new(Limit::FargateVcpus, "")
}

/// Returns the preflight messages for scaling from 4 to `replicas` tasks under a limit of `max_task_count`.
fn check_release(
    max_task_count: u32,
    replicas: u32,
    rolling_bounds: Option<Bounds>,
) -> Vec<String> {
    let builder = InputBuilder::new(0, 0).with_vcpu_limit(max_task_count);
    let InputBuilder { record, resources, quota_usage, rate_limiter, .. } = &builder;
    let old_footprint =
        ServiceFootprint { fields: &record.revisions[0].fields, cpu_units: 1024, replicas: 4 };
    let release = PlannedRelease {
        key: &record.key,
        scheduler: record.scheduler,
        old_footprint: Some(old_footprint),
        new_footprint: ServiceFootprint { replicas, ..old_footprint },
        rolling_bounds,
        spot_fallback: false,
    };
    let account =
        AccountQuotas { resources, quota_usage, rate_limiter, has_active_rollout: false, now: NOW };
    check_quotas(&[release], &account).into_iter().map(|diagnostic| diagnostic.message).collect()
}

#[test]
fn reduces_the_surge_to_the_available_quota() {
    let plan = InputBuilder::new(4, 0).with_vcpu_limit(6).compute_plan();
    assert_eq!(
        (plan.actions.get_launch_count(), plan.exhausted_quota),
        (2, Some(build_vcpu_quota()))
    );
    assert!(matches!(plan.wait_reason, Some(WaitReason::Quota { used_units: 6, quota: 6, .. })));
}

#[test]
fn does_not_count_its_own_published_usage_twice() {
    let mut builder = InputBuilder::new(4, 0).with_vcpu_limit(6);
    builder.compute_plan().publish_usage(&builder.record.key, &mut builder.quota_usage);
    assert_eq!(builder.quota_usage.get_used_units(&build_vcpu_quota()), 6 * 1024);
    assert_eq!(builder.compute_plan().actions.get_launch_count(), 2);
}

#[test]
fn counts_a_stopping_task_until_it_is_stopped() {
    for (status, expected_count) in [(TaskStatus::Stopping, 0), (TaskStatus::Stopped, 1)] {
        let mut builder = InputBuilder::new(4, 0).with_vcpu_limit(4);
        edit_task(&mut builder.inventory.tasks[0], |task| task.status = status);
        assert_eq!(builder.compute_plan().actions.get_launch_count(), expected_count);
    }
}

#[test]
fn infers_a_limit_from_existing_tasks_and_not_from_planned_launches() {
    let mut builder = InputBuilder::new(4, 0);
    builder.compute_plan().publish_usage(&builder.record.key, &mut builder.quota_usage);
    builder
        .quota_usage
        .set_usage(&QuotaConsumer::OtherClusters, [(build_vcpu_quota(), 512)].into());
    let inventories = [(&builder.record.key, &builder.inventory)].into_iter();
    assert_eq!(infer_limit(&builder.quota_usage, &build_vcpu_quota(), inventories), 4 * 1024 + 512);
}

#[test]
fn preflight_rejects_only_an_increase_beyond_the_quota() {
    assert!(check_release(6, 6, None).is_empty());
    assert!(check_release(2, 3, None).is_empty());
    assert!(check_release(6, 7, None)[0].starts_with("this release requires 7 of"));
}

#[test]
fn preflight_requires_quota_for_one_surge_task_if_max_unavailable_is_zero() {
    let build_bounds = |min_available| Some(Bounds { min_available, max_total: 8 });
    assert!(check_release(4, 4, build_bounds(4))[0].contains("maxUnavailable is 0"));
    assert!(check_release(5, 4, build_bounds(4)).is_empty());
    assert!(check_release(4, 4, build_bounds(3)).is_empty());
}
