//! The rollout commands, and `apply`'s `--prune`, `--wait` and `--timeout`, under `scheduler:
//! direct`.

use ecs_roll::commands::{
    ApplyRequest, RolloutCommand, ServiceOutcome, WaitCondition, WaitOptions,
};
use ecs_roll::model::{ApiOperation, Phase, RolloutOutcome, RolloutTrigger, seconds};
use serde_json::Value;

use super::harness::TestHarness;
use super::manifest::{
    CLUSTER, Manifest, build_registry_arn, build_service, build_target_group_arn, load_specs,
};

const UNDO: RolloutCommand = RolloutCommand::Undo { to: None };

/// Deploys `web` and runs `scenario`, first without a controller and then with one.
fn run_with_and_without_controller(web: &Manifest, scenario: impl Fn(&mut TestHarness)) {
    for has_controller in [false, true] {
        println!("has_controller: {has_controller}");
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[web]);
        let _controller = has_controller.then(|| harness.start_controller_and_wait());
        scenario(&mut harness);
        harness.assert_no_leaks();
    }
}

#[test]
fn undoes_to_last_available_or_named_revision() {
    let web = build_service("web", 3).with_load_balancer().with_cloud_map();
    run_with_and_without_controller(&web, |harness| {
        harness
            .run_rollout_command(&web, UNDO)
            .expect_exit_code(2)
            .assert_diagnostic_contains("no earlier revision");
        for (image, exit_code) in [("app:2", 0), ("app:crash", 3), ("app:4", 0)] {
            harness.run_apply(&[&web.with_image(image)]).expect_exit_code(exit_code);
        }
        for (undo_command, image) in [
            (UNDO, "3 app:2"),
            (UNDO, "3 app:4"),
            (RolloutCommand::Undo { to: Some(1) }, "3 app:1"),
        ] {
            harness.run_rollout_command(&web, undo_command).expect_exit_code(0);
            assert_eq!(harness.format_serving_images(&web), image);
        }
        harness
            .run_rollout_command(&web, RolloutCommand::Undo { to: Some(9) })
            .expect_exit_code(2)
            .assert_diagnostic_contains("no revision 9");
        assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 3);
    });
}

#[test]
fn supersedes_unfinished_rollout_on_undo() {
    let web = build_service("web", 6).with_load_balancer().with_rolling_update(2, 0);
    run_with_and_without_controller(&web, |harness| {
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "4 app:1, 4 app:2");
        harness.run_rollout_command(&web, UNDO).expect_exit_code(0);
        harness.wait_for_output(&apply).expect_exit_code(4);
        assert_eq!(
            (
                harness.format_serving_images(&web),
                harness.get_manifest_stats(&web).min_serving_count
            ),
            ("6 app:1".into(), 6)
        );
    });
}

#[test]
fn reregisters_deregistered_task_definition_on_undo() {
    let web = build_service("web", 3).without_min_ready();
    run_with_and_without_controller(&web, |harness| {
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        harness.deregister_definition("web:1");
        harness.run_rollout_command(&web, UNDO).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 app:1");
    });
}

#[test]
fn replaces_every_task_on_restart_and_leaves_manifest_unchanged() {
    let web = build_service("web", 3).with_load_balancer().with_cloud_map();
    run_with_and_without_controller(&web, |harness| {
        let old_tasks = harness.list_task_ids(&web);
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        assert!(harness.list_task_ids(&web).iter().all(|id| !old_tasks.contains(id)));
        assert_eq!(
            (
                harness.get_manifest_stats(&web).serving_count,
                harness.get_manifest_stats(&web).min_serving_count
            ),
            (3, 3)
        );
        assert_eq!(
            harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
    });
}

#[test]
fn scales_without_replacing_tasks_and_keeps_count_when_replicas_is_omitted() {
    let web = build_service("web", 3).with_load_balancer().with_cloud_map();
    run_with_and_without_controller(&web, |harness| {
        for replicas in [9, 0, 6] {
            harness.run_rollout_command(&web, RolloutCommand::Scale(replicas)).expect_exit_code(0);
            assert_eq!(
                (
                    harness.get_manifest_stats(&web).serving_count,
                    harness.get_manifest_stats(&web).alive_count
                ),
                (replicas, replicas)
            );
        }
        assert_eq!(harness.get_manifest_stats(&web).launched_count, 12);
        harness
            .run_apply(&[&web.with_image("app:2").with_field("replicas", Value::Null)])
            .expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "6 app:2");
    });
}

