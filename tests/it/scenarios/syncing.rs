//! A controller applies the manifests at its path when they change, and at no other time.

use ecs_roll::commands::RolloutCommand;

use super::harness::{ControllerHandle, TestHarness};
use super::manifest::{Manifest, build_service};

fn start_synced_controller(manifests: &[&Manifest]) -> (TestHarness, ControllerHandle) {
    let mut harness = TestHarness::with_quick_timings();
    harness.provision_manifest_resources(manifests);
    let controller = harness.start_controller();
    harness.send_manifests(&controller, manifests);
    harness.advance_seconds(60);
    (harness, controller)
}

#[test]
fn keeps_undo_and_scale_across_restart_until_manifest_changes() {
    let (web, api) =
        (build_service("web", 3).without_min_ready(), build_service("api", 1).without_min_ready());
    let (mut harness, controller) = start_synced_controller(&[&web, &api]);
    harness.send_manifests(&controller, &[&web.with_image("app:2"), &api]);
    harness.advance_seconds(60);
    harness.run_rollout_command(&web, RolloutCommand::Undo { to: None }).expect_exit_code(0);
    harness.run_rollout_command(&web, RolloutCommand::Scale(5)).expect_exit_code(0);

    harness.simulation.interrupt_process(controller.pid);
    let controller = harness.start_controller();
    harness.send_manifests(&controller, &[&web.with_image("app:2"), &api.with_image("app:2")]);
    harness.advance_seconds(600);
    assert_eq!(
        (harness.format_serving_images(&web), harness.format_serving_images(&api)),
        ("5 app:1".into(), "1 app:2".into())
    );

    harness.send_manifests(&controller, &[&web.with_image("app:3"), &api]);
    harness.wait_for_images(&web, "3 app:3");
}

#[test]
fn does_not_retry_rolled_back_release() {
    let web = build_service("web", 3);
    let (mut harness, controller) = start_synced_controller(&[&web]);
    harness.send_manifests(&controller, &[&web.with_image("app:crash")]);
    harness.advance_seconds(60);
    assert!(
        harness.format_process_transcript(controller.pid).contains("web rolled back to revision 1")
    );
    harness.reset_stats();
    harness.send_manifests(&controller, &[&web.with_image("app:crash")]);
    harness.advance_seconds(600);
    assert_eq!(
        (harness.get_stats().count_writes(), harness.get_manifest_stats(&web).min_serving_count),
        (0, 3)
    );
}

#[test]
fn keeps_service_whose_manifest_is_removed() {
    let (web, api) = (build_service("web", 3), build_service("api", 1));
    let (mut harness, controller) = start_synced_controller(&[&web, &api]);
    harness.send_manifests(&controller, &[&api]);
    let task = harness.list_task_ids(&web).remove(0);
    harness.crash_task(&task);
    harness.advance_seconds(600);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}

#[test]
fn reports_preflight_failure_once_and_applies_after_it_is_fixed() {
    let web = build_service("web", 3);
    let (mut harness, controller) = start_synced_controller(&[&web]);
    let service_with_alarm = web.with_image("app:2").with_field("rollbackOnAlarms", vec!["5xx"]);
    harness.send_manifests(&controller, &[&service_with_alarm]);
    harness.delete_alarm("5xx");
    harness.advance_seconds(300);
    assert_eq!(
        harness
            .format_process_transcript(controller.pid)
            .matches("alarm 5xx was not found")
            .count(),
        1
    );
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
    harness.set_alarm_state("5xx", false);
    harness.wait_for_images(&web, "3 app:2");
}

#[test]
fn applies_standby_manifests_only_after_it_becomes_leader() {
    let web = build_service("web", 3);
    let (mut harness, leader) = start_synced_controller(&[&web]);
    let standby = harness.start_controller();
    harness.send_manifests(&standby, &[&web.with_image("app:2")]);
    harness.advance_seconds(120);
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
    harness.simulation.kill_process(leader.pid);
    harness.wait_for_images(&web, "3 app:2");
}

#[test]
fn syncs_native_services_and_dependencies() {
    let api = build_service("api", 2).with_native_scheduler().with_load_balancer();
    let web = build_service("web", 2).with_field("dependsOn", vec!["api"]);
    let (mut harness, controller) = start_synced_controller(&[&api, &web]);
    harness.advance_seconds(120);
    harness.send_manifests(&controller, &[&api.with_image("app:2"), &web.with_image("app:2")]);
    harness.wait_for_images(&web, "2 app:1, 2 app:2");
    assert_eq!(harness.format_serving_images(&api), "2 app:2");
}

#[test]
fn reports_and_skips_manifests_for_another_account() {
    let web = build_service("web", 3);
    let (mut harness, controller) = start_synced_controller(&[&web]);
    harness.account_spec.id = Some("999999999999".into());
    harness.send_manifests(&controller, &[&web.with_image("app:2")]);
    harness.advance_seconds(120);
    assert!(harness.format_process_transcript(controller.pid).contains("another account"));
    assert_eq!(harness.format_serving_images(&web), "3 app:1");
}
