//! The sandbox directory.

use std::fs;

use ecs_roll::sim::Sandbox;
use serde_json::{Value, json};

use super::comparison::{Comparison, assert_preserved};
use super::fixtures::read_fixture;
use super::workspace::Workspace;

#[test]
fn reports_recorded_status_history_and_logs() {
    let workspace = Workspace::with_recorded_sandbox();
    workspace.replay_commands("output/sandbox-commands.jsonl", Comparison::Exact);
}

#[test]
fn preserves_every_field_on_save() {
    let workspace = Workspace::with_recorded_sandbox();
    let (sandbox, account) = Sandbox::open(&workspace.get_sandbox_path()).unwrap();
    let account_path = workspace.get_sandbox_path().join("account.json");
    fs::remove_file(&account_path).unwrap();
    sandbox.save_account(&account).unwrap();
    let saved_account: Value = serde_json::from_slice(&fs::read(account_path).unwrap()).unwrap();
    let recorded_account = read_fixture("sandbox/account.json").remove(0);
    assert_preserved(&recorded_account, &saved_account, Comparison::Exact, "account.json");
}

#[test]
fn apply_completes_unfinished_rollout_and_leaves_stable_services_unchanged() {
    let workspace = Workspace::with_recorded_sandbox();
    let output = workspace.run_command("apply manifests --image web/app=shop/web:2");
    let expected_output = json!({"exitCode": 0, "stdout": [{"services": [
        {"name": "api", "result": "unchanged", "revision": 1},
        {"name": "orders", "result": "unchanged", "revision": 1},
        {"name": "search", "result": "unchanged", "revision": 1},
        {"name": "web", "result": "succeeded", "revision": 3},
    ]}]});
    let stderr = output["stderr"].as_str().unwrap();
    assert_preserved(&expected_output, &output, Comparison::Exact, stderr);
    // The simulator reports a violated invariant as a warning.
    assert!(!stderr.contains("warning"), "{stderr}");

    // Generation 3 of `web` is the recorded rollout: `apply` resumed it and started no other.
    let statuses = [(1, 1), (1, 1), (1, 2), (3, 2)].map(|(generation, ready_count)| {
        let tasks = json!({"ready": ready_count, "starting": 0, "old": 0, "draining": 0});
        json!({"generation": generation, "phase": "stable", "tasks": tasks})
    });
    let expected_output = json!({"stdout": [{"services": statuses}]});
    assert_preserved(
        &expected_output,
        &workspace.run_command("status"),
        Comparison::Exact,
        "status",
    );
}
