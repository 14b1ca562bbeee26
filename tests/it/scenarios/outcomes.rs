//! When a release fails, and which revision it rolls back to.

use ecs_roll::commands::{Action, ServiceOutcome};
use ecs_roll::model::{Phase, RolloutOutcome, seconds};
use ecs_roll::sim::ImageBehavior;
use insta::assert_snapshot;

use super::harness::TestHarness;
use super::manifest::build_service;

#[test]
fn fails_release_when_tasks_exit_early_with_any_code() {
    for exit_code in [0, 1] {
        let (mut harness, web) =
            (TestHarness::new(), build_service("web", 10).with_load_balancer());
        harness.deploy_baseline(&[&web]);
        let old_tasks = harness.list_task_ids(&web);
        harness.set_image_behavior(
            "app:2",
            ImageBehavior::Exit { delay: seconds(20), code: exit_code },
        );
        harness
            .run_apply(&[&web.with_image("app:2")])
            .expect_exit_code(3)
            .assert_diagnostic_contains(&format!("exited with code {exit_code}"));
        assert_eq!(
            (harness.list_task_ids(&web), harness.get_manifest_stats(&web).min_serving_count),
            (old_tasks, 10)
        );
        assert!(
            harness.get_manifest_stats(&web).launched_count <= 15,
            "{:?}",
            harness.get_manifest_stats(&web)
        );
    }
}

#[test]
fn launches_single_replica_three_times_before_failing() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 1));
    harness.deploy_baseline(&[&web]);
    let output = harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 3);
    assert_snapshot!(output.format_transcript());
}

#[test]
fn tolerates_one_percent_of_tasks_crashing() {
    let (mut harness, web) = (TestHarness::new(), build_service("web", 400));
    let apply = harness.start_apply(&[&web]);
    // Worst case: the first tasks to run crash, before any task has become available.
    for _ in 0..4 {
        harness.wait_until(60, |account| account.count_serving_tasks(&web.get_key()) > 0);
        let running_task = harness
            .list_service_tasks(&web.get_key())
            .into_iter()
            .find(|task| task.is_running())
            .unwrap();
        harness.crash_task(&running_task.id);
    }
    harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).serving_count,
            harness.get_manifest_stats(&web).launched_count
        ),
        (400, 404)
    );
}

#[test]
fn exits_1_and_stops_all_tasks_on_failed_first_release_and_accepts_fix() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 6).with_load_balancer());
    harness
        .run_apply(&[&web.with_image("app:unhealthy")])
        .expect_exit_code(1)
        .assert_diagnostic_contains("failed the health checks");
    assert_eq!(
        (harness.get_manifest_stats(&web).alive_count, harness.get_status(&web).phase),
        (0, Phase::Failed)
    );
    harness.assert_no_leaks();
    harness.run_apply(&[&web]).expect_exit_code(0);
}

#[test]
fn diffs_and_rolls_back_against_stable_revision_after_failed_release() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 3));
    harness.deploy_baseline(&[&web]);
    harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    let plan = harness.run_plan(&web.with_image("app:nopull"));
    let changes: Vec<_> = plan.changes.iter().map(|change| change.old_value.as_deref()).collect();
    assert_eq!(changes, [Some("app:1")]);
    let output = harness.run_apply(&[&web.with_image("app:nopull")]).expect_exit_code(3);
    assert!(matches!(
        output.get_outcome(&web),
        ServiceOutcome::Finished(RolloutOutcome::RolledBack { to_revision: 1, .. })
    ));
    assert_eq!(harness.run_plan(&web).action, Action::NoChange);
}

#[test]
fn retries_failed_revision_only_on_explicit_apply() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 3));
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness.set_image_behavior("app:2", ImageBehavior::PullFailure);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(3);
    harness.clear_image_behaviors();
    harness.advance_seconds(600);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
}

#[test]
fn exits_1_with_both_causes_when_rollback_fails() {
    let web =
        build_service("web", 4).with_rolling_update(0, 2).with_field("progressDeadlineSeconds", 60);
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    harness.delete_image("app:1");
    let output = harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(1);
    output.assert_diagnostic_contains("exited with code 1");
    output.assert_diagnostic_contains("the rollback failed too");
    output.assert_diagnostic_contains("CannotPullContainerError");
    assert_eq!(harness.format_serving_images(&web), "2 app:1");
}

#[test]
fn rolls_back_when_stable_task_definition_is_deregistered() {
    let web = build_service("web", 4)
        .with_rolling_update(0, 2)
        .with_container_field("versionConsistency", "disabled");
    for web in [web.with_native_scheduler(), web] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        harness.deregister_definition("web:1");
        harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
        assert_eq!(
            (harness.format_serving_images(&web), harness.count_definition_revisions("web")),
            ("4 app:1".into(), 3)
        );
    }
}

#[test]
fn rolls_out_other_services_when_one_fails() {
    let (mut harness, web, api) =
        (TestHarness::with_quick_timings(), build_service("web", 3), build_service("api", 3));
    harness.deploy_baseline(&[&web, &api]);
    harness
        .run_apply(&[&web.with_image("app:crash"), &api.with_image("app:2")])
        .expect_exit_code(3);
    assert_eq!(
        (harness.format_serving_images(&web), harness.format_serving_images(&api)),
        ("3 app:1".into(), "3 app:2".into())
    );
}
