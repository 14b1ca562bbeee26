//! A controller holds a service whose rendered manifest changed unintentionally.

use ecs_roll::commands::{RolloutCommand, ServiceOutcome};
use serde_json::{Value, json};

use super::harness::{ControllerHandle, TestHarness};
use super::manifest::{Manifest, build_defaults, build_service, build_target_group_arn};

fn start_syncing_controller(
    harness: &mut TestHarness,
    manifests: &[&Manifest],
) -> ControllerHandle {
    harness.provision_manifest_resources(manifests);
    let controller = harness.start_controller();
    harness.send_manifests(&controller, manifests);
    harness.advance_seconds(120);
    controller
}

#[track_caller]
fn assert_logged(harness: &TestHarness, controller: &ControllerHandle, expected_text: &str) {
    let log = harness.format_process_transcript(controller.pid);
    assert_eq!(log.matches(expected_text).count(), 1, "{expected_text:?} in:\n{log}");
}

#[test]
fn holds_service_whose_defaults_disappear_and_still_applies_others() {
    let load_balancers = json!([{"targetGroupArn": build_target_group_arn("web"), "containerName": "app", "containerPort": 8080}]);
    let defaults = build_defaults().with_field("loadBalancers", load_balancers);
    for should_restart_controller in [false, true] {
        let (mut harness, web, api) =
            (TestHarness::with_quick_timings(), build_service("web", 3), build_service("api", 1));
        let mut controller = start_syncing_controller(&mut harness, &[&defaults, &web]);
        if should_restart_controller {
            harness.simulation.interrupt_process(controller.pid);
            controller = harness.start_controller();
        }
        harness.reset_stats();
        harness.send_manifests(&controller, &[&web, &api]);
        harness.advance_seconds(600);
        assert_logged(&harness, &controller, "prod/web is held: the `Defaults` in");
        assert_eq!(
            (
                harness.get_manifest_stats(&web).launched_count,
                harness.list_targets(&build_target_group_arn("web")).len()
            ),
            (0, 3)
        );
        assert_eq!(harness.format_serving_images(&api), "1 app:1");
    }
}

#[test]
fn releases_hold_when_own_manifest_changes_or_apply_confirms_it() {
    let defaults = build_defaults().with_field("enableExecuteCommand", true);
    for is_applied in [false, true] {
        let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 2));
        let controller = start_syncing_controller(&mut harness, &[&defaults, &web]);
        harness.reset_stats();
        harness.send_manifests(&controller, &[&web]);
        harness.advance_seconds(300);
        assert_eq!(harness.get_manifest_stats(&web).launched_count, 0);
        if is_applied {
            harness.run_apply(&[&web]).expect_exit_code(0);
            harness.advance_seconds(120);
            assert!(
                harness
                    .get_record(&web.get_key())
                    .unwrap()
                    .sync_history
                    .as_ref()
                    .unwrap()
                    .origin
                    .defaults
                    .is_empty()
            );
        }
        harness.send_manifests(&controller, &[&web.with_image("app:2")]);
        harness.wait_for_images(&web, "2 app:2");
    }
}