#[test]
fn continues_rollout_at_new_count_after_scale() {
    let web = build_service("web", 6).with_load_balancer().with_rolling_update(2, 0);
    run_with_and_without_controller(&web, |harness| {
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(10);
        harness.run_rollout_command(&web, RolloutCommand::Scale(9)).expect_exit_code(0);
        harness.wait_for_output(&apply).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "9 app:2");
    });
}

#[test]
fn keeps_task_counts_and_suspends_deadline_while_paused() {
    let web = build_service("web", 6).with_load_balancer().with_rolling_update(2, 0);
    run_with_and_without_controller(&web, |harness| {
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "6 app:1, 2 app:2");
        harness.run_rollout_command(&web, RolloutCommand::Pause).expect_exit_code(0);
        harness.advance_seconds(700);
        assert_eq!(
            (harness.format_serving_images(&web), harness.get_status(&web).phase),
            ("6 app:1, 2 app:2".into(), Phase::Paused)
        );
        harness.run_rollout_command(&web, RolloutCommand::Resume).expect_exit_code(0);
        harness.wait_for_output(&apply).expect_exit_code(0).assert_waited_for("paused");
        assert_eq!(harness.format_serving_images(&web), "6 app:2");
    });
}

#[test]
fn ignores_abort_pause_resume_and_promote_on_stable_service() {
    let web = build_service("web", 3).with_load_balancer();
    run_with_and_without_controller(&web, |harness| {
        for rollout_command in [
            RolloutCommand::Abort,
            RolloutCommand::Pause,
            RolloutCommand::Resume,
            RolloutCommand::Promote,
        ] {
            assert_eq!(
                harness
                    .run_rollout_command(&web, rollout_command)
                    .expect_exit_code(0)
                    .get_outcome(&web),
                &ServiceOutcome::Unchanged
            );
        }
        harness.advance_seconds(60);
        assert_eq!(harness.get_stats().count_writes(), 0);
    });
}

#[test]
fn exits_0_on_abort_of_first_release() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
    let apply = harness.start_apply(&[&web]);
    harness.advance_seconds(2);
    harness.simulation.interrupt_process(apply.pid);
    harness.wait_for_output(&apply).expect_exit_code(130);
    harness.run_rollout_command(&web, RolloutCommand::Abort).expect_exit_code(0);
    assert_eq!(harness.get_status(&web).phase, Phase::Failed);
}

#[test]
fn drains_every_task_on_delete_during_rollout_and_recreates_on_apply() {
    let web =
        build_service("web", 6).with_load_balancer().with_cloud_map().with_rolling_update(2, 0);
    run_with_and_without_controller(&web, |harness| {
        let apply = harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(10);
        harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
        harness.wait_for_output(&apply).expect_exit_code(4);
        assert_eq!(
            (
                harness.get_manifest_stats(&web).alive_count,
                harness.format_violations_and_leaks().as_str()
            ),
            (0, "")
        );
        harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
        harness
            .run_rollout_command(&web, RolloutCommand::Scale(1))
            .expect_exit_code(2)
            .assert_diagnostic_contains("has been deleted");
        harness.run_apply(&[&web]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "6 app:1");
    });
}

