//! `--prune` deletes nothing until every other selected service serves.

use ecs_roll::commands::{ApplyRequest, ServiceOutcome, WaitCondition, WaitOptions};

use super::harness::{CommandHandle, TestHarness};
use super::manifest::{Manifest, build_service, load_specs};

fn start_prune(
    harness: &mut TestHarness,
    manifest: &Manifest,
    condition: WaitCondition,
) -> CommandHandle {
    harness.provision_manifest_resources(&[manifest]);
    let prune_labels = Some([("team".to_owned(), "shop".to_owned())].into());
    let apply_request =
        ApplyRequest { services: load_specs(&[manifest]), prune_labels, ..ApplyRequest::default() };
    harness.start_apply_request(apply_request, WaitOptions { condition, timeout: None })
}

#[test]
fn keeps_full_count_serving_through_rename_under_every_wait() {
    let direct_service = build_service("web", 4).with_load_balancer().with_label("team", "shop");
    for web in [direct_service.with_native_scheduler(), direct_service] {
        for wait_condition in [WaitCondition::None, WaitCondition::Serving, WaitCondition::Done] {
            let (mut harness, renamed_service) = (TestHarness::new(), web.with_name("web2"));
            harness.deploy_baseline(&[&web]);
            harness.start_controller_and_wait();
            let command = start_prune(&mut harness, &renamed_service, wait_condition);
            harness.wait_until(3600, |account| {
                let serving_counts = (
                    account.count_serving_tasks(&web.get_key()),
                    account.count_serving_tasks(&renamed_service.get_key()),
                );
                assert!(
                    serving_counts.0 + serving_counts.1 >= 4,
                    "{wait_condition:?}: {serving_counts:?}"
                );
                serving_counts.0 == 0
            });
            harness.wait_for_output(&command).expect_exit_code(0);
        }
    }
}

#[test]
fn keeps_old_service_when_replacement_fails_under_wait_none() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 4).with_load_balancer().with_label("team", "shop"),
    );
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    let renamed_service = web.with_name("web2").with_image("app:crash");
    let command = start_prune(&mut harness, &renamed_service, WaitCondition::None);
    let output = harness.wait_for_output(&command).expect_exit_code(1);
    assert_eq!(
        output.get_outcome(&web),
        &ServiceOutcome::Blocked { dependency: renamed_service.get_key() }
    );
    harness.advance_seconds(600);
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 4);
}

#[test]
fn keeps_old_service_when_replacement_waits_for_failed_unselected_dependency() {
    let (mut harness, web) = (
        TestHarness::with_quick_timings(),
        build_service("web", 2).with_load_balancer().with_label("team", "shop"),
    );
    let api = build_service("api", 3).with_image("app:crash");
    harness.deploy_baseline(&[&web]);
    harness.start_controller_and_wait();
    harness
        .run_apply_with_wait(&[&api], WaitOptions { condition: WaitCondition::None, timeout: None })
        .expect_exit_code(0);
    let renamed_service = web.with_name("web2").with_field("dependsOn", vec!["api"]);
    let services = load_specs(&[&api, &renamed_service]).split_off(1);
    let prune_labels = Some([("team".to_owned(), "shop".to_owned())].into());
    let command = harness.start_apply_request(
        ApplyRequest { services, prune_labels, ..ApplyRequest::default() },
        WaitOptions::default(),
    );
    let output = harness.wait_for_output(&command).expect_exit_code(1);
    assert_eq!(
        output.get_outcome(&renamed_service),
        &ServiceOutcome::Blocked { dependency: api.get_key() }
    );
    assert_eq!(harness.get_manifest_stats(&web).min_serving_count, 2);
}