#[test]
fn requires_empty_list_to_drop_live_registrations() {
    let web = build_service("web", 2).with_load_balancer().with_cloud_map();
    for field in ["loadBalancers", "serviceRegistries"] {
        let mut harness = TestHarness::with_quick_timings();
        harness.deploy_baseline(&[&web]);
        let manifest_without_field = web.with_field(field, Value::Null);
        harness
            .run_apply(&[&manifest_without_field])
            .expect_exit_code(2)
            .assert_diagnostic_contains(&format!("`{field}: []`"));
        let controller = start_syncing_controller(&mut harness, &[&manifest_without_field]);
        assert_logged(&harness, &controller, &format!("is held: prod/web runs with `{field}`"));
        assert_eq!(harness.get_manifest_stats(&web).launched_count, 0);

        harness.run_apply(&[&web.with_field(field, json!([]))]).expect_exit_code(0);
        assert_eq!(
            harness.run_apply(&[&manifest_without_field]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
    }
}

#[test]
fn holds_older_release_when_lagging_standby_takes_over() {
    let (direct_service, native_service) = (
        build_service("web", 3),
        build_service("web", 3).with_native_scheduler().with_load_balancer(),
    );
    for (web, is_started_late) in
        [(&direct_service, false), (&direct_service, true), (&native_service, false)]
    {
        let mut harness = TestHarness::with_quick_timings();
        let leader = start_syncing_controller(&mut harness, &[web]);
        let early_standby =
            (!is_started_late).then(|| start_syncing_controller(&mut harness, &[web]));
        harness.send_manifests(&leader, &[&web.with_image("app:2")]);
        harness.advance_seconds(300);
        let standby =
            early_standby.unwrap_or_else(|| start_syncing_controller(&mut harness, &[web]));
        harness.simulation.interrupt_process(leader.pid);
        harness.advance_seconds(600);
        assert_eq!(harness.format_serving_images(web), "3 app:2");
        assert_logged(&harness, &standby, "older than the applied one");

        harness.send_manifests(&standby, &[&web.with_image("app:2")]);
        harness.advance_seconds(10);
        harness.send_manifests(&standby, &[web]);
        harness.wait_for_images(web, "3 app:1");
    }
}

#[test]
fn holds_older_release_of_record_that_has_no_sync_history() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 3));
    let leader = start_syncing_controller(&mut harness, &[&web]);
    harness.send_manifests(&leader, &[&web.with_image("app:2")]);
    harness.advance_seconds(300);
    harness.simulation.kill_process(leader.pid);
    harness.edit_record(&web, |record| drop(record.as_object_mut().unwrap().remove("syncHistory")));
    let standby = start_syncing_controller(&mut harness, &[&web]);
    assert_logged(&harness, &standby, "older than the applied one");
    assert_eq!(harness.format_serving_images(&web), "3 app:2");
}

#[test]
fn applies_revert_that_standby_observed_before_leader_was_killed() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 3));
    let leader = start_syncing_controller(&mut harness, &[&web]);
    let standby = start_syncing_controller(&mut harness, &[&web]);
    for controller in [&leader, &standby] {
        harness.send_manifests(controller, &[&web.with_image("app:2")]);
    }
    harness.advance_seconds(300);
    harness.simulation.kill_process(leader.pid);
    harness.send_manifests(&standby, &[&web]);
    harness.wait_for_images(&web, "3 app:1");
}

#[test]
fn holds_dependent_of_held_service() {
    let (mut harness, api) =
        (TestHarness::with_quick_timings(), build_service("api", 1).with_load_balancer());
    let web = build_service("web", 1).with_field("dependsOn", vec!["api"]);
    let controller = start_syncing_controller(&mut harness, &[&api, &web]);
    harness.send_manifests(
        &controller,
        &[
            &api.with_image("app:2").with_field("loadBalancers", Value::Null),
            &web.with_image("app:2"),
        ],
    );
    harness.advance_seconds(300);
    assert_logged(&harness, &controller, "prod/web is held: dependency prod/api is held");
    assert_eq!(harness.format_serving_images(&web), "1 app:1");
}

#[test]
fn holds_service_that_only_merging_of_default_containers_changes() {
    let container = json!([{"name": "app", "environment": [{"name": "LEVEL", "value": "debug"}]}]);
    let defaults = build_defaults().with_field("taskDefinition.containerDefinitions", container);
    for (has_sync_history, expected_launches) in [(false, 0), (true, 2)] {
        let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 2));
        // An earlier version ignored the default container, so it stored this fingerprint.
        let first_controller = start_syncing_controller(&mut harness, &[&web]);
        harness.run_rollout_command(&web, RolloutCommand::Scale(2)).expect_exit_code(0);
        harness.simulation.kill_process(first_controller.pid);
        if !has_sync_history {
            harness.edit_record(&web, |record| {
                drop(record.as_object_mut().unwrap().remove("syncHistory"))
            });
        }
        harness.reset_stats();
        let controller = start_syncing_controller(&mut harness, &[&defaults, &web]);
        assert_eq!(harness.get_manifest_stats(&web).launched_count, expected_launches);
        assert_eq!(
            harness.format_process_transcript(controller.pid).contains("`Defaults` containers"),
            !has_sync_history
        );
    }
}