#[test]
fn prunes_only_labelled_undeclared_services_after_others_succeed() {
    let [web, old_service, other_service] = [("web", "shop"), ("old", "shop"), ("other", "ads")]
        .map(|(name, team)| build_service(name, 2).with_label("team", team));
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[&web, &old_service, &other_service]);
    for (image, exit_code, expected_old_count) in [("app:crash", 3, 2), ("app:2", 0, 0)] {
        let prune_labels = Some([("team".into(), "shop".into())].into());
        let apply = ApplyRequest {
            services: load_specs(&[&web.with_image(image)]),
            prune_labels,
            declared_services: vec![web.get_key()],
            ..ApplyRequest::default()
        };
        let apply = harness.start_apply_request(apply, WaitOptions::default());
        harness.wait_for_output(&apply).expect_exit_code(exit_code);
        assert_eq!(
            [&web, &old_service, &other_service]
                .map(|service| harness.get_manifest_stats(service).alive_count),
            [2, expected_old_count, 2]
        );
    }
}

#[test]
fn requires_controller_to_return_before_rollout_finishes() {
    let web = build_service("web", 3).with_load_balancer();
    let cases = [
        (WaitCondition::None, ServiceOutcome::Accepted, "3 app:1"),
        (WaitCondition::Serving, ServiceOutcome::Serving, "3 app:2"),
    ];
    for (condition, expected_outcome, expected_images) in cases {
        let (mut harness, wait_options) =
            (TestHarness::with_quick_timings(), WaitOptions { condition, timeout: None });
        harness.deploy_baseline(&[&web]);
        let output_without_controller = harness
            .run_apply_with_wait(&[&web.with_image("app:2")], wait_options)
            .expect_exit_code(2);
        output_without_controller.assert_diagnostic_contains("no controller is running");
        assert_eq!(harness.get_stats().count_writes(), 0);

        harness.start_controller_and_wait();
        assert_eq!(
            harness
                .run_apply_with_wait(&[&web.with_image("app:2")], wait_options)
                .expect_exit_code(0)
                .get_outcome(&web),
            &expected_outcome
        );
        assert_eq!(
            (
                harness.format_serving_images(&web).as_str(),
                harness.get_stats().count_calls_to(ApiOperation::StopTask)
            ),
            (expected_images, 0)
        );
        harness.advance_seconds(120);
        assert_eq!(
            (harness.format_serving_images(&web), harness.get_status(&web).phase),
            ("3 app:2".into(), Phase::Stable)
        );
    }
}

#[test]
fn exits_5_without_rollback_on_timeout() {
    let web = build_service("web", 3).with_load_balancer();
    run_with_and_without_controller(&web, |harness| {
        let wait_options = WaitOptions { timeout: Some(seconds(15)), ..WaitOptions::default() };
        harness
            .run_apply_with_wait(&[&web.with_image("app:2")], wait_options)
            .expect_exit_code(5)
            .assert_elapsed_under(17);
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        assert_eq!(
            (harness.format_serving_images(&web), harness.get_manifest_stats(&web).launched_count),
            ("3 app:2".into(), 3)
        );
    });
}

#[test]
fn reports_clusters_without_controller() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 1).without_min_ready());
    assert_eq!(
        harness.run_apply(&[&web]).result.unwrap().clusters_without_controller,
        [CLUSTER.into()]
    );
    harness.start_controller_and_wait();
    assert!(
        harness
            .run_apply(&[&web.with_image("app:2")])
            .result
            .unwrap()
            .clusters_without_controller
            .is_empty()
    );
}

