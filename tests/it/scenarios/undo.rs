//! Which revision and which count `undo` returns to.

use ecs_roll::commands::RolloutCommand;
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{Manifest, build_service};

/// For each scheduler: `app:1` at 12 replicas has been replaced by `app:2` at `replicas`.
fn release_under_both_schedulers(replicas: u32) -> impl Iterator<Item = (TestHarness, Manifest)> {
    let direct_service = build_service("web", 12).with_load_balancer();
    [direct_service.with_native_scheduler(), direct_service].into_iter().map(move |web| {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        let current_manifest = web.with_image("app:2").with_replicas(replicas);
        harness.deploy_baseline(&[&current_manifest]);
        (harness, current_manifest)
    })
}

#[test]
fn skips_restarts_that_changed_no_digest() {
    for (mut harness, web) in release_under_both_schedulers(12) {
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "12 app:1");
    }
}

#[test]
fn undoes_restart_that_changed_a_digest() {
    for (mut harness, web) in release_under_both_schedulers(12) {
        harness.move_tag("app:2", "app:overwritten");
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "12 app:2");
    }
}

#[test]
fn refuses_after_automatic_rollback_until_revision_is_named() {
    for (mut harness, web) in release_under_both_schedulers(12) {
        harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
        harness.run_undo(&web).expect_exit_code(2).assert_diagnostic_contains("--to-revision");
        harness.run_rollout_command(&web, RolloutCommand::Scale(5)).expect_exit_code(0);
        harness.run_undo(&web).expect_exit_code(2).assert_diagnostic_contains("--to-revision");
        assert_eq!(harness.format_serving_images(&web), "5 app:2");
        harness.run_rollout_command(&web, RolloutCommand::Undo { to: Some(1) }).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "5 app:1");
    }
}

#[test]
fn skips_failed_release_that_a_later_one_replaced() {
    for (mut harness, web) in release_under_both_schedulers(12) {
        harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
        harness.run_apply(&[&web.with_image("app:3")]).expect_exit_code(0);
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "12 app:2");
    }
}

#[test]
fn restores_count_that_undone_release_changed() {
    for (mut harness, web) in release_under_both_schedulers(4) {
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "12 app:1");
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "4 app:2");
    }
}

#[test]
fn restores_count_across_several_releases() {
    for (mut harness, web) in release_under_both_schedulers(4) {
        harness.run_apply(&[&web.with_image("app:3").with_replicas(6)]).expect_exit_code(0);
        harness.run_rollout_command(&web, RolloutCommand::Undo { to: Some(1) }).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "12 app:1");
    }
}

#[test]
fn restores_count_from_history_when_record_lacks_previous_count() {
    for (mut harness, web) in release_under_both_schedulers(4) {
        harness.edit_record(&web, |record| {
            drop(record["current"].as_object_mut().unwrap().remove("previousReplicas"))
        });
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "12 app:1");
    }
}

#[test]
fn keeps_count_that_was_scaled_since_release() {
    for should_use_scale_command in [true, false] {
        for (mut harness, web) in release_under_both_schedulers(4) {
            match should_use_scale_command {
                true => {
                    harness.run_rollout_command(&web, RolloutCommand::Scale(6)).expect_exit_code(0)
                }
                false => harness.run_apply(&[&web.with_replicas(6)]).expect_exit_code(0),
            };
            harness.run_undo(&web).expect_exit_code(0);
            assert_eq!(harness.format_serving_images(&web), "6 app:1");
        }
    }
}

#[test]
fn keeps_native_count_that_is_set_outside_ecs_roll() {
    for (has_scalable_target, desired_count) in [(false, 6), (true, 4)] {
        let (mut harness, web) = release_under_both_schedulers(4).next().unwrap();
        if has_scalable_target {
            harness.register_scalable_target(&web.get_key());
        }
        harness
            .update_service_externally(&web.get_key(), json!({"desiredCount": desired_count}))
            .unwrap();
        harness.advance_seconds(120);
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), format!("{desired_count} app:1"));
    }
}

#[test]
fn keeps_count_when_previous_count_is_zero() {
    for (mut harness, web) in release_under_both_schedulers(0) {
        harness.run_apply(&[&web.with_image("app:3").with_replicas(4)]).expect_exit_code(0);
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "4 app:2");
    }
}

#[test]
fn ignores_counts_from_before_deletion() {
    for (mut harness, web) in release_under_both_schedulers(4) {
        harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
        harness.run_apply(&[&web.with_image("app:3").with_replicas(3)]).expect_exit_code(0);
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 app:2");
    }
}
