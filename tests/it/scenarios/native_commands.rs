//! `import` and the rollout commands under `scheduler: native`.

use ecs_roll::commands::{
    self, ApplyRequest, RolloutCommand, ServiceOutcome, WaitCondition, WaitOptions,
};
use ecs_roll::manifest::{LoadOptions, load_manifests};
use ecs_roll::model::{ApiOperation, EcsServiceStatus, Phase, RolloutOutcome};
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{CLUSTER, Manifest, build_service, load_specs};

fn build_native_service() -> Manifest {
    build_service("web", 3).with_native_scheduler().with_load_balancer()
}

#[test]
fn supports_undo_restart_scale_and_delete() {
    for has_controller in [false, true] {
        let (mut harness, web) = (TestHarness::with_quick_timings(), build_native_service());
        harness.deploy_baseline(&[&web]);
        let _controller = has_controller.then(|| harness.start_controller_and_wait());
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        harness.run_rollout_command(&web, RolloutCommand::Scale(5)).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "5 app:2");
        harness.run_rollout_command(&web, RolloutCommand::Undo { to: None }).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "5 app:1");

        let old_tasks = harness.list_task_ids(&web);
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        assert!(harness.list_task_ids(&web).iter().all(|id| !old_tasks.contains(id)));
        let status = harness.get_status(&web);
        assert_eq!(
            (
                status.phase,
                status.tasks.ready_count,
                harness.get_manifest_stats(&web).min_serving_count
            ),
            (Phase::Stable, 5, 3)
        );

        harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
        assert_eq!(
            harness.get_ecs_service(&web.get_key()).unwrap().status,
            EcsServiceStatus::Inactive
        );
        harness.run_apply(&[&web]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 app:1");
    }
}

#[test]
fn aborts_deployment_and_rejects_pause() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_native_service());
    harness.deploy_baseline(&[&web]);
    let apply = harness.start_apply(&[&web.with_image("app:2")]);
    harness.advance_seconds(3);
    harness
        .run_rollout_command(&web, RolloutCommand::Pause)
        .expect_exit_code(2)
        .assert_diagnostic_contains("ecs-roll abort");
    harness.run_rollout_command(&web, RolloutCommand::Abort).expect_exit_code(0);
    harness.wait_for_output(&apply).expect_exit_code(3);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}

#[test]
fn keeps_rollback_target_when_scaled_during_deployment() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_native_service());
    harness.deploy_baseline(&[&web]);
    harness.start_apply(&[&web.with_image("app:unhealthy")]);
    harness.advance_seconds(2);
    harness.run_rollout_command(&web, RolloutCommand::Scale(5)).expect_exit_code(3);
    assert_eq!(harness.format_serving_images(&web), "5 app:1");
}

#[test]
fn records_success_of_rollout_that_ecs_finished_after_apply_exited() {
    for condition in [WaitCondition::None, WaitCondition::Serving] {
        let (mut harness, web) = (TestHarness::with_quick_timings(), build_native_service());
        harness.deploy_baseline(&[&web]);
        harness
            .run_apply_with_wait(
                &[&web.with_image("app:2")],
                WaitOptions { condition, timeout: None },
            )
            .expect_exit_code(0);
        assert_eq!(harness.get_stats().count_calls_to(ApiOperation::UpdateService), 1);
        harness.advance_seconds(300);
        let status = harness.get_status(&web);
        assert_eq!(
            (status.phase, status.tasks.ready_count, status.wait_reason),
            (Phase::Stable, 3, None)
        );
        assert!(!harness.run_plan(&web.with_image("app:2")).has_changes());

        harness.run_apply(&[&web.with_image("app:nopull")]).expect_exit_code(3);
        assert_eq!(harness.format_serving_images(&web), "3 app:2");
        assert_eq!(
            harness.get_record(&web.get_key()).unwrap().history[1].outcome,
            RolloutOutcome::Succeeded
        );
    }
}

#[test]
fn reports_imported_services_unchanged_and_undoes_to_imported_revision() {
    let mut harness = TestHarness::with_quick_timings();
    let api = build_service("api", 2)
        .with_native_scheduler()
        .with_ec2_launch_type("bridge")
        .with_cloud_map()
        .with_health_check();
    let worker = build_service("worker", 2)
        .with_native_scheduler()
        .with_fargate_spot()
        .with_container_field("environment", json!([{"name": "A", "value": "on"}]));
    harness.provision_manifest_resources(&[&build_native_service(), &api, &worker]);
    load_specs(&[&build_native_service(), &api, &worker])
        .iter()
        .for_each(|spec| drop(harness.deploy_service_externally(spec).unwrap()));
    harness.advance_seconds(120);

    let import = harness
        .simulation
        .run_process(|cx| async move { commands::import_services(&cx, &CLUSTER.into()).await });
    let directory = tempfile::tempdir().unwrap();
    for file in import.unwrap().unwrap().services.into_iter().flat_map(|(_, export)| export.files) {
        std::fs::write(directory.path().join(file.name), file.text).unwrap();
    }
    let services = load_manifests(&LoadOptions {
        paths: vec![directory.path().into()],
        ..LoadOptions::default()
    })
    .unwrap()
    .services;
    let apply = harness.start_apply_request(
        ApplyRequest { services, ..ApplyRequest::default() },
        WaitOptions::default(),
    );
    let output = harness.wait_for_output(&apply).expect_exit_code(0);
    assert_eq!(
        [&build_native_service(), &api, &worker].map(|service| output.get_outcome(service)),
        [&ServiceOutcome::Unchanged; 3]
    );
    assert_eq!(harness.get_stats().count_writes(), 0);

    harness.run_apply(&[&build_native_service().with_image("app:2")]).expect_exit_code(0);
    harness
        .run_rollout_command(&build_native_service(), RolloutCommand::Undo { to: None })
        .expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&build_native_service()), "3 app:1");
}

#[test]
fn rolls_failed_restart_back_to_recorded_digest() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_native_service().with_field("progressDeadlineSeconds", 60),
    );
    harness.deploy_baseline(&[&web]);
    harness.move_tag("app:1", "app:crash");
    let output = harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(3);
    output.assert_diagnostic_contains("exited with code 1");
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}

#[test]
fn undoes_external_deployment() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_native_service());
    harness.deploy_baseline(&[&web]);
    harness.deploy_service_externally(&load_specs(&[&web.with_image("app:external")])[0]).unwrap();
    harness.advance_seconds(120);
    assert_eq!(harness.run_plan(&web).changes[0].old_value.as_deref(), Some("app:external"));
    harness.run_rollout_command(&web, RolloutCommand::Undo { to: None }).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}

#[test]
fn reports_rollback_that_ecs_made_after_apply_exited() {
    let breaker = json!({"enable": true, "rollback": true});
    let web = build_native_service()
        .with_field("deploymentConfiguration.deploymentCircuitBreaker", breaker);
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web]);
    harness
        .run_apply_with_wait(
            &[&web.with_image("app:nopull")],
            WaitOptions { condition: WaitCondition::None, timeout: None },
        )
        .expect_exit_code(0);
    harness.advance_seconds(300);
    assert!(harness.run_plan(&web.with_image("app:nopull")).has_changes());
    harness
        .run_apply(&[&web.with_image("app:nopull")])
        .expect_exit_code(3)
        .assert_diagnostic_contains("tasks failed to start");
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}
