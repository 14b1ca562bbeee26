//! `replicas` never overrides the count that an autoscaler has set on a `native` service.

use ecs_roll::commands::{Action, RolloutCommand, ServiceOutcome};
use ecs_roll::model::ApiOperation;
use ecs_roll::sim::InjectedFault;
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{Manifest, build_service};

fn set_count_externally(harness: &mut TestHarness, web: &Manifest, desired_count: u32) {
    harness
        .update_service_externally(&web.get_key(), json!({"desiredCount": desired_count}))
        .unwrap();
    harness.advance_seconds(300);
    harness.reset_stats();
}

#[test]
fn treats_replicas_as_initial_count_when_scalable_target_exists() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_native_scheduler().with_load_balancer(),
    );
    harness.register_scalable_target(&web.get_key());
    harness.deploy_baseline(&[&web]);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
    set_count_externally(&mut harness, &web, 10);

    let preview = harness.run_plan(&web);
    assert_eq!((preview.action, preview.replicas), (Action::NoChange, 10));
    assert_eq!(
        preview.notes,
        [
            "an autoscaler controls the desired count, now 10, so `replicas: 3` is only the initial count"
        ]
    );
    assert_eq!(
        harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
        &ServiceOutcome::Unchanged
    );
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).min_serving_count),
        ("10 app:2".into(), 10)
    );
}

#[test]
fn refuses_to_lower_unexplained_count_when_target_is_unreadable() {
    for fault in [InjectedFault::Denied, InjectedFault::ServerError] {
        let (mut harness, web) = (
            TestHarness::with_quick_timings(),
            build_service("web", 3).with_native_scheduler().with_load_balancer(),
        );
        harness.inject_fault(fault.for_operation(ApiOperation::DescribeScalableTargets));
        harness.deploy_baseline(&[&web]);
        set_count_externally(&mut harness, &web, 10);
        harness
            .run_apply(&[&web.with_image("app:2")])
            .expect_exit_code(2)
            .assert_diagnostic_contains("application-autoscaling:DescribeScalableTargets");
        assert_eq!(harness.get_stats().count_writes(), 0);

        harness.run_apply(&[&web.with_replicas(12)]).expect_exit_code(0);
        harness.run_apply(&[&web.with_replicas(4)]).expect_exit_code(0);
        harness.run_rollout_command(&web, RolloutCommand::Scale(6)).expect_exit_code(0);
        harness.run_apply(&[&web]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 app:1");
    }
}

#[test]
fn applies_replicas_when_no_scalable_target_exists() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_native_scheduler().with_load_balancer(),
    );
    harness.deploy_baseline(&[&web]);
    set_count_externally(&mut harness, &web, 10);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}

#[test]
fn keeps_count_that_changed_during_release_when_rolling_back() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).with_native_scheduler().with_load_balancer(),
    );
    harness
        .inject_fault(InjectedFault::Denied.for_operation(ApiOperation::DescribeScalableTargets));
    harness.deploy_baseline(&[&web]);
    let command = harness
        .start_apply(&[&web.with_image("app:2").with_field("rollbackOnAlarms", vec!["errors"])]);
    harness.wait_for_images(&web, "3 app:2");
    harness.update_service_externally(&web.get_key(), json!({"desiredCount": 10})).unwrap();
    harness.set_alarm_state("errors", true);
    harness.wait_for_output(&command).expect_exit_code(3);
    assert_eq!(harness.format_serving_images(&web), "10 app:1");
}