#[test]
fn bounds_history_and_keeps_undo_target_through_scaling() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 1).without_min_ready());
    for release in 1..=15 {
        harness.run_apply(&[&web.with_image(&format!("app:{release}"))]).expect_exit_code(0);
    }
    for step in 0..30 {
        harness.run_rollout_command(&web, RolloutCommand::Scale(2 - step % 2)).expect_exit_code(0);
    }
    let record = harness.get_record(&web.get_key()).unwrap();
    assert_eq!((record.revisions.len(), record.history.len()), (10, 20));
    let release = record
        .history
        .iter()
        .rfind(|history_entry| history_entry.trigger == RolloutTrigger::Apply)
        .unwrap();
    assert_eq!((release.generation, &release.outcome), (15, &RolloutOutcome::Succeeded));
    assert!(release.requested_by.starts_with("arn:aws:iam::123456789012:"));
    assert!(
        harness.iter_items().count() <= 3,
        "{:?}",
        harness.iter_items().map(|item| &item.key).collect::<Vec<_>>()
    );
    harness.run_rollout_command(&web, UNDO).expect_exit_code(0);
    assert_eq!(harness.format_serving_images(&web), "1 app:14");
}

#[test]
fn keeps_rollout_paused_on_repeated_apply() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 6).with_load_balancer().with_rolling_update(2, 0),
    );
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness
        .run_apply_with_wait(
            &[&web.with_image("app:2")],
            WaitOptions { condition: WaitCondition::None, timeout: None },
        )
        .expect_exit_code(0);
    harness.run_rollout_command(&web, RolloutCommand::Pause).expect_exit_code(0);
    let wait_options = WaitOptions { timeout: Some(seconds(120)), ..WaitOptions::default() };
    harness
        .run_apply_with_wait(&[&web.with_image("app:2")], wait_options)
        .expect_exit_code(5)
        .assert_waited_for("paused");
    assert_eq!(harness.get_stats().count_calls_to(ApiOperation::DeregisterTargets), 0);
}

#[test]
fn finishes_rollback_on_repeated_apply_and_retries_on_next() {
    let web = build_service("web", 3).with_load_balancer();
    run_with_and_without_controller(&web, |harness| {
        harness.start_apply(&[&web.with_image("app:2")]);
        harness.advance_seconds(10);
        harness.run_rollout_command(&web, RolloutCommand::Abort).expect_exit_code(0);
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(3);
        harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
        assert_eq!(harness.format_serving_images(&web), "3 app:2");
    });
}

#[test]
fn restores_replica_count_on_rollback() {
    for replicas in [2, 9] {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 6).with_load_balancer());
        harness.deploy_baseline(&[&web]);
        harness
            .run_apply(&[&web.with_image("app:crash").with_replicas(replicas)])
            .expect_exit_code(3);
        assert_eq!(harness.format_serving_images(&web), "6 app:1");
    }
}

#[test]
fn reregisters_draining_tasks_on_scale_up() {
    let (mut harness, web) = (TestHarness::new(), build_service("web", 6).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    harness.start_rollout_command(&web, RolloutCommand::Scale(3));
    harness.advance_seconds(60);
    harness.run_rollout_command(&web, RolloutCommand::Scale(6)).expect_exit_code(0);
    assert_eq!(
        (
            harness.get_manifest_stats(&web).serving_count,
            harness.get_manifest_stats(&web).launched_count
        ),
        (6, 0)
    );
}

#[test]
fn finishes_delete_when_traffic_sources_are_already_deleted() {
    let web = build_service("web", 3).with_load_balancer().with_cloud_map();
    run_with_and_without_controller(&web, |harness| {
        harness.delete_target_group(&build_target_group_arn("web"));
        harness.delete_cloud_map_service(&build_registry_arn("web"));
        harness.advance_seconds(10);
        harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
        assert_eq!(harness.get_manifest_stats(&web).alive_count, 0);
    });
}

#[test]
fn replaces_no_task_when_only_rollout_policy_changes() {
    let web = build_service("web", 3).with_load_balancer();
    run_with_and_without_controller(&web, |harness| {
        let updated_service = web
            .with_rolling_update(1, 1)
            .with_field("minReadySeconds", 5)
            .with_field("healthCheckGracePeriodSeconds", 90)
            .with_label("team", "shop");
        harness.run_apply(&[&updated_service]).expect_exit_code(0);
        assert_eq!(
            harness.run_apply(&[&updated_service]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
        assert_eq!(harness.get_stats().count_writes(), 0);
    });
}
