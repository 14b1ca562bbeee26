//! Creating, scaling, updating and rolling back under `scheduler: direct`.

use ecs_roll::commands::{RolloutCommand, ServiceOutcome};
use ecs_roll::model::ApiOperation;
use insta::assert_snapshot;

use super::harness::TestHarness;
use super::manifest::build_service;

#[test]
fn launches_new_service_evenly_across_zones_without_throttles() {
    let (mut harness, web) =
        (TestHarness::new(), build_service("web", 300).with_load_balancer().with_cloud_map());
    let output = harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.count_serving_by_zone(&web), [100, 100, 100]);
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::RunTask), 30);
    assert_eq!(harness.get_stats().count_throttles(), 0);
    harness.assert_no_leaks();
    assert_snapshot!(output.format_transcript());
}

#[test]
fn keeps_every_replica_serving_during_update() {
    let (mut harness, web) =
        (TestHarness::new(), build_service("web", 150).with_load_balancer().with_cloud_map());
    harness.deploy_baseline(&[&web]);
    let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "150 app:2");
    assert_eq!(
        (
            harness.get_manifest_stats(&web).min_serving_count,
            harness.get_manifest_stats(&web).max_alive_count
        ),
        (150, 300)
    );
    assert_eq!(harness.get_stats().count_throttles(), 0);
    harness.assert_no_leaks();
    assert_snapshot!(output.format_transcript());
}

#[test]
fn makes_no_writes_on_repeated_apply() {
    let (mut harness, web) =
        (TestHarness::new(), build_service("web", 20).with_load_balancer().with_cloud_map());
    harness.deploy_baseline(&[&web]);
    for _ in 0..10 {
        assert_eq!(
            harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
    }
    assert_eq!(
        (
            harness.get_stats().count_writes(),
            harness.get_stats().count_calls_to(ApiOperation::PutItem)
        ),
        (0, 0)
    );
}

#[test]
fn rolls_back_failing_release_with_cause_and_keeps_old_tasks() {
    let causes = [
        ("app:nopull", "CannotPullContainerError"),
        ("app:crash", "exited with code 1"),
        ("app:unhealthy", "failed the health checks of target group web"),
    ];
    for (image, cause) in causes {
        let (mut harness, web) =
            (TestHarness::new(), build_service("web", 30).with_load_balancer());
        harness.deploy_baseline(&[&web]);
        let old_tasks = harness.list_service_tasks(&web.get_key());
        let output = harness.run_apply(&[&web.with_image(image)]).expect_exit_code(3);
        output.assert_diagnostic_contains(cause);
        assert_eq!(
            (
                harness.list_service_tasks(&web.get_key()),
                harness.get_manifest_stats(&web).min_serving_count
            ),
            (old_tasks, 30)
        );
        harness.assert_no_leaks();
        assert_snapshot!(image.replace(':', "_"), output.format_transcript());
    }
}

#[test]
fn keeps_zones_balanced_through_single_surge_update_and_scale_in() {
    let (mut harness, web) = (
        TestHarness::new(),
        build_service("web", 9).with_load_balancer().with_rolling_update(1, 0),
    );
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        (harness.count_serving_by_zone(&web), harness.get_manifest_stats(&web).max_alive_count),
        (vec![3, 3, 3], 10)
    );
    harness.run_rollout_command(&web, RolloutCommand::Scale(6)).expect_exit_code(0);
    assert_eq!(harness.count_serving_by_zone(&web), [2, 2, 2]);
    harness.assert_no_leaks();
}

#[test]
fn replaces_stopped_tasks_and_removes_their_registrations_on_next_apply() {
    let (mut harness, web) =
        (TestHarness::new(), build_service("web", 12).with_load_balancer().with_cloud_map());
    harness.deploy_baseline(&[&web]);
    for task in harness.list_service_tasks(&web.get_key()).iter().take(4) {
        harness.crash_task(&task.id);
    }
    harness.advance_seconds(3 * 3600);
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).launched_count),
        ("12 app:1".into(), 4)
    );
    harness.assert_no_leaks();
}

#[test]
fn creates_updates_and_rolls_back_native_service() {
    let (mut harness, web) =
        (TestHarness::new(), build_service("web", 6).with_load_balancer().with_native_scheduler());
    let create_output = harness.run_apply(&[&web]).expect_exit_code(0);
    let update_output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0).get_outcome(&web),
        &ServiceOutcome::Unchanged
    );
    let rollback_output = harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    assert_eq!(harness.format_serving_images(&web), "6 app:2");
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::UpdateService), 3);
    assert_snapshot!(
        [create_output, update_output, rollback_output]
            .map(|output| output.format_transcript())
            .join("\n")
    );
}

#[test]
fn reconciles_applied_release_in_controller() {
    let (mut harness, web) = (TestHarness::new(), build_service("web", 20).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let controller = harness.start_controller();
    harness.advance_seconds(10);
    let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "20 app:2");
    harness.send_manifests(&controller, &[&web.with_image("app:3")]);
    harness.advance_seconds(900);
    assert_eq!(harness.format_serving_images(&web), "20 app:3");
    harness.assert_no_leaks();
    assert_snapshot!(output.format_transcript());
}
