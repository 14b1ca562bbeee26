//! A revision keeps the image digest that its first task pulled, even if the tag moves.

use ecs_roll::commands::{RolloutCommand, ServiceOutcome};
use ecs_roll::model::ApiOperation;
use ecs_roll::sim::InjectedFault;

use super::harness::TestHarness;
use super::manifest::build_service;

#[test]
fn ignores_tag_that_moves_between_waves() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 6).with_rolling_update(2, 0));
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_for_images(&web, "6 app:1, 2 app:2");
    harness.move_tag("app:2", "app:later");
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).launched_count),
        ("6 app:2".into(), 6)
    );
}

#[test]
fn replaces_tasks_that_pulled_different_digest() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 6).with_rolling_update(2, 0));
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.wait_until(60, |account| account.get_stats().count_calls_to(ApiOperation::RunTask) > 0);
    harness
        .inject_fault(InjectedFault::Throttle.for_operation(ApiOperation::RegisterTaskDefinition));
    harness.wait_for_images(&web, "6 app:1, 2 app:2");
    harness.move_tag("app:2", "app:later");
    harness.wait_for_images(&web, "4 app:1, 2 app:2, 2 app:later");
    harness.clear_faults();
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(
        (harness.format_serving_images(&web), harness.get_manifest_stats(&web).min_serving_count),
        ("6 app:2".into(), 6)
    );
}

#[test]
fn launches_replacement_with_pinned_digest_unless_version_consistency_is_disabled() {
    let web = build_service("web", 3).without_min_ready();
    let unpinned_service = web.with_container_field("versionConsistency", "disabled");
    for (web, expected_images) in [(web, "3 app:1"), (unpinned_service, "2 app:1, 1 app:later")] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        harness.start_controller_and_wait();
        harness.move_tag("app:1", "app:later");
        let task = harness.list_task_ids(&web).remove(0);
        harness.crash_task(&task);
        harness.advance_seconds(30);
        assert_eq!(
            (
                harness.format_serving_images(&web).as_str(),
                harness.get_manifest_stats(&web).launched_count
            ),
            (expected_images, 1)
        );
    }
}

#[test]
fn registers_pinned_definition_only_when_launch_needs_it() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).without_min_ready());
    harness.deploy_baseline(&[&web]);
    assert_eq!(harness.count_definition_revisions("web"), 1);
    harness.run_rollout_command(&web, RolloutCommand::Scale(4)).expect_exit_code(0);
    harness.run_rollout_command(&web, RolloutCommand::Scale(5)).expect_exit_code(0);
    assert_eq!(harness.count_definition_revisions("web"), 2);
}

#[test]
fn resolves_tag_again_on_restart_and_restores_digest_on_undo() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 3).without_min_ready().with_image("app:latest"),
    );
    harness.deploy_baseline(&[&web]);
    harness.move_tag("app:latest", "app:later");
    let second_output = harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(second_output.get_outcome(&web), &ServiceOutcome::Unchanged);
    assert!(second_output.result.unwrap().services[0].has_unchecked_latest_tag);

    harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 app:later");
    harness.run_rollout_command(&web, RolloutCommand::Undo { to: None }).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 app:latest");
}

#[test]
fn resolves_tag_again_when_retrying_failed_release() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:unhealthy")]).expect_exit_code(3);
    harness.move_tag("app:unhealthy", "app:fixed");
    harness.run_apply(&[&web.with_image("app:unhealthy")]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 app:fixed");
}

#[test]
fn heals_service_whose_task_definitions_are_deregistered() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).without_min_ready());
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    for definition in ["web:1", "web:2"] {
        harness.deregister_definition(definition);
        let task = harness.list_task_ids(&web).remove(0);
        harness.crash_task(&task);
        harness.advance_seconds(60);
        assert_eq!(harness.format_serving_images(&web), "3 app:1", "{definition}");
    }
}

#[test]
fn recovers_from_deleted_pinned_image_on_restart() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).without_min_ready());
    harness.deploy_baseline(&[&web]);
    harness.move_tag("app:1", "app:later");
    harness.delete_image("app:1");
    harness
        .run_rollout_command(&web, RolloutCommand::Scale(4))
        .expect_exit_code(1)
        .assert_diagnostic_contains("CannotPullContainerError");
    harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "4 app:later");
}
