//! Service Connect log options are sent to ECS, and never written to the state table.

use ecs_roll::commands::{RolloutCommand, ServiceOutcome};
use ecs_roll::model::api::{Item, ItemKey, VersionToken};
use ecs_roll::model::{Call, LogOptions};
use serde_json::json;

use super::harness::TestHarness;
use super::manifest::{CLUSTER, Manifest, build_service, load_specs};

fn build_manifest(token: &str) -> Manifest {
    let log_configuration = json!({"logDriver": "splunk", "options": {"splunk-token": token}});
    let connect_configuration =
        json!({"enabled": true, "namespace": "shop", "logConfiguration": log_configuration});
    build_service("web", 2)
        .with_native_scheduler()
        .with_load_balancer()
        .with_field("serviceConnectConfiguration", connect_configuration)
}

#[track_caller]
fn assert_live_token(harness: &TestHarness, token: &str) {
    let expected_manifest = build_manifest(token);
    let live_options = LogOptions::from_fields(
        &harness.get_ecs_service(&expected_manifest.get_key()).unwrap().document,
    );
    assert!(
        live_options == load_specs(&[&expected_manifest])[0].fields.get_log_options(),
        "the live token is not {token}"
    );
}

#[track_caller]
fn assert_no_secret_written(harness: &TestHarness) {
    let bodies: Vec<_> = (harness.simulation.get_recorded_calls().iter())
        .filter_map(|recorded_call| match &recorded_call.call {
            Call::PutItem(put_request) => Some(&put_request.item.body),
            _ => None,
        })
        .collect();
    assert!(!bodies.is_empty() && bodies.iter().all(|body| !body.contains("secret-")));
}

#[test]
fn deploys_rolls_back_and_undoes_options_without_storing_them() {
    for has_controller in [false, true] {
        let (mut harness, web) = (TestHarness::with_quick_timings(), build_manifest("secret-1"));
        harness.provision_manifest_resources(&[&web]);
        harness.simulation.record_calls();
        if has_controller {
            harness.start_controller_and_wait();
        }
        harness.run_apply(&[&web]).expect_exit_code(0);
        assert_live_token(&harness, "secret-1");
        assert_eq!(
            harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
        harness.run_apply(&[&build_manifest("secret-2")]).expect_exit_code(0);
        assert_live_token(&harness, "secret-2");
        harness
            .run_apply(&[&build_manifest("secret-3").with_image("app:crash")])
            .expect_exit_code(3);
        assert_live_token(&harness, "secret-2");
        harness.run_rollout_command(&web, RolloutCommand::Undo { to: Some(1) }).expect_exit_code(0);
        harness.run_rollout_command(&web, RolloutCommand::Restart).expect_exit_code(0);
        assert_live_token(&harness, "secret-1");
        assert_no_secret_written(&harness);
    }
}

#[test]
fn hashes_live_options_that_manifest_omits() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_manifest("secret-1"));
    harness.provision_manifest_resources(&[&web]);
    harness.deploy_service_externally(&load_specs(&[&web])[0]).unwrap();
    harness.advance_seconds(300);
    harness.simulation.record_calls();
    harness
        .run_apply(&[&build_service("web", 2).with_native_scheduler().with_image("app:2")])
        .expect_exit_code(0);
    assert_live_token(&harness, "secret-1");
    assert_no_secret_written(&harness);
}

/// Deploys two releases, and rewrites their record to hold both tokens in plain text.
fn build_format_1_record() -> (TestHarness, Manifest) {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_manifest("secret-2"));
    harness.deploy_baseline(&[&build_manifest("secret-1")]);
    harness.deploy_baseline(&[&web]);
    harness.edit_record(&web, |record| {
        record.as_object_mut().unwrap().remove("logOptionDefinitions");
        for (index, token) in ["secret-1", "secret-2"].into_iter().enumerate() {
            let connect_configuration =
                &mut record["revisions"][index]["fields"]["serviceConnectConfiguration"];
            connect_configuration["logConfiguration"]["options"]["splunk-token"] = token.into();
        }
    });
    harness.simulation.record_calls();
    (harness, web)
}

#[test]
fn removes_plaintext_options_from_format_1_record_at_deletion() {
    let (mut harness, web) = build_format_1_record();
    harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
    harness.run_apply(&[&web]).expect_exit_code(0);
    harness
        .run_rollout_command(&web, RolloutCommand::Undo { to: Some(1) })
        .expect_exit_code(1)
        .assert_diagnostic_contains("no task definition contains");
    assert_live_token(&harness, "secret-2");
    assert_no_secret_written(&harness);
}

#[test]
fn removes_plaintext_options_from_format_1_record_at_next_apply() {
    let (mut harness, web) = build_format_1_record();
    assert_eq!(
        harness.run_apply(&[&web]).expect_exit_code(0).get_outcome(&web),
        &ServiceOutcome::Unchanged
    );
    assert_eq!(harness.get_manifest_stats(&web).launched_count, 0);
    harness.run_undo(&web).expect_exit_code(0);
    assert_live_token(&harness, "secret-1");
    assert_no_secret_written(&harness);
}

#[test]
fn raises_format_only_for_hashed_options_and_not_under_format_1_controller() {
    let (mut harness, web, manifest_without_log_options) = (
        TestHarness::with_quick_timings(),
        build_manifest("secret-1"),
        build_service("api", 1).with_native_scheduler(),
    );
    harness.deploy_baseline(&[&web, &manifest_without_log_options]);
    let raised_format_ids: Vec<_> = harness
        .iter_items()
        .filter(|item| item.format > 1)
        .map(|item| item.key.id.as_str())
        .collect();
    assert_eq!(raised_format_ids, ["service#web"]);

    let heartbeat = json!({"heartbeat": {"process": "controller-1", "isController": true, "at": harness.now(), "busy": []}});
    let key = ItemKey { cluster: CLUSTER.into(), id: "bulletin#process#controller-1".into() };
    harness.add_item(Item {
        key,
        version: VersionToken(1),
        format: 1,
        body: heartbeat.to_string(),
    });
    harness
        .run_apply(&[&build_manifest("secret-2")])
        .expect_exit_code(2)
        .assert_diagnostic_contains("upgrade the controllers");
    assert_eq!(harness.get_stats().count_writes(), 0);
}
