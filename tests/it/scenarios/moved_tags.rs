//! A tag that resolves to a new digest is an update, and a rollback or `undo` returns to the old
//! digest.

use ecs_roll::commands::{Action, RolloutCommand, ServiceOutcome};
use ecs_roll::model::ApiOperation;
use ecs_roll::sim::InjectedFault;
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{Manifest, build_service, load_specs};

const TAG: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com/app:prod";

fn build_manifests() -> [Manifest; 2] {
    let direct_service = build_service("web", 3).with_load_balancer().with_image(TAG);
    [direct_service.with_native_scheduler(), direct_service]
}

/// Deploys `web` with `TAG` resolving to `build:1`.
fn deploy_first_build(web: &Manifest) -> TestHarness {
    let mut harness = TestHarness::with_quick_timings();
    harness.move_tag(TAG, "build:1");
    harness.deploy_baseline(&[web]);
    harness
}

#[test]
fn deploys_moved_tag_once_and_undoes_to_recorded_digest() {
    for web in build_manifests() {
        let mut harness = deploy_first_build(&web);
        assert_eq!(
            harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
        for image_build in ["build:2", "build:3"] {
            harness.move_tag(TAG, image_build);
            let preview = harness.run_plan(&web);
            assert_eq!(
                (preview.action, preview.changes[0].path.as_str()),
                (Action::Update, "containerDefinitions[app].imageDigest")
            );
            harness.run_apply(&[&web]).expect_exit_code(0);
            assert_eq!(harness.format_serving_images(&web), format!("3 {image_build}"));
            assert_eq!(
                harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
                &ServiceOutcome::Unchanged
            );
        }
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 build:2");
        harness.run_rollout_command(&web, RolloutCommand::Undo { to: Some(1) }).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 build:1");
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        assert_eq!(
            (
                harness.format_serving_images(&web),
                harness.get_manifest_stats(&web).min_serving_count
            ),
            ("3 build:3".into(), 3)
        );
    }
}

#[test]
fn rolls_back_to_recorded_digest_when_moved_tag_crashes() {
    for web in build_manifests() {
        let mut harness = deploy_first_build(&web);
        harness.move_tag(TAG, "build:crash");
        harness.run_apply(&[&web]).expect_exit_code(3);
        harness.run_apply(&[&web]).expect_exit_code(3);
        harness
            .run_apply(&[&web.with_container_field("command", json!(["serve"]))])
            .expect_exit_code(3);
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(3);
        assert_eq!(
            (
                harness.format_serving_images(&web),
                harness.get_manifest_stats(&web).min_serving_count
            ),
            ("3 build:1".into(), 3)
        );

        harness.move_tag(TAG, "build:2");
        harness.run_apply(&[&web]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 build:2");
    }
}

#[test]
fn rolls_back_to_recorded_digest_in_any_registry() {
    let direct_service =
        build_service("web", 3).with_load_balancer().with_field("rollbackOnAlarms", vec!["errors"]);
    for web in [direct_service.with_native_scheduler(), direct_service] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        harness.move_tag("app:1", "app:overwritten");
        let command = harness.start_apply(&[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "3 app:2");
        harness.advance_seconds(60);
        harness.set_alarm_state("errors", true);
        harness.wait_for_output(&command).expect_exit_code(3);
        assert_eq!(harness.format_serving_images(&web), "3 app:1");
        assert_eq!(
            harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
    }
}

#[test]
fn returns_to_original_native_definition_when_ecr_tag_has_not_moved() {
    let [web, _] = build_manifests();
    let mut harness = deploy_first_build(&web);
    let original_definition = harness.get_ecs_service(&web.get_key()).unwrap().definition;
    harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    harness.run_undo(&web).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_ecs_service(&web.get_key()).unwrap().definition,
            harness.count_definition_revisions("web")
        ),
        (original_definition, 3)
    );
}

#[test]
fn compares_with_running_tasks_when_no_digest_is_recorded() {
    let [native_service, direct_service] = build_manifests();
    let mut adoption_harness = TestHarness::with_quick_timings();
    adoption_harness.move_tag(TAG, "build:1");
    adoption_harness.provision_manifest_resources(&[&native_service]);
    adoption_harness.deploy_service_externally(&load_specs(&[&native_service])[0]).unwrap();
    adoption_harness.advance_seconds(300);
    let mut apply_harness = deploy_first_build(&direct_service);
    apply_harness
        .edit_record(&direct_service, |record| record["revisions"][0]["digests"] = json!({}));
    for (mut harness, web) in [(adoption_harness, native_service), (apply_harness, direct_service)]
    {
        assert_eq!(harness.run_plan(&web).action, Action::NoChange);
        harness.move_tag(TAG, "build:2");
        harness.run_apply(&[&web]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 build:2");
        harness.run_undo(&web).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 build:1");
    }
}

#[test]
fn accepts_digest_that_external_deployment_already_pulled() {
    let [web, _] = build_manifests();
    let mut harness = deploy_first_build(&web);
    harness.move_tag(TAG, "build:2");
    harness.update_service_externally(&web.get_key(), json!({"forceNewDeployment": true})).unwrap();
    harness.advance_seconds(600);
    assert_eq!(harness.run_plan(&web).action, Action::NoChange);
    harness.move_tag(TAG, "build:1");
    harness.run_apply(&[&web]).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 build:1");
}

#[test]
fn ignores_moved_tag_when_version_consistency_is_disabled() {
    for web in
        build_manifests().map(|web| web.with_container_field("versionConsistency", "disabled"))
    {
        let mut harness = deploy_first_build(&web);
        harness.move_tag(TAG, "build:2");
        assert_eq!(
            harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
    }
}

#[test]
fn never_follows_tags_in_manifest_sync() {
    for web in build_manifests() {
        let mut harness = deploy_first_build(&web);
        harness.move_tag(TAG, "build:2");
        let controller = harness.start_controller_and_wait();
        harness.send_manifests(&controller, &[&web.with_replicas(4)]);
        harness.advance_seconds(600);
        assert_eq!(
            (harness.format_serving_images(&web), harness.get_manifest_stats(&web).launched_count),
            ("4 build:1".into(), 1)
        );
    }
}

#[test]
fn runs_pre_deploy_task_again_for_moved_tag() {
    for web in build_manifests() {
        let web = web.with_field("preDeploy", json!([{"name": "migrate", "command": ["migrate"]}]));
        let mut harness = deploy_first_build(&web);
        harness.move_tag(TAG, "build:2");
        assert_eq!(harness.run_plan(&web).pre_deploy, ["migrate"]);
        harness.run_apply(&[&web]).expect_exit_code(0).assert_waited_for("pre-deploy");
    }
}

#[test]
fn never_reports_unchanged_while_ecr_is_unavailable() {
    let [_, web] = build_manifests();
    let mut harness = deploy_first_build(&web);
    harness.inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::DescribeImages));
    harness
        .run_apply(&[&web])
        .expect_exit_code(1)
        .assert_diagnostic_contains("cannot resolve the digest of image tag");
}

#[test]
fn heals_by_tag_during_slow_registration_only_if_tag_has_not_moved() {
    for (pushed_image, expected_throttled_images) in
        [("build:1", "3 build:1"), ("build:2", "2 build:1")]
    {
        let web = build_service("web", 3).without_min_ready().with_image(TAG);
        let mut harness = deploy_first_build(&web);
        harness.start_controller_and_wait();
        harness.move_tag(TAG, pushed_image);
        harness.inject_fault(
            InjectedFault::Throttle.for_operation(ApiOperation::RegisterTaskDefinition),
        );
        let crashed_task = harness.list_task_ids(&web).remove(0);
        harness.crash_task(&crashed_task);
        harness.advance_seconds(15);
        assert_eq!(harness.format_serving_images(&web), expected_throttled_images);
        harness.clear_faults();
        harness.advance_seconds(60);
        assert_eq!(
            (harness.format_serving_images(&web), harness.get_manifest_stats(&web).launched_count),
            ("3 build:1".into(), 1)
        );
    }
}

#[test]
fn keeps_rollback_target_when_tag_returns_to_digest_of_revision_with_other_fields() {
    for web in build_manifests() {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web.with_image("app:1")]);
        harness.move_tag(TAG, "build:crash");
        harness.run_apply(&[&web]).expect_exit_code(3);
        let web = web.with_field("propagateTags", "TASK_DEFINITION").with_cloud_map();
        harness.move_tag(TAG, "build:1");
        harness.run_apply(&[&web]).expect_exit_code(0);
        harness.move_tag(TAG, "build:crash");
        harness.run_apply(&[&web]).expect_exit_code(3);
        assert_eq!(harness.format_serving_images(&web), "3 build:1");
    }
}

#[test]
fn deploys_tag_that_moved_before_table_was_deleted() {
    for web in build_manifests() {
        for (image_build, exit_code, expected_images) in [
            ("build:1", 0, "3 build:1"),
            ("build:2", 0, "3 build:2"),
            ("build:crash", 3, "3 build:1"),
        ] {
            let mut harness = deploy_first_build(&web);
            harness.move_tag(TAG, image_build);
            harness.delete_table();
            harness.run_apply(&[&web]).expect_exit_code(exit_code);
            assert_eq!(
                (
                    harness.format_serving_images(&web),
                    harness.get_manifest_stats(&web).min_serving_count
                ),
                (expected_images.into(), 3)
            );
        }
    }
}

#[test]
fn deploys_tag_that_moved_again_after_table_backup() {
    for web in build_manifests() {
        for (image_build, exit_code, expected_images) in [
            ("build:2", 0, "3 build:2"),
            ("build:3", 0, "3 build:3"),
            ("build:crash", 3, "3 build:2"),
        ] {
            let mut harness = deploy_first_build(&web);
            let backup = harness.back_up_table();
            harness.move_tag(TAG, "build:2");
            harness.run_apply(&[&web]).expect_exit_code(0);
            harness.move_tag(TAG, image_build);
            harness.restore_table(&backup);
            harness.run_apply(&[&web]).expect_exit_code(exit_code);
            assert_eq!(
                (
                    harness.format_serving_images(&web),
                    harness.get_manifest_stats(&web).min_serving_count
                ),
                (expected_images.into(), 3)
            );
        }
    }
}
